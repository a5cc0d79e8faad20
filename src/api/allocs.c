/* Reading one allocation. */
#include "api/lookup.h"
#include "base/id.h"

static bool get_alloc(Call *call, GError **error)
{
    return lookup_by_id(call, &(Lookup){"alloc", "api.alloc_get"}, error);
}

static bool get_services(Call *call, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "alloc lookup failed");

    g_autoptr(Rows) row =
        db_call(call->db, "api.alloc_services", DB_ARGS(id.text, call->namespace), error);
    if (!row)
        return false;

    reply_watch(call->reply, "alloc/%s", id.text);
    reply_watch(call->reply, "services/alloc/%s", id.text);
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    const char *body = rows_text(row, 0, "body");
    if (!body)
        return fail(error, ERR_NOT_FOUND, "allocation not found");

    reply_json(call->reply, body);
    return true;
}

const Route alloc_routes[] = {
    {HTTP_GET,
     "/v1/allocation/{id}",
     get_alloc,
     {NEED_ON_ALLOC, CAP_READ_JOB, .conceals = true},
     .in_mirror = MIRROR_ANSWERS,
     .cached = true},
    {HTTP_GET,
     "/v1/allocation/{id}/services",
     get_services,
     {NEED_IN_NAMESPACE, CAP_READ_JOB},
     .in_mirror = MIRROR_ANSWERS},
    {0},
};
