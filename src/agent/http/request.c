#include "agent/http/request.h"

#include "agent/alloc/allocation.h"
#include "base/json/text.h"
#include "base/log.h"
#include "base/text.h"

#include <fcntl.h>

#define RECHECK_EVERY (2 * SECOND)
#define MOST_UNCONFIRMED (30 * SECOND)

enum { OUTCOME_ATTEMPTS = 3 };

Visit *visit_new(Agent *agent, Request *request, Json *terms)
{
    Visit *visit = g_new(Visit, 1);
    *visit =
        (Visit){agent, request, terms, uplink_new(agent, NULL), clock_steady(), clock_steady()};
    return visit;
}

void visit_free(Visit *visit)
{
    if (visit->stream.state)
        visit->stream.free(visit->stream.state);
    if (visit->body)
        g_string_free(visit->body, TRUE);
    request_unref(visit->request);
    json_object_put(visit->terms);
    uplink_free(visit->uplink);
    g_free(visit);
}

void visit_answer_json(Visit *visit, Json *json)
{
    const char *pretty = request_param(visit->request, "pretty");
    g_autoptr(GString) compact = g_string_new(NULL);
    js_compact(compact, js_text(json));
    visit->content_type = "application/json";
    visit->body = g_string_new(NULL);
    if (pretty && !g_str_equal(pretty, "0"))
        js_indent(visit->body, compact->str);
    else
        g_string_assign(visit->body, compact->str);
}

typedef struct {
    const Visit *visit;
    LoopStep step;
    void *data;
    GError **error;
    bool done;
} Step;

static void take_step(void *data)
{
    Step *step = data;
    const Agent *agent = step->visit->agent;
    const char *id = js_string(step->visit->terms, "AllocID");
    Allocation *allocation = g_hash_table_lookup(agent->allocations, id);
    if (agent->is_stopping)
        fail(step->error, ERR_UNAVAILABLE, "the agent is stopping");
    else if (!allocation || allocation->is_discarded)
        fail(step->error, ERR_NOT_FOUND, "Unknown allocation \"%s\"", id);
    else
        step->done = step->step(allocation, step->data, step->error);
}

bool visit_allocation(const Visit *visit, LoopStep step, void *data, GError **error)
{
    Step errand = {visit, step, data, error};
    mailbox_call(visit->agent->mailbox, take_step, &errand);
    return errand.done;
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

Fd visit_open_directory(const Visit *visit, const char *task, GError **error)
{
    if (!visit_allocation(visit, require_task, (char *)task, error))
        return -1;
    g_autofree char *path =
        g_build_filename(visit->agent->home->allocs, js_string(visit->terms, "AllocID"), NULL);
    const Fd root = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (root < 0)
        fail(error, ERR_NOT_FOUND, "the allocation has no directory yet");
    return root;
}

static Json *ask(const Visit *visit, const char *path, Json *body, GError **error)
{
    js_set_string(body, "Ticket", js_string(visit->terms, "Ticket"));
    return uplink_ask(visit->uplink, (Question){path, js_text(body), .timeout = 2 * SECOND}, error);
}

bool visit_may_go_on(Visit *visit, GError **error)
{
    if (cancel_is_raised(visit->agent->stopping))
        return fail(error, ERR_UNAVAILABLE, "the agent is stopping");
    if (clock_steady() < visit->checked_at + RECHECK_EVERY)
        return true;

    g_autoptr(GError) failure = NULL;
    g_autoptr(Json) body = json_object_new_object();
    g_autoptr(Json) answer = ask(visit, "recheck", body, &failure);
    visit->checked_at = clock_steady();
    if (answer)
        visit->confirmed_at = visit->checked_at;
    else if (error_status(failure) == ERR_DENIED)
        return fail(error, ERR_DENIED, "Permission denied");
    return visit->checked_at < visit->confirmed_at + MOST_UNCONFIRMED ||
           fail(error, ERR_UNAVAILABLE, "the server cannot confirm the token");
}

bool visit_present_token(Visit *visit, const char *token, GError **error)
{
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "Token", token);
    js_set_string(body, "Detail", request_text(visit->request, "command", ""));
    g_autoptr(Json) answer = ask(visit, "recheck", body, error);
    if (answer)
        js_set_string(visit->terms, "Ticket", js_string(answer, "Ticket"));
    return answer != NULL;
}

void visit_conclude(Visit *visit, const char *outcome)
{
    g_autofree char *text = g_utf8_make_valid(outcome, -1);
    g_autoptr(Json) body = json_object_new_object();
    js_set_string(body, "Outcome", text);
    for (int attempt = 1; js_bool(visit->terms, "Audited"); attempt++) {
        g_autoptr(GError) error = NULL;
        json_object_put(ask(visit, "outcome", body, &error));
        if (error && attempt < OUTCOME_ATTEMPTS &&
            cancel_pause(visit->agent->stopping, backoff_after(attempt, SECOND)))
            continue;
        if (error)
            log_warn("the server has not heard an outcome", "action",
                     js_string(visit->terms, "Action"), "alloc", js_string(visit->terms, "AllocID"),
                     "outcome", text, "cause", error->message);
        js_set_bool(visit->terms, "Audited", false);
    }
}
