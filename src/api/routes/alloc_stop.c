/* Asking for an allocation to be stopped. A scheduler does the rest. */
#include "api/auth/audit.h"
#include "api/auth/authorize.h"
#include "api/batch.h"
#include "api/route.h"

/* One item of the argument of state.stop_allocs. It borrows its fields. */
typedef struct {
    AuditEntry audit;
    const char *namespace;
    bool no_shutdown_delay, reschedule;
} Stop;

static const Member stop_members[] = {
    {NULL, STRUCT_FIELD(Stop, audit, audit_entry_members)},
    {"Namespace", FIELD(Stop, namespace)},
    {"NoShutdownDelay", FIELD(Stop, no_shutdown_delay)},
    {"Reschedule", FIELD(Stop, reschedule)},
    {0},
};

/* A statement can change a row only once, so a second stop of an allocation begins a new batch. */
static size_t count_before_a_repeat(Call *const *calls, size_t count)
{
    for (size_t i = 1; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (!g_ascii_strcasecmp(calls[i]->subject, calls[earlier]->subject))
                return i;
    return count;
}

static Json *read_stop(Call *call, const char *namespace, GError **error)
{
    Stop stop = {0};
    if (!authorize_found(call, namespace, error) ||
        !request_bool(call->request, "no_shutdown_delay", &stop.no_shutdown_delay, error) ||
        !request_bool(call->request, "reschedule", &stop.reschedule, error))
        return NULL;
    if (!call->namespace) {
        fail(error, ERR_NOT_FOUND, "allocation not found");
        return NULL;
    }

    stop.audit = *audit_complete(call);
    stop.namespace = call->namespace;
    return contract_encode(stop_members, &stop);
}

static void answer_stop(const Call *call, const Rows *made, int row)
{
    g_autofree char *body =
        g_strdup_printf("{\"EvalID\":\"%s\",\"Index\":%s}", rows_text(made, row, "eval_id"),
                        rows_text(made, row, "index"));
    reply_written_at(call->reply, rows_int(made, row, "index"));
    reply_json(call->reply, body);
}

static size_t stop_allocs(Call *const *calls, size_t count, GError **error)
{
    Db *db = calls[0]->db;
    count = count_before_a_repeat(calls, count);
    g_autofree char *ids = batch_subjects(calls, count);
    g_autoptr(Rows) found = db_call(db, "api.allocs_namespaces", DB_ARGS(ids), error);
    if (!found)
        return 0;

    g_autoptr(Json) stops = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        Json *stop = read_stop(calls[i], rows_text(found, (int)i, "namespace"), &calls[i]->error);
        if (stop)
            js_append(stops, stop);
    }
    if (!js_length(stops))
        return count;

    g_autoptr(Rows) made = db_call(db, "api.allocs_stop", DB_ARGS(js_text(stops)), error);
    for (int i = 0, row = 0; made && i < (int)count; i++)
        if (!calls[i]->error)
            answer_stop(calls[i], made, row++);
    return made ? count : 0;
}

const Route stop_routes[] = {
    {HTTP_WRITE, "/v1/allocation/{id}/stop", .for_batch = stop_allocs,
     .need = {NEED_ON_FOUND_ALLOC, CAP_ALLOC_LIFECYCLE}, .action = "stop", .audited = true},
    {0},
};
