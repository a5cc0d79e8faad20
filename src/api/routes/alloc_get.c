/* Reading one allocation. */
#include "api/store/alloc_get.h"
#include "api/auth/authorize.h"
#include "api/batch.h"
#include "api/store/lookup.h"
#include "base/id.h"

static size_t get_allocs(Call *const *calls, size_t count, GError **error)
{
    g_autofree char *ids = batch_subjects(calls, count);
    g_auto(FoundAllocs) found = {0};
    if (!allocs_get(calls[0]->db, calls[0]->options->fragments, ids, &found, error))
        return 0;
    for (int row = 0; row < (int)count; row++) {
        Call *call = calls[row];
        if (authorize_found(call, rows_text(found.rows, row, "namespace"), &call->error) &&
            lookup_answer(call, TOPIC_ALLOC, found.rows, row, &call->error)) {
            g_string_truncate(call->reply->body, call->reply->body->len - 1);
            reply_share(call->reply, g_steal_pointer(&found.jobs[row]));
        }
    }
    return count;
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

    reply_watch(call->reply, TOPIC_ALLOC, id.text);
    reply_watch(call->reply, TOPIC_SERVICES_OF_ALLOC, id.text);
    const char *body = rows_text(row, 0, "body");
    reply_read_tables_at(call->reply, body ? TOPIC_BIT(TOPIC_SERVICES) : 0,
                         rows_int(row, 0, "index"));
    if (!body)
        return fail(error, ERR_NOT_FOUND, "allocation not found");

    reply_json(call->reply, body);
    return true;
}

const Route alloc_routes[] = {
    {HTTP_GET, "/v1/allocation/{id}", .for_batch = get_allocs,
     .need = {NEED_ON_FOUND_ALLOC, CAP_READ_JOB, .conceals = true}, .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_ALLOCS},
    {HTTP_GET,
     "/v1/allocation/{id}/services",
     get_services,
     {NEED_IN_NAMESPACE, CAP_READ_JOB},
     .in_mirror = MIRROR_COPIES,
     .rests_on = TOPIC_SERVICES},
    {0},
};
