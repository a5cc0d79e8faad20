/* Asking for an allocation to be stopped. A scheduler does the rest. */
#include "api/auth/audit.h"
#include "api/auth/authorize.h"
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

static Json *encode_stop(Call *call, Stop stop)
{
    stop.audit = *audit_complete(call);
    return contract_encode(stop_members, &stop);
}

/* NULL if the caller may not stop an allocation in that namespace, or asks wrongly. */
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

    stop.namespace = call->namespace;
    return encode_stop(call, stop);
}

/* Most allocations are in the namespace that their request names. If all of these are, they are
 * stopped. Otherwise nothing is written, and the rows say where each one is. */
static Rows *stop_if_in_named_namespaces(Call *const *calls, size_t count, GError **error)
{
    g_autoptr(Json) stops = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        const char *named = request_text(calls[i]->request, "namespace", "default");
        Json *stop = read_stop(calls[i], named, NULL);

        /* One without a namespace matches no allocation. */
        js_append(stops, stop ? stop : encode_stop(calls[i], (Stop){0}));
    }
    return db_call(calls[0]->db, "api.allocs_stop", DB_ARGS(js_text(stops)), error);
}

static bool were_made(const Rows *stops)
{
    return rows_text(stops, 0, "index") != NULL;
}

static void answer_stop(const Call *call, const Rows *made, int row)
{
    g_autofree char *body =
        g_strdup_printf("{\"EvalID\":\"%s\",\"Index\":%s}", rows_text(made, row, "eval_id"),
                        rows_text(made, row, "index"));
    reply_written_at(call->reply, rows_int(made, row, "index"));
    reply_json(call->reply, body);
}

/* Refuses the calls that it must, and stops the allocations of the rest. */
static bool stop_where_found(Call *const *calls, size_t count, const Rows *found, GError **error)
{
    g_autoptr(Json) stops = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        Json *stop = read_stop(calls[i], rows_text(found, (int)i, "namespace"), &calls[i]->error);
        if (stop)
            js_append(stops, stop);
    }
    if (!js_length(stops))
        return true;

    g_autoptr(Rows) made = db_call(calls[0]->db, "api.allocs_stop", DB_ARGS(js_text(stops)), error);
    if (!made || !(were_made(made) || fail(error, ERR_NOT_FOUND, "allocation not found")))
        return false;
    for (int i = 0, row = 0; i < (int)count; i++)
        if (!calls[i]->error)
            answer_stop(calls[i], made, row++);
    return true;
}

static size_t stop_allocs(Call *const *calls, size_t count, GError **error)
{
    count = count_before_a_repeat(calls, count);
    g_autoptr(Rows) first = stop_if_in_named_namespaces(calls, count, error);
    if (!first || !were_made(first))
        return first && stop_where_found(calls, count, first, error) ? count : 0;
    for (size_t i = 0; i < count; i++)
        answer_stop(calls[i], first, (int)i);
    return count;
}

const Route stop_routes[] = {
    {HTTP_WRITE, "/v1/allocation/{id}/stop", .for_batch = stop_allocs,
     .need = {NEED_ON_FOUND_ALLOC, CAP_ALLOC_LIFECYCLE}, .action = "stop", .audited = true},
    {0},
};
