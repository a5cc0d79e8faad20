#include "nomad/token_inquiry.h"

#include "base/clock.h"
#include "base/id.h"

#include <string.h>

/* Limits on one reply of Nomad's, as text and as a tree, and on the rules of one token. */
enum { MAX_REPLY_BYTES = 4 << 20, MAX_REPLY_TREE = 16 << 20, MAX_RULES_BYTES = 4 << 20 };

/* The questions to Nomad about one token, and how they have gone so far. */
typedef struct {
    HttpClient *client;
    const char *address;
    const Secret *header;
    bool failed;  /* Nomad gave no verdict */
    bool refused; /* Nomad withheld a role or policy, which may hold a deny */
    bool has_no_acls;
    size_t rules_bytes;
    const char *excess; /* the limit that made it fail, if one did */
} Inquiry;

/* Gets one ACL record. NULL for what is missing or refused. Nomad gives some refusals as 500. */
static Json *ask(Inquiry *inquiry, const char *route, const char *name)
{
    g_autofree char *escaped = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *url = g_build_path("/", inquiry->address, "v1/acl", route, escaped, NULL);
    g_autoptr(GError) fault = NULL;
    g_autoptr(Fetched) reply =
        inquiry->failed ? NULL
                        : client_fetch(inquiry->client,
                                       &(Fetch){.url = url,
                                                .headers = (const char *[]){inquiry->header, NULL},
                                                .timeout = 2 * SECOND,
                                                .limit = MAX_REPLY_BYTES},
                                       &fault);
    const bool is_refusal =
        reply &&
        (reply->status == ERR_INVALID || reply->status == ERR_DENIED ||
         (reply->status == ERR_INTERNAL && (strstr(reply->body->str, "ACL token") ||
                                            strstr(reply->body->str, "Permission denied"))));
    Json *body = reply ? fetched_json_within(reply, MAX_REPLY_TREE, &fault) : NULL;
    if (fault && error_status(fault) == ERR_TOO_LARGE)
        inquiry->excess =
            reply ? "the values of a reply of Nomad's need more than the limit of 16 MiB"
                  : "a reply of Nomad's is over the limit of 4 MiB";
    inquiry->has_no_acls |= is_refusal && strstr(reply->body->str, "ACL support disabled");
    inquiry->refused |= is_refusal;
    inquiry->failed |= !reply || (!body && !is_refusal && reply->status != ERR_NOT_FOUND);
    return body;
}

/* Nomad also refuses a role or policy that is deleted. Its list for this token tells them apart. */
static Json *ask_unless_deleted(Inquiry *inquiry, const char *route, const char *name,
                                const char *list, const char *key)
{
    if (inquiry->refused)
        return NULL;
    Json *found = ask(inquiry, route, name);
    g_autoptr(Json) listed = inquiry->refused ? ask(inquiry, list, "") : NULL;
    if (js_is_array(listed))
        inquiry->refused = false;
    JS_EACH_ITEM (listed, each)
        inquiry->refused |= !g_strcmp0(js_string(each.value, key), name);
    return found;
}

static void add_policy(Inquiry *inquiry, Json *rules, const char *name)
{
    g_autoptr(Json) policy = name && !js_has(rules, name)
                                 ? ask_unless_deleted(inquiry, "policy", name, "policies", "Name")
                                 : NULL;
    if (!policy)
        return;
    js_set_string(rules, name, js_string(policy, "Rules"));
    inquiry->rules_bytes += strlen(name) + strlen(js_string(policy, "Rules"));
    if (inquiry->rules_bytes > MAX_RULES_BYTES) {
        inquiry->excess = "its policies are over the limit of 4 MiB";
        inquiry->failed = true;
    }
}

static Json *inquire(Inquiry *inquiry, bool is_anonymous)
{
    g_autoptr(Json) token = is_anonymous ? NULL : ask(inquiry, "token", "self");
    Json *answer = json_object_new_object();
    int64_t expiry = INT64_MAX;
    if (*js_string(token, "ExpirationTime"))
        clock_parse(js_string(token, "ExpirationTime"), &expiry);
    js_set_int(answer, "ExpiresAt", expiry);

    /* Without ACLs some releases refuse the question, and others make a token up. */
    inquiry->has_no_acls |= g_str_equal(js_string(token, "AccessorID"), "acls-disabled");
    if (!is_anonymous &&
        (!id_parse(js_string(token, "AccessorID"), &(Id){0}, NULL) || clock_now() >= expiry))
        return answer;

    js_set_string(answer, "AccessorID", js_string(token, "AccessorID"));
    js_set_string(answer, "Name", js_string(token, "Name"));
    js_set_bool(answer, "Management", g_str_equal(js_string(token, "Type"), "management"));
    Json *rules = js_set(answer, "Rules", json_object_new_object());
    if (is_anonymous)
        add_policy(inquiry, rules, "anonymous");
    JS_EACH_ITEM (js_member(token, "Policies"), name)
        add_policy(inquiry, rules, js_as_string(name.value));
    JS_EACH_ITEM (js_member(token, "Roles"), link) {
        g_autoptr(Json) role =
            ask_unless_deleted(inquiry, "role", js_string(link.value, "ID"), "roles", "ID");
        JS_EACH_ITEM (js_member(role, "Policies"), policy)
            add_policy(inquiry, rules, js_string(policy.value, "Name"));
    }
    if (inquiry->refused)
        js_remove(answer, "Rules");
    return answer;
}

Json *token_inquire(HttpClient *client, const char *address, const Secret *token, GError **error)
{
    g_autoptr(Secret) header = g_strconcat("X-Nomad-Token: ", token, NULL);
    Inquiry inquiry = {client, address, header};
    g_autoptr(Json) answer = inquire(&inquiry, !token);
    js_set_bool(answer, "HasNoAcls", inquiry.has_no_acls);
    if (inquiry.excess)
        fail(error, ERR_UNAVAILABLE, "the token cannot be checked, since %s", inquiry.excess);
    else if (inquiry.failed)
        fail(error, ERR_UNAVAILABLE, "Nomad does not answer, so the token cannot be checked");
    else
        return g_steal_pointer(&answer);
    return NULL;
}
