/* Reading evaluations. */
#include "api/paging/listing.h"
#include "api/route.h"
#include "api/store/lookup.h"
#include "model/schema/shapes.h"

static bool get_eval(Call *call, GError **error)
{
    const bool related = g_str_equal(request_text(call->request, "related", ""), "true");
    g_autoptr(Rows) row = db_call(call->db, "api.eval_get",
                                  DB_ARGS(call->subject, call->namespace, DB_BOOL(related)), error);
    if (row && related && rows_text(row, 0, "job"))
        reply_watch(call->reply, TOPIC_EVALS_OF_JOB, rows_text(row, 0, "job"));
    return row && lookup_answer(call, TOPIC_EVAL, row, 0, error);
}

/* Lists all evaluations, or those of the job that the path or `job` names. */
static bool list_evals(Call *call, GError **error)
{
    static const Listing evals = {
        "api.eval_list", {&eval_shape}, .index_tables = TOPIC_BIT(TOPIC_EVALS)};
    const char *job = call->subject ? call->subject : request_text(call->request, "job", NULL);
    const char *status = request_text(call->request, "status", NULL);
    g_autoptr(Json) options = json_object_new_object();
    if (status)
        js_set_string(options, "status", status);
    if (job) {
        js_set_string(options, "job", job);
        reply_watch(call->reply, TOPIC_EVALS_OF_JOB, job);
    } else {
        list_watch(call, TOPIC_EVALS_IN_NAMESPACE);
    }
    return listing_answer(call, &evals, options, error);
}

const Route eval_routes[] = {
    {HTTP_GET, "/v1/evaluations", list_evals, {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}},
    {HTTP_GET, "/v1/job/{id...}/evaluations", list_evals, {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}},
    {HTTP_GET, "/v1/evaluation/{id}", get_eval, {NEED_ON_EVAL, CAP_READ_JOB}},
    {0},
};
