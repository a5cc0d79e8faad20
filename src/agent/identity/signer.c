#include "agent/identity/signer.h"

#include <inttypes.h>

char *signer_path(int64_t create_index)
{
    return g_strdup_printf("identities?wait=5s&index=%" PRId64, MAX(create_index, 1) - 1);
}

Json *signer_request(Json *names)
{
    Json *body = json_object_new_object();
    js_set(body, "Identities", js_copy(names));
    return body;
}

/* Neither a task's name nor an identity's has a slash. */
char *signer_key(const char *task, const char *service, const char *identity)
{
    return g_strjoin("/", task, service, identity, NULL);
}

char *signer_key_of(const Json *name)
{
    return signer_key(js_string(name, "Task"), js_string(name, "Service"),
                      js_string(name, "Identity"));
}

static char *whole_key(const Json *name)
{
    g_autofree char *key = signer_key_of(name);
    return g_strconcat(js_string(name, "AllocID"), "/", key, NULL);
}

Json *signer_match(const Json *names, const Json *reply, const char *failure)
{
    g_autoptr(GHashTable) answers = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    JS_EACH_ITEM (js_member(reply, "Identities"), answer)
        g_hash_table_insert(answers, whole_key(answer.value), answer.value);

    Json *results = json_object_new_array();
    JS_EACH_ITEM (names, name) {
        g_autofree char *key = whole_key(name.value);
        const Json *answer = g_hash_table_lookup(answers, key);
        Json *result = js_append(results, js_copy(name.value));
        if (*js_string(answer, "JWT")) {
            js_set_string(result, "JWT", js_string(answer, "JWT"));
            js_set_int(result, "IssuedAt", js_int(answer, "IssuedAt"));
            js_set_int(result, "Expiration", js_int(answer, "Expiration"));
        } else {
            js_set_string(result, "Rejection",
                          *js_string(answer, "Rejection") ? js_string(answer, "Rejection")
                          : reply                         ? "the reply has no answer for it"
                                                          : failure);
        }
    }
    return results;
}
