/* The routes that list, read, write and delete ACL policies. */
#include "api/auth/authorize.h"
#include "api/body.h"
#include "api/paging/listing.h"
#include "model/acl/policy_record.h"
#include "model/schema/shapes.h"

#include <string.h>

static bool require_name(const Call *call, GError **error)
{
    return *call->subject || fail(error, ERR_INVALID, "Missing Policy Name");
}

/* A management token sees every policy, and any other caller those that it holds. */
static bool list_held(Call *call, const Listing *listing, GError **error)
{
    g_autoptr(Json) options = json_object_new_object();
    const Caller *caller = authorize_records(call);
    if (!acl_is_management(caller->acl)) {
        Json *names = js_set(options, "names", json_object_new_array());
        for (char **name = caller->policies; name && *name; name++)
            js_append(names, json_object_new_string(*name));
    }
    return listing_answer(call, listing, options, error);
}

static bool list_policies(Call *call, GError **error)
{
    static const Listing policies = {"api.policy_list", {.order = LIST_UNPAGED}, {TOPIC_POLICIES}};
    return list_held(call, &policies, error);
}

static bool list_own_policies(Call *call, GError **error)
{
    static const Listing own = {"api.policy_list",
                                {.order = LIST_UNPAGED},
                                {TOPIC_POLICIES},
                                .if_empty = "null",
                                .ignores_prefix = true};

    /* Nomad's answer when there is no token to tell of. It hides nothing that the list shows. */
    if (!call->caller->accessor_id)
        return fail(error, ERR_DENIED, "Permission denied");
    return list_held(call, &own, error);
}

static void append_to_reply(void *reply, const char *json)
{
    reply_json(reply, json);
}

static bool get_policy(Call *call, GError **error)
{
    if (!require_name(call, error))
        return false;
    g_autoptr(Rows) row = db_call(call->db, "api.policy_get", DB_ARGS(call->subject), error);
    if (!row)
        return false;

    reply_watch(call->reply, TOPIC_POLICY, call->subject);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    if (!rows_text(row, 0, "body"))
        return fail(error, ERR_NOT_FOUND, "ACL policy not found");

    /* Rules that were broken by hand stay readable, so that they can be mended. */
    g_autoptr(Json) record = js_parse(rows_text(row, 0, "body"));
    g_autoptr(Policy) policy = policy_parse(js_string(record, "Rules"), NULL);
    g_autofree char *unclosed = g_strdup(js_text(record));
    *strrchr(unclosed, '}') = ',';
    reply_json(call->reply, unclosed);
    reply_json(call->reply, "\"RulesJSON\":");
    if (policy)
        policy_write_json(policy, append_to_reply, call->reply);
    reply_json(call->reply, policy ? "}" : "null}");
    return true;
}

static bool put_policy(Call *call, GError **error)
{
    if (!require_name(call, error))
        return false;
    g_autoptr(Json) record = body_parse(call, &policy_request_shape, error);
    if (!record)
        return false;
    if (!g_str_equal(call->subject, js_string(record, "Name")))
        return fail(error, ERR_INVALID, "ACL policy name does not match request path");
    return policy_record_check(record, error) &&
           write_without_answer(call, "api.policy_put", DB_ARGS(js_text(record)), error);
}

static bool delete_policy(Call *call, GError **error)
{
    return require_name(call, error) &&
           write_without_answer(call, "api.policy_delete", DB_ARGS(call->subject), error);
}

const Route policy_routes[] = {
    {HTTP_GET,
     "/v1/acl/policies",
     list_policies,
     {NEED_CALLER},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_GET,
     "/v1/acl/policy/self",
     list_own_policies,
     {NEED_CALLER},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_GET,
     "/v1/acl/policy/{name...}",
     get_policy,
     {NEED_OWN_POLICY},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_WRITE,
     "/v1/acl/policy/{name...}",
     put_policy,
     {NEED_MANAGEMENT},
     .most_body = BODY_LARGE,
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {HTTP_DELETE,
     "/v1/acl/policy/{name...}",
     delete_policy,
     {NEED_MANAGEMENT},
     .in_mirror = MIRROR_ANSWERS_OWN_TOKENS},
    {0},
};
