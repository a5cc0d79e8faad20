#include "agent/http/request.h"

#include "base/json/text.h"
#include "base/log.h"
#include "base/text.h"

#include <fcntl.h>

#define RECHECK_EVERY (2 * SECOND)
#define MOST_UNCONFIRMED (30 * SECOND)

enum { OUTCOME_ATTEMPTS = 3 };

AgentRequest *agent_request_new(Agent *agent, AllocSet *allocations, Request *http, Grant *grant)
{
    AgentRequest *request = g_new(AgentRequest, 1);
    *request = (AgentRequest){agent,          allocations,   http, grant, uplink_new(agent, NULL),
                              clock_steady(), clock_steady()};
    return request;
}

void agent_request_free(AgentRequest *request)
{
    if (request->stream.state)
        request->stream.free(request->stream.state);
    if (request->body)
        g_string_free(request->body, TRUE);
    request_unref(request->http);
    grant_free(request->grant);
    uplink_free(request->uplink);
    g_free(request);
}

void agent_request_reply_json(AgentRequest *request, Json *json)
{
    const char *pretty = request_param(request->http, "pretty");
    g_autoptr(GString) compact = g_string_new(NULL);
    js_compact(compact, js_text(json));
    request->content_type = "application/json";
    request->body = g_string_new(NULL);
    if (pretty && !g_str_equal(pretty, "0"))
        js_indent(request->body, compact->str);
    else
        g_string_assign(request->body, compact->str);
}

typedef struct {
    const AgentRequest *request;
    LoopStep step;
    void *data;
    GError **error;
    bool done;
} Step;

static void take_step(void *data)
{
    Step *step = data;
    const Agent *agent = step->request->agent;
    const char *id = step->request->grant->alloc_id;
    Allocation *allocation = alloc_set_find(step->request->allocations, id);
    if (agent->is_stopping)
        fail(step->error, ERR_UNAVAILABLE, "the agent is stopping");
    else if (!allocation || allocation->is_discarded)
        fail(step->error, ERR_NOT_FOUND, "Unknown allocation \"%s\"", id);
    else
        step->done = step->step(allocation, step->data, step->error);
}

bool agent_request_on_loop(const AgentRequest *request, LoopStep step, void *data, GError **error)
{
    Step call = {request, step, data, error};
    mailbox_call(request->agent->mailbox, take_step, &call);
    return call.done;
}

static bool require_task(Allocation *allocation, void *name, GError **error)
{
    if (!name)
        return true;
    const Task *task = allocation_task(allocation, name);
    g_autofree char *excerpt = text_excerpt(name);
    if (!task)
        return fail(error, ERR_INVALID, "unknown task name %s", excerpt);
    return js_member(task->state, "StartedAt") ||
           fail(error, ERR_NOT_FOUND, "task %s not started yet. No logs available", excerpt);
}

Fd agent_request_open_directory(const AgentRequest *request, const char *task, GError **error)
{
    if (!agent_request_on_loop(request, require_task, (char *)task, error))
        return -1;
    g_autofree char *path =
        g_build_filename(request->agent->data_dir->allocs, request->grant->alloc_id, NULL);
    const Fd root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        fail(error, ERR_NOT_FOUND, "the allocation has no directory yet");
    return root;
}

/* Makes a call about the request's ticket, and gives the reply whatever its status. */
static Fetched *fetch(const AgentRequest *request, const char *path, Json *body, GError **error)
{
    js_set_string(body, "Ticket", request->grant->ticket);
    return uplink_fetch(request->uplink, (UplinkCall){path, js_text(body)},
                        (Fetch){.timeout = 2 * SECOND}, error);
}

static Json *ask(const AgentRequest *request, const char *path, Json *body, GError **error)
{
    g_autoptr(Fetched) reply = fetch(request, path, body, error);
    return reply ? fetched_json(reply, error) : NULL;
}

bool agent_request_recheck(AgentRequest *request, GError **error)
{
    if (cancel_is_raised(request->agent->stopping))
        return fail(error, ERR_UNAVAILABLE, "the agent is stopping");
    if (clock_steady() < request->checked_at + RECHECK_EVERY)
        return true;

    g_autoptr(GError) failure = NULL;
    g_autoptr(Json) body = json_object_new_object();
    g_autoptr(Json) answer = ask(request, "recheck", body, &failure);
    request->checked_at = clock_steady();
    if (answer)
        request->confirmed_at = request->checked_at;
    else if (error_status(failure) == ERR_DENIED)
        return fail(error, ERR_DENIED, "Permission denied");
    return request->checked_at < request->confirmed_at + MOST_UNCONFIRMED ||
           fail(error, ERR_UNAVAILABLE, "the server cannot confirm the token");
}

bool agent_request_present_token(AgentRequest *request, const char *token, int *close_code,
                                 GError **error)
{
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "Token", token);
    js_set_string(body, "Detail", request_text(request->http, "command", ""));
    g_autoptr(Fetched) reply = fetch(request, "recheck", body, NULL);
    if (reply && reply->status == ERR_DENIED) {
        const GrantRefusal refusal = grant_refusal(!*fetched_header(reply, "x-unknown-token"));
        *close_code = (int)refusal.code;
        return fail(error, ERR_DENIED, "%s", refusal.reason);
    }
    g_autoptr(Json) answer = reply ? fetched_json(reply, NULL) : NULL;
    if (!answer)
        return fail(error, ERR_UNAVAILABLE, "the server cannot confirm the token");
    grant_set_ticket(request->grant, js_string(answer, "Ticket"));
    return true;
}

void agent_request_audit(AgentRequest *request, const char *outcome)
{
    g_autofree char *text = g_utf8_make_valid(outcome, -1);
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "Outcome", text);
    for (int attempt = 1; request->grant->is_audited; attempt++) {
        g_autoptr(GError) error = NULL;
        json_object_put(ask(request, "outcome", body, &error));
        if (error && attempt < OUTCOME_ATTEMPTS &&
            cancel_pause(request->agent->stopping, backoff_after(attempt, SECOND)))
            continue;
        if (error)
            log_warn("the server has not heard an outcome", "action", request->grant->action,
                     "alloc", request->grant->alloc_id, "outcome", text, "cause", error->message);
        request->grant->is_audited = false;
    }
}
