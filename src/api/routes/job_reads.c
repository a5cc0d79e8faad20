/* Reading jobs, and what belongs to one. */
#include "api/paging/listing.h"
#include "api/route.h"
#include "api/store/document.h"
#include "model/schema/shapes.h"

static bool list_jobs(Call *call, GError **error)
{
    static const Listing jobs = {
        "api.job_list",
        {&job_shape},
        {TOPIC_JOBS_IN_NAMESPACE, TOPIC_ALLOCS_IN_NAMESPACE, TOPIC_EVALS_IN_NAMESPACE},
        .flags = {"meta"}};
    return listing_answer(call, &jobs, NULL, error);
}

static bool show(Call *call, bool summary, GError **error)
{
    reply_watch(call->reply, TOPIC_JOB, call->subject);
    reply_watch(call->reply, TOPIC_ALLOCS_OF_JOB, call->subject);
    reply_watch(call->reply, TOPIC_EVALS_OF_JOB, call->subject);
    g_autoptr(Rows) row = db_call(call->db, "api.job_get",
                                  DB_ARGS(call->namespace, call->subject, DB_BOOL(summary)), error);

    /* A summary counts the job's children too, which may be anywhere in its namespace. */
    if (row && summary && rows_bool(row, 0, "is_parent")) {
        reply_watch(call->reply, TOPIC_JOBS_IN_NAMESPACE, call->namespace);
        reply_watch(call->reply, TOPIC_ALLOCS_IN_NAMESPACE, call->namespace);
        reply_watch(call->reply, TOPIC_EVALS_IN_NAMESPACE, call->namespace);
    }
    return row && document_send(call, row, "job not found", error);
}

static bool get_job(Call *call, GError **error)
{
    return show(call, false, error);
}

static bool get_summary(Call *call, GError **error)
{
    return show(call, true, error);
}

static bool get_source(Call *call, GError **error)
{
    const char *version = request_text(call->request, "version", "");
    if (!g_ascii_string_to_unsigned(version, 10, 0, INT64_MAX, NULL, NULL))
        return fail(error, ERR_INVALID, "Unable to parse job submission version parameter");
    reply_watch(call->reply, TOPIC_JOB, call->subject);
    return document_answer(call, "api.job_source", DB_ARGS(call->namespace, call->subject, version),
                           "job source not found", error);
}

static bool answer_constant(Call *call, const char *json)
{
    reply_read_at(call->reply, 1);
    reply_json(call->reply, json);
    return true;
}

/* allocd keeps no deployment records, but the CLI asks for them. */
static bool get_deployment(Call *call, G_GNUC_UNUSED GError **error)
{
    return answer_constant(call, "null");
}

static bool list_deployments(Call *call, G_GNUC_UNUSED GError **error)
{
    return answer_constant(call, "[]");
}

const Route job_routes[] = {
    {HTTP_GET, "/v1/jobs", list_jobs, {NEED_ACROSS_NAMESPACES, CAP_LIST_JOBS}},
    {HTTP_GET, "/v1/job/{id...}/summary", get_summary, {NEED_IN_NAMESPACE, CAP_READ_JOB}},
    {HTTP_GET, "/v1/job/{id...}/submission", get_source, {NEED_IN_NAMESPACE, CAP_READ_JOB}},
    {HTTP_GET, "/v1/job/{id...}/deployment", get_deployment, {NEED_IN_NAMESPACE, CAP_READ_JOB}},
    {HTTP_GET, "/v1/job/{id...}/deployments", list_deployments, {NEED_IN_NAMESPACE, CAP_READ_JOB}},
    {HTTP_GET, "/v1/job/{id...}", get_job, {NEED_IN_NAMESPACE, CAP_READ_JOB}},
    {0},
};
