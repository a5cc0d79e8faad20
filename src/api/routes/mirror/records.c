/* A mirror's reads of jobs, nodes, evaluations and deployments, and of their allocations. These
 * rows take the place of those for allocd's own records. */
#include "api/auth/authorize.h"
#include "api/paging/listing.h"
#include "api/route.h"
#include "api/store/alloc_list.h"
#include "api/store/document.h"
#include "base/id.h"
#include "model/schema/shapes.h"

static bool list_table(Call *call, const Listing *listing, Json *options, GError **error)
{
    js_set_string(options, "table", topic_name(topic_table(listing->topics[0])));
    return listing_answer(call, listing, options, error);
}

static bool list_jobs(Call *call, GError **error)
{
    static const Listing jobs = {
        "api.mirrored_stubs", {&job_shape}, {TOPIC_JOBS_IN_NAMESPACE}, .flags = {"meta"}};
    g_autoptr(Json) options = json_object_new_object();
    return list_table(call, &jobs, options, error);
}

static bool list_nodes(Call *call, GError **error)
{
    static const Listing nodes = {
        "api.mirrored_stubs", {&node_shape}, {TOPIC_NODES}, .flags = {"resources", "os"}};
    g_autoptr(Json) options = json_object_new_object();
    return list_table(call, &nodes, options, error);
}

static bool list_evals(Call *call, GError **error)
{
    static const Listing evals = {
        "api.mirrored_list", {&eval_shape, LIST_BY_INDEX, "eval"}, {TOPIC_EVALS_IN_NAMESPACE}};
    static const char *const narrowing[] = {"job", "status"};
    g_autoptr(Json) options = json_object_new_object();
    for (size_t i = 0; i < G_N_ELEMENTS(narrowing); i++)
        if (request_text(call->request, narrowing[i], NULL))
            js_set_string(options, narrowing[i], request_param(call->request, narrowing[i]));
    if (js_length(options) && request_text(call->request, "filter", NULL))
        return fail(error, ERR_INVALID, "filter cannot be used with job or status");
    return list_table(call, &evals, options, error);
}

static bool list_deployments(Call *call, GError **error)
{
    static const Listing deployments = {"api.mirrored_list",
                                        {&deployment_shape, LIST_BY_INDEX, "deployment"},
                                        {TOPIC_DEPLOYMENTS_IN_NAMESPACE}};
    g_autoptr(Json) options = json_object_new_object();
    return list_table(call, &deployments, options, error);
}

static bool get_part_of_job(Call *call, const char *part, GError **error)
{
    reply_watch(call->reply, TOPIC_JOB, call->subject);
    return document_answer(call, "api.mirrored_get",
                           DB_ARGS("jobs", call->namespace, call->subject, part), "job not found",
                           error);
}

static bool get_job(Call *call, GError **error)
{
    return get_part_of_job(call, NULL, error);
}

static bool get_summary(Call *call, GError **error)
{
    return get_part_of_job(call, "summary", error);
}

/* Nomad wants the right both in the namespace that the request names and in the record's, which is
 * NULL if there is no such record. */
static bool move_to_namespace(Call *call, const char *namespace, GError **error)
{
    g_free(call->namespace);
    call->namespace = g_strdup(namespace);
    return !namespace || acl_allows(call->caller->acl, namespace, CAP_READ_JOB) ||
           fail(error, ERR_DENIED, "Permission denied");
}

static bool get_by_id(Call *call, Topic topic, const char *part, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "%s lookup failed", topic_name(topic));
    reply_watch(call->reply, topic, id.text);
    g_autoptr(Rows) row =
        db_call(call->db, "api.mirrored_get",
                DB_ARGS(topic_name(topic_table(topic)), NULL, id.text, part), error);
    if (!row ||
        (topic != TOPIC_NODE && !move_to_namespace(call, rows_text(row, 0, "namespace"), error)))
        return false;
    if (part && rows_text(row, 0, "job"))
        reply_watch(call->reply, TOPIC_EVALS_OF_JOB, rows_text(row, 0, "job"));
    g_autofree char *missing = g_strconcat(topic_name(topic), " not found", NULL);
    return document_send(call, row, missing, error);
}

static bool get_node(Call *call, GError **error)
{
    return get_by_id(call, TOPIC_NODE, NULL, error);
}

static bool get_eval(Call *call, GError **error)
{
    const bool related = g_str_equal(request_text(call->request, "related", ""), "true");
    return get_by_id(call, TOPIC_EVAL, related ? "related" : NULL, error);
}

static bool get_deployment(Call *call, GError **error)
{
    return get_by_id(call, TOPIC_DEPLOYMENT, NULL, error);
}

static bool send_of_job(Call *call, Topic topic, bool only_latest, GError **error)
{
    bool wants_all = topic == TOPIC_EVALS_OF_JOB;
    if (!wants_all && !request_bool(call->request, "all", &wants_all, error))
        return false;
    reply_watch(call->reply, topic, call->subject);
    if (!wants_all)
        reply_watch(call->reply, TOPIC_JOB, call->subject);
    if (!document_answer(call, "api.mirrored_of_job",
                         DB_ARGS(topic_name(topic_table(topic)), call->namespace, call->subject,
                                 DB_BOOL(wants_all), DB_BOOL(only_latest)),
                         "", error))
        return false;
    call->reply->index_tables = TOPIC_BIT(topic_table(topic));
    return true;
}

static bool list_evals_of_job(Call *call, GError **error)
{
    return send_of_job(call, TOPIC_EVALS_OF_JOB, false, error);
}

static bool list_deployments_of_job(Call *call, GError **error)
{
    return send_of_job(call, TOPIC_DEPLOYMENTS_OF_JOB, false, error);
}

static bool get_latest_deployment(Call *call, GError **error)
{
    return send_of_job(call, TOPIC_DEPLOYMENTS_OF_JOB, true, error);
}

static bool list_allocs_of_job(Call *call, GError **error)
{
    return alloc_list_answer_whole(call, "JobID", call->subject, error);
}

static bool list_allocs_with(Call *call, const char *member, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "alloc lookup failed");
    g_autoptr(Rows) row =
        db_call(call->db, "api.mirrored_alloc_namespace", DB_ARGS(member, id.text), error);
    if (!row || !move_to_namespace(call, rows_text(row, 0, "namespace"), error))
        return false;
    if (call->namespace) {
        call->namespaces = g_strdupv((char *[]){call->namespace, NULL});
        return alloc_list_answer_whole(call, member, id.text, error);
    }
    reply_watch(call->reply, TOPIC_ALLOCS, NULL);
    reply_read_tables_at(call->reply, TOPIC_BIT(TOPIC_ALLOCS), rows_int(row, 0, "index"));
    reply_json(call->reply, "[]");
    return true;
}

static bool list_allocs_of_eval(Call *call, GError **error)
{
    return list_allocs_with(call, "EvalID", error);
}

static bool list_allocs_of_deployment(Call *call, GError **error)
{
    return list_allocs_with(call, "DeploymentID", error);
}

static bool list_allocs_of_node(Call *call, GError **error)
{
    static const Listing allocs = {"api.mirrored_node_allocs", {.order = LIST_UNPAGED}};
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "node lookup failed");
    g_autoptr(Json) options = json_object_new_object();
    js_set_string(options, "node", id.text);
    reply_watch(call->reply, TOPIC_ALLOCS_ON_NODE, id.text);
    return listing_answer(call, &allocs, options, error);
}

/* Releases of Nomad differ in whether they reverse these lists. */
static bool is_forwards(const Request *request)
{
    return !request_param(request, "reverse");
}

/* On a job's routes Nomad takes a star for a name. */
static bool names_one_namespace(const Request *request)
{
    return !g_str_equal(request_text(request, "namespace", ""), "*");
}

#define COPIED(table) .in_mirror = MIRROR_COPIES, .rests_on = (table)
#define OF_JOB(table) COPIED(table), .is_held = names_one_namespace

/* A purged job's records are left out by the index of the job that has its id now. */
#define OF_PRESENT_JOB(table) OF_JOB(table), .also_rests_on = TOPIC_JOBS

// clang-format off
const Route mirrored_record_routes[] = {
    {HTTP_GET, "/v1/jobs", list_jobs,
        {NEED_ACROSS_NAMESPACES, CAP_LIST_JOBS}, COPIED(TOPIC_JOBS), .is_held = is_forwards},
    {HTTP_GET, "/v1/job/{id...}", get_job, {NEED_IN_NAMESPACE, CAP_READ_JOB}, OF_JOB(TOPIC_JOBS)},
    {HTTP_GET, "/v1/job/{id...}/summary", get_summary,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, OF_JOB(TOPIC_JOBS)},
    {HTTP_GET, "/v1/job/{id...}/allocations", list_allocs_of_job,
        {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}, OF_PRESENT_JOB(TOPIC_ALLOCS)},
    {HTTP_GET, "/v1/job/{id...}/evaluations", list_evals_of_job,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, OF_JOB(TOPIC_EVALS)},
    {HTTP_GET, "/v1/job/{id...}/deployments", list_deployments_of_job,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, OF_PRESENT_JOB(TOPIC_DEPLOYMENTS)},
    {HTTP_GET, "/v1/job/{id...}/deployment", get_latest_deployment,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, OF_PRESENT_JOB(TOPIC_DEPLOYMENTS)},

    {HTTP_GET, "/v1/nodes", list_nodes,
        {NEED_SCOPE, .scope = SCOPE_NODE}, COPIED(TOPIC_NODES), .is_held = is_forwards},
    {HTTP_GET, "/v1/node/{id}", get_node, {NEED_SCOPE, .scope = SCOPE_NODE}, COPIED(TOPIC_NODES)},
    {HTTP_GET, "/v1/node/{id}/allocations", list_allocs_of_node,
        {NEED_SCOPE, CAP_READ_JOB, .scope = SCOPE_NODE}, COPIED(TOPIC_ALLOCS)},

    {HTTP_GET, "/v1/evaluations", list_evals,
        {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}, COPIED(TOPIC_EVALS)},
    {HTTP_GET, "/v1/evaluation/{id}", get_eval,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, COPIED(TOPIC_EVALS)},
    {HTTP_GET, "/v1/evaluation/{id}/allocations", list_allocs_of_eval,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, COPIED(TOPIC_ALLOCS)},

    {HTTP_GET, "/v1/deployments", list_deployments,
        {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}, COPIED(TOPIC_DEPLOYMENTS)},
    {HTTP_GET, "/v1/deployment/{id}", get_deployment,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, COPIED(TOPIC_DEPLOYMENTS)},
    {HTTP_GET, "/v1/deployment/allocations/{id}", list_allocs_of_deployment,
        {NEED_IN_NAMESPACE, CAP_READ_JOB}, COPIED(TOPIC_ALLOCS)},
    {0},
};
// clang-format on
