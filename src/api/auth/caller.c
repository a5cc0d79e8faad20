#include "api/auth/caller.h"

#include "api/auth/identity_verifier.h"
#include "api/auth/nomad_tokens.h"
#include "api/store/signing_keys.h"
#include "base/clock.h"
#include "model/identity/signed_token.h"

#include <string.h>

enum { CALLER_OVERHEAD = 2048, BYTES_PER_RULE_BYTE = 4 };

static void clear_caller(void *data)
{
    Caller *caller = data;
    g_ptr_array_unref(caller->rights.topics);
    g_free(caller->accessor_id);
    g_free(caller->workload);
    g_strfreev(caller->policies);
    json_object_put(caller->archives);
    g_clear_pointer(&caller->acl, acl_free);
}

static void watch(const Caller *caller, Topic topic, const char *key)
{
    g_ptr_array_add(caller->rights.topics, topic_format(topic, key));
}

static Rows *fetch_access_facts(const Call *call, const char *token, const Question *question,
                                GError **error)
{
    const Digest digest = token ? digest_of(token, strlen(token)) : (Digest){""};
    return db_call(call->db, "api.access_facts",
                   DB_ARGS(token ? digest.hex : NULL, question->object_kind, question->object_id,
                           DB_BOOL(question->with_namespaces)),
                   error);
}

/* `claims` gets those of a workload's identity, if the token is one. */
static Rows *fetch_facts(const Call *call, const char *token, const Question *question,
                         Json **claims, GError **error)
{
    if (token_is_jwt(token)) {
        if (!(*claims = identity_verify(call->options, call->db, token, error)))
            return NULL;
        g_autofree char *key_id = token_key_id(token);
        return db_call(
            call->db, "api.workload_facts",
            DB_ARGS(signing_keys_stored_id(key_id), js_string(*claims, "nomad_allocation_id"),
                    js_string(*claims, "nomad_job_id"), js_string(*claims, "nomad_task"),
                    DB_BOOL(question->with_namespaces), question->object_kind, question->object_id),
            error);
    }
    return fetch_access_facts(call, token, question, error);
}

Rows *caller_ask(const Call *call, const Question *question, GError **error)
{
    return fetch_access_facts(call, NULL, question, error);
}

/* A digest of the key and of one more thing that replies rest on. */
static Digest narrowed(const Digest *key, const char *more)
{
    g_autoptr(Secret) both = g_strconcat(key->hex, more, NULL);
    return digest_of(both, strlen(both));
}

/* `rules` is by the name of the policy. Rules that do not parse were written by hand, or for a
 * newer Nomad. They may hold a deny, so they cannot be skipped. */
static bool grant(Caller *caller, bool is_management, Json *rules, GError **error)
{
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    JS_EACH_MEMBER (rules, each) {
        g_autoptr(GError) fault = NULL;
        Policy *policy = each.value ? policy_parse(js_as_string(each.value), &fault) : NULL;
        if (fault)
            return fail(error, ERR_INTERNAL, "the stored policy '%s' is invalid: %s", each.name,
                        fault->message);
        if (policy)
            g_ptr_array_add(policies, policy);
    }
    caller->acl = is_management ? acl_new_management() : acl_new(policies);

    const char *text = is_management ? "management" : rules ? js_text(rules) : "";
    caller->rights.key = digest_of(text, strlen(text));
    caller->rights.size = CALLER_OVERHEAD + BYTES_PER_RULE_BYTE * strlen(text);
    return true;
}

static bool identify_token(Caller *caller, const Rows *facts, Json *rules, GError **error)
{
    caller->accessor_id = g_strdup(rows_text(facts, 0, "accessor_id"));
    caller->rights.good_until = rows_int(facts, 0, "expires_at");
    if (caller->accessor_id)
        watch(caller, TOPIC_TOKEN, caller->accessor_id);
    else if (!js_member(rules, ANONYMOUS_POLICY)) /* a mirror may begin, and bring Nomad's */
        caller->rights.good_until = clock_now() + SECOND;
    caller->archives = js_parse(rows_text(facts, 0, "archives"));
    if (rows_bool(facts, 0, "management"))
        watch(caller, TOPIC_DELETED_NAMESPACES, NULL);
    if (!grant(caller, rows_bool(facts, 0, "management"), rules, error))
        return false;
    if (caller->archives)
        caller->rights.key = narrowed(&caller->rights.key, rows_text(facts, 0, "archives"));
    return true;
}

static bool identify_workload(Caller *caller, const char *token, const Json *claims,
                              const Rows *facts, Json *rules, GError **error)
{
    if (!grant(caller, false, rules, error))
        return false;
    const char *alloc_id = js_string(claims, "nomad_allocation_id");
    acl_add_workload(caller->acl, js_string(claims, "nomad_namespace"),
                     js_string(claims, "nomad_job_id"), rows_text(facts, 0, "task_group"),
                     js_string(claims, "nomad_task"));
    caller->workload = g_strconcat("workload ", alloc_id, NULL);
    caller->rights.good_until = js_int(claims, "exp") * SECOND;
    watch(caller, TOPIC_ALLOC, alloc_id);
    watch(caller, TOPIC_POLICIES, NULL);
    g_autofree char *key_id = token_key_id(token);
    watch(caller, TOPIC_SIGNING_KEY, key_id);
    caller->rights.key = narrowed(&caller->rights.key, token);
    return true;
}

static bool identify_by_nomad(Caller *caller, const Call *call, GError **error)
{
    g_autoptr(Json) answer = nomad_token_identify(call, error);
    caller->rights.good_until = js_int(answer, "GoodUntil");
    return answer &&
           grant(caller, js_bool(answer, "Management"), js_member(answer, "Rules"), error);
}

Caller *caller_find(const Call *call, const Question *question, Rows **facts, GError **error)
{
    const char *token = call->request->token;
    bool is_ours = true;
    g_autoptr(Json) claims = NULL;
    if ((mirror_state_is_mirror(call->options->mirror) && !token_is_own(call, &is_ours, error)) ||
        !(*facts = fetch_facts(call, is_ours ? token : NULL, question, &claims, error)))
        return NULL;

    g_autoptr(Json) rules = js_parse(rows_text(*facts, 0, "policies"));
    Caller *caller = g_atomic_rc_box_new0(Caller);
    caller->rights.clear = clear_caller;
    caller->rights.topics = g_ptr_array_new_with_free_func(g_free);
    char **name = caller->policies = g_new0(char *, js_length(rules) + 1);
    JS_EACH_MEMBER (rules, policy)
        watch(caller, TOPIC_POLICY, *name++ = g_strdup(policy.name));

    const bool is_nomads = !is_ours && (token || !js_member(rules, ANONYMOUS_POLICY));
    if (is_nomads ? identify_by_nomad(caller, call, error)
        : claims  ? identify_workload(caller, token, claims, *facts, rules, error)
                  : identify_token(caller, *facts, rules, error)) {
        caller->rights.token_key = narrowed(&caller->rights.key, token ? token : "");
        return caller;
    }
    rights_unref(&caller->rights);
    return NULL;
}
