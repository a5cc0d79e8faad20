/* Acting on an allocation: checks, restart, signal and gc. */
#include "agent/alloc/allocation.h"
#include "agent/alloc/gc.h"
#include "agent/http/routes/routes.h"
#include "agent/task/task_state.h"
#include "agent/uplink/inventory.h"
#include "base/os/signals.h"
#include "base/text.h"

static bool copy_results(Allocation *allocation, void *results, G_GNUC_UNUSED GError **error)
{
    *(Json **)results = services_check_results(allocation->services);
    return true;
}

bool serve_checks(AgentRequest *request, GError **error)
{
    g_autoptr(Json) results = NULL;
    if (!agent_request_on_loop(request, copy_results, &results, error))
        return false;
    agent_request_reply_json(request, results);
    return true;
}

static bool is_running(const Task *task)
{
    return g_str_equal(js_string(task->state, "State"), "running");
}

/* The tasks to act on: the named one, or else all that are running. With `all_tasks`, dead ones
 * too. */
static GPtrArray *choose(const Allocation *allocation, const GrantOptions *options,
                         const char *unknown, GError **error)
{
    const char *name = options->task;
    g_autofree char *excerpt = text_bare_excerpt(name);
    if (*name && !allocation_task(allocation, name)) {
        fail(error, ERR_NOT_FOUND, "%s: %s", unknown, excerpt);
        return NULL;
    }
    g_autoptr(GPtrArray) chosen = g_ptr_array_new();
    for (guint i = 0; i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        if ((!*name || g_str_equal(name, task->name)) &&
            (is_running(task) || (options->all_tasks && task->phase == PHASE_DEAD)))
            g_ptr_array_add(chosen, task);
    }
    if (chosen->len)
        return g_steal_pointer(&chosen);
    fail(error, ERR_CONFLICT, "Task not running");
    return NULL;
}

static bool restart(Allocation *allocation, void *data, GError **error)
{
    const GrantOptions *options = data;
    if (allocation->is_ending)
        return fail(error, ERR_CONFLICT, "restart of an alloc that should not run");
    g_autoptr(GPtrArray) tasks =
        choose(allocation, options, "Could not find task runner for task", error);
    const char *reason = *options->task       ? "User requested task to restart"
                         : options->all_tasks ? "User requested all tasks to restart"
                                              : "User requested running tasks to restart";
    for (guint i = 0; tasks && i < tasks->len; i++)
        task_restart(tasks->pdata[i], reason);
    return tasks != NULL;
}

static bool send_signal(Allocation *allocation, void *data, GError **error)
{
    const GrantOptions *options = data;
    const char *name = options->signal;
    g_autoptr(GPtrArray) tasks = choose(allocation, options, "Task not found", error);
    for (guint i = 0; tasks && i < tasks->len; i++)
        task_signal(tasks->pdata[i], name, NULL);
    return tasks != NULL;
}

static bool act(AgentRequest *request, LoopStep step, GError **error)
{
    if (!request->grant->options.task)
        return fail(error, ERR_DENIED, "Permission denied: the grant has no Options");
    g_autoptr(Json) answer = js_parse("{\"Index\":0}");
    agent_request_reply_json(request, answer);
    return agent_request_on_loop(request, step, &request->grant->options, error);
}

bool serve_restart(AgentRequest *request, GError **error)
{
    return act(request, restart, error);
}

bool serve_signal(AgentRequest *request, GError **error)
{
    return act(request, send_signal, error);
}

typedef struct {
    Agent *agent;
    AllocSet *allocations;
    const char *id; /* "" for all that have finished */
    bool is_running, is_busy;
    char **finished;
    Json *verdicts;
} Collection;

static void look(void *data)
{
    Collection *collection = data;
    const Allocation *named = alloc_set_find(collection->allocations, collection->id);
    collection->is_running = named && !named->is_discarded && !allocation_has_ended(named);
    collection->is_busy = gc_is_busy(collection->allocations);
}

static void await_gc(Collection *collection, int64_t deadline)
{
    do
        mailbox_call(collection->agent->mailbox, look, collection);
    while (!collection->is_running && collection->is_busy && clock_steady() < deadline &&
           cancel_pause(collection->agent->stopping, 5 * MILLISECOND));
}

static void list_finished(void *data)
{
    Collection *collection = data;
    collection->finished = *collection->id ? g_strdupv((char *[]){(char *)collection->id, NULL})
                                           : gc_list(collection->allocations);
}

static void collect(void *data)
{
    Collection *collection = data;
    gc_collect(collection->allocations, collection->verdicts);
}

/* Answers once the files are gone, or after 3 s, so that nginx does not time out. */
bool serve_gc(AgentRequest *request, GError **error)
{
    Collection collection = {request->agent, request->allocations, request->grant->alloc_id};
    const int64_t deadline = clock_steady() + 3 * SECOND;
    await_gc(&collection, deadline - 2 * SECOND);
    if (collection.is_running)
        return fail(error, ERR_CONFLICT,
                    "No such allocation on client, or allocation not eligible for GC");

    mailbox_call(request->agent->mailbox, list_finished, &collection);
    g_auto(GStrv) finished = collection.finished;
    g_autoptr(Json) verdicts = inventory_find_collectable(request->uplink, finished, error);
    if (!verdicts)
        return fail_within(error, "cannot ask the server which files may go");
    if (*collection.id && !js_bool(verdicts, collection.id))
        return fail(error, ERR_CONFLICT,
                    "allocation not eligible for GC: a replacement may still need its data");
    collection.verdicts = verdicts;
    mailbox_call(request->agent->mailbox, collect, &collection);
    await_gc(&collection, deadline);
    return true;
}
