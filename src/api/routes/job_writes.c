/* Registering, dispatching and stopping jobs. */
#include "api/auth/authorize.h"
#include "api/body.h"
#include "base/clock.h"
#include "model/job/job_spec.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { MAX_PRIORITY = 100, MAX_IDEMPOTENCY_TOKEN = 1024, MAX_SOURCE = 1 << 20 };

static void send_outcome(Call *call, const Rows *outcome, Json *body)
{
    const char *eval_id = rows_text(outcome, 0, "eval_id");
    const int64_t index = rows_int(outcome, 0, "index");
    js_set_string(body, "EvalID", eval_id ? eval_id : "");
    js_set_int(body, "EvalCreateIndex", eval_id ? index : 0);
    js_set_int(body, "Index", index);
    reply_written_at(call->reply, index);
    reply_json(call->reply, js_text(body));
}

static Json *new_answer(const Rows *outcome)
{
    Json *body = js_parse("{\"KnownLeader\":false,\"LastContact\":0,\"NextToken\":\"\"}");
    js_set_int(body, "JobModifyIndex", rows_int(outcome, 0, "job_index"));
    return body;
}

static void set_warnings(Json *body, const ValidationErrors *warnings)
{
    g_autoptr(GString) text = g_string_new(NULL);
    if (warnings->count)
        g_string_printf(text, "%d warning%s:\n\n%s", warnings->count,
                        warnings->count > 1 ? "s" : "", warnings->lines->str);
    g_string_replace(text, "\t* ", "* ", 0);
    js_set_string(body, "Warnings", g_strchomp(text->str));
}

/* A namespace that does not exist is the database's to refuse. */
static bool check_namespace(const Call *call, const Json *job, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, "api.namespace_get", DB_ARGS(call->namespace), error);
    const char *body = row ? rows_text(row, 0, "body") : NULL;
    g_autoptr(Json) namespace = body ? js_parse(body) : NULL;
    return row && job_suits_namespace(job, namespace, error);
}

static Json *read_job(const Call *call, const Json *request, ValidationErrors *warnings,
                      GError **error)
{
    Json *given = js_member(request, "Job");
    if (!given) {
        fail(error, ERR_INVALID, "Job must be specified");
        return NULL;
    }
    g_autoptr(Json) job =
        job_from_request(given, call->namespace, call->options->region, warnings, error);
    return job && check_namespace(call, job, error) ? g_steal_pointer(&job) : NULL;
}

static bool check_options(const Call *call, const Json *request, const Json *job, GError **error)
{
    if (call->subject && !g_str_equal(call->subject, js_string(job, "ID")))
        return fail(error, ERR_INVALID, "Job ID does not match name");
    return (js_int(request, "EvalPriority") >= 0 &&
            js_int(request, "EvalPriority") <= MAX_PRIORITY) ||
           fail(error, ERR_INVALID, "Eval priority must be between 1 and 100 inclusively");
}

/* The job's file, as state.keep_source takes it. */
static char *read_source(const Json *request, ValidationErrors *warnings)
{
    Json *given = js_member(request, "Submission");
    if (!given)
        return NULL;
    g_autoptr(Json) source = shape_complete(&job_source_shape, given);
    const char *text = js_text(source);
    if (strlen(text) <= MAX_SOURCE)
        return g_strdup(text);
    validation_errors_add(warnings, "the job's source is over the limit of 1 MiB, and is not kept");
    return g_strdup("null");
}

static bool register_job(Call *call, GError **error)
{
    g_auto(ValidationErrors) warnings = {0};
    g_autoptr(Json) request = body_parse(call, &register_request_shape, error);
    g_autoptr(Json) job = request ? read_job(call, request, &warnings, error) : NULL;
    if (!job || !authorize_job(call, job, error) || !check_options(call, request, job, error))
        return false;
    js_set_string(job, "NomadTokenID", call->caller->accessor_id ? call->caller->accessor_id : "");

    g_autofree char *source = read_source(request, &warnings);
    g_autoptr(Rows) outcome = db_call(
        call->db, "api.job_register",
        DB_ARGS(js_text(job),
                js_bool(request, "EnforceIndex") ? DB_INT(js_int(request, "JobModifyIndex")) : NULL,
                DB_BOOL(js_bool(request, "PreserveCounts")),
                DB_BOOL(js_bool(request, "PreserveResources")),
                DB_INT(js_int(request, "EvalPriority")), source),
        error);
    if (!outcome)
        return false;

    g_autoptr(Json) body = new_answer(outcome);
    set_warnings(body, &warnings);
    send_outcome(call, outcome, body);
    return true;
}

static bool validate_job(Call *call, GError **error)
{
    g_autoptr(Json) request = body_parse(call, &register_request_shape, error);
    if (!request)
        return false;

    g_auto(ValidationErrors) warnings = {0};
    g_autoptr(GError) fault = NULL;
    g_autoptr(Json) job = read_job(call, request, &warnings, &fault);
    if (!job && error_status(fault) >= ERR_INTERNAL)
        return fail(error, error_status(fault), "%s", fault->message);
    g_autoptr(Json) body = js_parse("{\"DriverConfigValidated\":true,\"ValidationErrors\":null}");
    js_set_string(body, "Error", job ? "" : fault->message);
    if (!job)
        js_append(js_set(body, "ValidationErrors", json_object_new_array()),
                  json_object_new_string(fault->message));
    set_warnings(body, &warnings);
    reply_json(call->reply, js_text(body));
    return true;
}

static Json *find_parent(const Call *call, const Json *request, GError **error)
{
    if (*js_string(request, "JobID") && !g_str_equal(js_string(request, "JobID"), call->subject)) {
        fail(error, ERR_INVALID, "Job ID does not match");
        return NULL;
    }
    g_autoptr(Rows) row =
        db_call(call->db, "api.job_get", DB_ARGS(call->namespace, call->subject, "false"), error);
    if (row && !rows_text(row, 0, "body"))
        fail(error, ERR_NOT_FOUND, "parameterized job not found");
    return row && rows_text(row, 0, "body") ? js_parse(rows_text(row, 0, "body")) : NULL;
}

static bool dispatch_job(Call *call, GError **error)
{
    const char *token = request_text(call->request, "idempotency_token", "");
    if (strlen(token) > MAX_IDEMPOTENCY_TOKEN)
        return fail(error, ERR_INVALID, "idempotency_token is over the limit of %d bytes",
                    MAX_IDEMPOTENCY_TOKEN);

    g_autoptr(Json) request = body_parse(call, &dispatch_request_shape, error);
    g_autoptr(Json) parent = request ? find_parent(call, request, error) : NULL;
    g_autoptr(Json) child = parent ? job_dispatch(parent, request, clock_now(), error) : NULL;
    if (!child || !authorize_dispatch(call, parent, js_string(request, "IdPrefixTemplate"), error))
        return false;
    js_set_string(child, "DispatchIdempotencyToken", token);

    g_autoptr(Rows) outcome = db_call(call->db, "api.job_dispatch", DB_ARGS(js_text(child)), error);
    if (!outcome)
        return false;
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "DispatchedJobID", rows_text(outcome, 0, "job_id"));
    js_set_int(body, "JobCreateIndex", rows_int(outcome, 0, "job_index"));
    send_outcome(call, outcome, body);
    return true;
}

static bool deregister_job(Call *call, GError **error)
{
    bool purge = false, no_shutdown_delay = false;
    const char *priority = request_text(call->request, "eval_priority", "0");
    if (!request_bool(call->request, "purge", &purge, error) ||
        !request_bool(call->request, "no_shutdown_delay", &no_shutdown_delay, error))
        return false;
    if (!g_ascii_string_to_unsigned(priority, 10, 0, MAX_PRIORITY, NULL, NULL))
        return fail(error, ERR_INVALID, "Eval priority must be between 1 and 100 inclusively");

    g_autoptr(Rows) outcome = db_call(call->db, "api.job_deregister",
                                      DB_ARGS(call->namespace, call->subject, DB_BOOL(purge),
                                              DB_BOOL(no_shutdown_delay), priority),
                                      error);
    if (!outcome)
        return false;
    g_autoptr(Json) body = new_answer(outcome);
    js_set_string(body, "VolumeEvalID", "");
    js_set_int(body, "VolumeEvalIndex", 0);
    send_outcome(call, outcome, body);
    return true;
}

const Route job_change_routes[] = {
    {HTTP_WRITE,
     "/v1/jobs",
     register_job,
     {NEED_IN_JOB_NAMESPACE, CAP_SUBMIT_JOB},
     .most_body = BODY_LARGE},
    {HTTP_WRITE,
     "/v1/validate/job",
     validate_job,
     {NEED_IN_JOB_NAMESPACE, CAP_READ_JOB},
     .most_body = BODY_LARGE},
    {HTTP_WRITE,
     "/v1/job/{id...}/dispatch",
     dispatch_job,
     {NEED_IN_NAMESPACE, CAP_DISPATCH_JOB},
     .most_body = BODY_MEDIUM},
    {HTTP_WRITE,
     "/v1/job/{id...}",
     register_job,
     {NEED_IN_JOB_NAMESPACE, CAP_SUBMIT_JOB},
     .most_body = BODY_LARGE},
    {HTTP_DELETE,
     "/v1/job/{id...}",
     deregister_job,
     {NEED_IN_NAMESPACE, CAP_SUBMIT_JOB, .starts_no_job = true}},
    {0},
};
