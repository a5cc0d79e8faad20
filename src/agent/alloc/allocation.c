#include "agent/alloc/allocation.h"

#include "agent/task/lifecycle.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

Allocation *allocation_new(const Agent *agent, const AllocState *state, AllocAdvance advance,
                           void *data)
{
    const Json *progress = state->progress;
    Allocation *allocation = g_new(Allocation, 1);
    *allocation = (Allocation){.tasks = g_ptr_array_new_with_free_func((GDestroyNotify)task_free),
                               .is_prepared = js_bool(progress, "Prepared"),
                               .is_ending = js_bool(progress, "Ending"),
                               .kill_at = js_int(progress, "KillAt"),
                               .health = json_object_get(js_member(progress, "Health")),
                               .watched_since = clock_now(),
                               .is_record_saved = progress != NULL};
    AllocContext *context = &allocation->context;
    alloc_context_init(context, agent, state->id.text, state->record, advance, data);

    JS_EACH_ITEM (js_member(alloc_group(state->record), "Tasks"), spec)
        g_ptr_array_add(allocation->tasks,
                        task_new(context, spec.value, spec.position,
                                 js_item(js_member(progress, "Tasks"), spec.position)));
    allocation->services = services_new(context, allocation->tasks);
    allocation->identities = identities_new(context, allocation->tasks, state->tokens);
    context->tokens = identities_token_source(allocation->identities);
    alloc_context_mark_changed(context);
    return allocation;
}

Json *allocation_progress(const Allocation *allocation)
{
    Json *progress = json_object_new_object();
    js_set_bool(progress, "Prepared", allocation->is_prepared);
    js_set_bool(progress, "Ending", allocation->is_ending);
    js_set_int(progress, "KillAt", allocation->kill_at);
    js_set(progress, "Health", allocation->health ? js_copy(allocation->health) : NULL);
    Json *tasks = js_set(progress, "Tasks", json_object_new_array());
    for (guint i = 0; i < allocation->tasks->len; i++)
        js_append(tasks, task_save(allocation->tasks->pdata[i]));
    return progress;
}

void allocation_update(Allocation *allocation, Json *record)
{
    json_object_put(allocation->context.record);
    allocation->context.record = json_object_get(record);
    allocation->is_record_saved = false;
    allocation->is_unknown = false;
    alloc_context_mark_changed(&allocation->context);
}

void allocation_discard(Allocation *allocation)
{
    allocation->is_discarded = true;
    alloc_context_wake(&allocation->context);
}

/* The tasks are marked failed, so that a server that learns of the allocation again does not take
 * its work for done. */
void allocation_mark_unknown(Allocation *allocation)
{
    if (allocation->is_unknown)
        return;
    allocation->is_unknown = true;
    log_warn("the server does not know an allocation; ending its tasks and keeping its files",
             "alloc", allocation->context.id.text, "job",
             js_string(allocation->context.record, "JobID"), "path", allocation->context.directory);
    for (guint i = 0; i < allocation->tasks->len && !allocation->is_ending; i++) {
        const Task *task = allocation->tasks->pdata[i];
        if (task->phase != PHASE_DEAD && !task_has_hook(task, "poststop"))
            js_set_bool(task->state, "Failed", true);
    }
    alloc_context_mark_changed(&allocation->context);
}

static void release(void *data)
{
    Allocation *allocation = data;
    identities_free(allocation->identities);
    services_free(allocation->services);
    g_ptr_array_unref(allocation->tasks);
    json_object_put(allocation->health);
    g_free(allocation);
}

void allocation_close(Allocation *allocation)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        task_close(allocation->tasks->pdata[i]);
    if (allocation->dir_work)
        cancel_raise(allocation->dir_work);
    alloc_context_close(&allocation->context, release, allocation);
}

Task *allocation_task(const Allocation *allocation, const char *name)
{
    return task_find(allocation->tasks, name);
}

bool allocation_has_ended(const Allocation *allocation)
{
    return lifecycle_has_ended(allocation->tasks);
}

/* The status is `failed` only once all tasks have ended, since the server then gives its room to
 * others. */
static void report_status(const Allocation *allocation, Json *report)
{
    static const char *const statuses[][2] = {{"pending", "No tasks have started"},
                                              {"running", "Tasks are running"},
                                              {"complete", "All tasks have completed"},
                                              {"failed", "Failed tasks"}};
    const int row = allocation_has_ended(allocation)
                        ? 2 + lifecycle_has_failure(allocation->tasks)
                        : lifecycle_count(allocation->tasks, "running") > 0;
    js_set_string(report, "ClientStatus", statuses[row][0]);
    js_set_string(report, "ClientDescription", statuses[row][1]);
}

Json *allocation_report(const Allocation *allocation)
{
    Json *report = json_object_new_object();
    js_set_string(report, "ID", allocation->context.id.text);
    report_status(allocation, report);
    js_set(report, "DeploymentStatus", json_object_get(allocation->health));
    js_set_bool(report, "Prepared", allocation->is_prepared);

    /* These describe an allocation's own network namespace, and tasks here use the host's. */
    js_set(report, "NetworkStatus",
           js_parse("{\"Address\":\"\",\"AddressIPv6\":\"\",\"DNS\":null,\"InterfaceName\":\"\"}"));
    js_set(report, "Services", services_registrations(allocation->services));
    Json *states = js_set(report, "TaskStates", json_object_new_object());
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        js_set(states, task->name, js_copy(task->state));
    }
    return report;
}

void allocation_note_reported(Allocation *allocation, const Json *report, int64_t revision)
{
    allocation->reported = revision;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        task_state_forget(task->state, task_state_last_time(
                                           js_member(js_member(report, "TaskStates"), task->name)));
    }
}
