/* The routes that list, read, write and delete namespaces. */
#include "api/body.h"
#include "api/paging/listing.h"
#include "api/store/document.h"
#include "base/clock.h"
#include "model/acl/namespace.h"
#include "model/schema/shapes.h"

enum { CLEARING_SECONDS = 120, PAUSE_MICROSECONDS = 2000 };

static bool require_name(const Call *call, GError **error)
{
    return *call->subject || fail(error, ERR_INVALID, "Missing Namespace Name");
}

static bool may_list(const Caller *caller, const Json *namespace)
{
    return acl_sees_namespace(caller->acl, js_string(namespace, "Name"));
}

static bool list_namespaces(Call *call, GError **error)
{
    static const Listing namespaces = {
        "api.namespace_list", {.order = LIST_UNPAGED, .may_show = may_list}, {TOPIC_NAMESPACES}};
    return listing_answer(call, &namespaces, NULL, error);
}

static bool get_namespace(Call *call, GError **error)
{
    if (!require_name(call, error))
        return false;
    reply_watch(call->reply, TOPIC_NAMESPACE, call->subject);
    return document_answer(call, "api.namespace_get", DB_ARGS(call->subject), "Namespace not found",
                           error);
}

/* Frees a name for reuse: archives the records of a deleted namespace that had it, in steps with
 * other writers between them. */
static bool clear_name(const Call *call, const char *name, GError **error)
{
    const int64_t deadline = clock_steady() + CLEARING_SECONDS * SECOND;
    for (; clock_steady() < deadline; g_usleep(PAUSE_MICROSECONDS)) {
        g_autoptr(Rows) row = db_call(call->db, "api.namespace_clear", DB_ARGS(name), error);
        if (!row || !rows_bool(row, 0, "more"))
            return row != NULL;
    }
    return fail(error, ERR_UNAVAILABLE,
                "the records of the deleted namespace \"%s\" are still being archived; ask again",
                name);
}

static bool put_namespace(Call *call, GError **error)
{
    if (call->subject && !require_name(call, error))
        return false;
    g_autoptr(Json) namespace = body_parse(call, &namespace_request_shape, error);
    if (!namespace)
        return false;
    if (call->subject && !g_str_equal(call->subject, js_string(namespace, "Name")))
        return fail(error, ERR_INVALID, "Namespace name does not match request path");
    return namespace_check(namespace, error) &&
           clear_name(call, js_string(namespace, "Name"), error) &&
           write_without_answer(call, "api.namespace_put", DB_ARGS(js_text(namespace)), error);
}

static bool delete_namespace(Call *call, GError **error)
{
    return require_name(call, error) &&
           write_without_answer(call, "api.namespace_delete",
                                DB_ARGS(call->subject, call->options->region), error);
}

const Route namespace_routes[] = {
    {HTTP_GET,
     "/v1/namespaces",
     list_namespaces,
     {NEED_CALLER},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_NAMESPACES},
    {HTTP_WRITE,
     "/v1/namespace",
     put_namespace,
     {NEED_MANAGEMENT},
     .most_body = BODY_MEDIUM,
     .lane = LANE_QUICK},
    {HTTP_GET,
     "/v1/namespace/{name...}",
     get_namespace,
     {NEED_OWN_NAMESPACE},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_NAMESPACES},
    {HTTP_WRITE,
     "/v1/namespace/{name...}",
     put_namespace,
     {NEED_MANAGEMENT},
     .most_body = BODY_MEDIUM,
     .lane = LANE_QUICK},
    {HTTP_DELETE, "/v1/namespace/{name...}", delete_namespace, {NEED_MANAGEMENT}},
    {0},
};
