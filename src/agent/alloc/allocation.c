/* An allocation's coming and going, on disk too. advance.c has its moves. */
#include "agent/alloc/allocation.h"

#include "agent/alloc/alloc_dir.h"
#include "agent/alloc/dir_worker.h"
#include "agent/alloc/lifecycle.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

#define RECORD_FILE "allocation.json"
#define PROGRESS_FILE "progress.json"

static void admit(Agent *agent, const char *id, Json *record, const Json *progress)
{
    Allocation *allocation = g_new(Allocation, 1);
    *allocation =
        (Allocation){.agent = agent,
                     .directory = g_build_filename(agent->data_dir->allocs, id, NULL),
                     .state_directory = g_build_filename(agent->data_dir->state, id, NULL),
                     .record = json_object_get(record),
                     .tasks = g_ptr_array_new_with_free_func((GDestroyNotify)task_free),
                     .is_prepared = js_bool(progress, "Prepared"),
                     .is_ending = js_bool(progress, "Ending"),
                     .kill_at = js_int(progress, "KillAt"),
                     .health = json_object_get(js_member(progress, "Health")),
                     .watched_since = clock_now(),
                     .is_record_saved = progress != NULL,
                     .holds = 1};
    g_strlcpy(allocation->id.text, id, sizeof allocation->id.text);
    allocation->refusal.retries =
        (RetryLog){"the server refuses a report; trying on", "the server takes a report again",
                   allocation->id.text};
    uv_timer_init(agent->loop, &allocation->timer);
    allocation->timer.data = allocation;

    JS_EACH_ITEM (js_member(alloc_group(record), "Tasks"), spec)
        g_ptr_array_add(allocation->tasks,
                        task_new(allocation, spec.value, spec.position,
                                 js_item(js_member(progress, "Tasks"), spec.position)));
    allocation->services = services_new(allocation);
    allocation->identities = identities_new(allocation);
    g_hash_table_insert(agent->allocations, allocation->id.text, allocation);
    allocation_mark_changed(allocation);
}

void allocation_receive(Agent *agent, Json *record)
{
    Id id;
    g_autoptr(GError) error = NULL;
    if (id_parse(js_string(record, "ID"), &id, &error))
        admit(agent, id.text, record, NULL);
    else
        log_error("cannot run an allocation", "cause", error->message);
}

bool allocation_restore(Agent *agent, const char *id, GError **error)
{
    g_autofree char *state = g_build_filename(agent->data_dir->state, id, NULL);
    g_autofree char *record_path = g_build_filename(state, RECORD_FILE, NULL);
    g_autofree char *progress_path = g_build_filename(state, PROGRESS_FILE, NULL);

    /* It was on its way out, or on its way in. A directory that is still in place may hold data. */
    if (access(record_path, F_OK) != 0 || access(progress_path, F_OK) != 0) {
        g_autofree char *directory = g_build_filename(agent->data_dir->allocs, id, NULL);
        g_autoptr(GError) cause = NULL;
        if (access(directory, F_OK) == 0)
            log_warn("keeping files that the agent has no state for", "alloc", id, "path",
                     directory);
        else if (!alloc_dir_remove(directory, state, &cause))
            log_warn("an allocation's files stay", "alloc", id, "cause", cause->message);
        return true;
    }
    g_autoptr(Json) record = state_read(record_path, error);
    g_autoptr(Json) progress = record ? state_read(progress_path, error) : NULL;
    if (progress)
        admit(agent, id, record, progress);
    return progress != NULL;
}

static bool write_file(const Allocation *allocation, const char *name, Json *content,
                       GError **error)
{
    g_autofree char *path = g_build_filename(allocation->state_directory, name, NULL);
    return state_write(path, content, error);
}

bool allocation_save(Allocation *allocation, GError **error)
{
    if (!allocation->is_record_saved) {
        if (g_mkdir_with_parents(allocation->state_directory, 0700) != 0)
            return fail_errno(error, "cannot make %s", allocation->state_directory);
        if (!write_file(allocation, RECORD_FILE, allocation->record, error))
            return false;
        allocation->is_record_saved = true;
    }

    g_autoptr(Json) progress = json_object_new_object();
    js_set_bool(progress, "Prepared", allocation->is_prepared);
    js_set_bool(progress, "Ending", allocation->is_ending);
    js_set_int(progress, "KillAt", allocation->kill_at);
    js_set(progress, "Health", json_object_get(allocation->health));
    Json *tasks = js_set(progress, "Tasks", json_object_new_array());
    for (guint i = 0; i < allocation->tasks->len; i++)
        js_append(tasks, task_save(allocation->tasks->pdata[i]));
    if (!write_file(allocation, PROGRESS_FILE, progress, error))
        return false;
    allocation->saved = allocation->revision;
    return true;
}

void allocation_update(Allocation *allocation, Json *record)
{
    json_object_put(allocation->record);
    allocation->record = json_object_get(record);
    allocation->is_record_saved = false;
    allocation->is_unknown = false;
    allocation_mark_changed(allocation);
}

void allocation_discard(Allocation *allocation)
{
    allocation->is_discarded = true;
    allocation_wake(allocation);
}

/* Its tasks fail, so that a server that learns of it again does not take its work for done. */
void allocation_mark_unknown(Allocation *allocation)
{
    if (allocation->is_unknown)
        return;
    allocation->is_unknown = true;
    log_warn("the server does not know an allocation; ending its tasks and keeping its files",
             "alloc", allocation->id.text, "job", js_string(allocation->record, "JobID"), "path",
             allocation->directory);
    for (guint i = 0; i < allocation->tasks->len && !allocation->is_ending; i++) {
        const Task *task = allocation->tasks->pdata[i];
        if (task->phase != PHASE_DEAD && !task_has_hook(task, "poststop"))
            js_set_bool(task->state, "Failed", true);
    }
    allocation_mark_changed(allocation);
}

void allocation_hold(Allocation *allocation)
{
    allocation->holds++;
}

bool allocation_release(Allocation *allocation)
{
    if (--allocation->holds > 0) {
        allocation_wake(allocation);
        return !allocation->is_closed;
    }
    identities_free(allocation->identities);
    services_free(allocation->services);
    g_ptr_array_unref(allocation->tasks);
    json_object_put(allocation->record);
    json_object_put(allocation->health);
    g_free(allocation->directory);
    g_free(allocation->state_directory);
    g_free(allocation);
    return false;
}

static void on_timer_closed(uv_handle_t *timer)
{
    G_GNUC_UNUSED const bool is_open = allocation_release(timer->data);
}

void allocation_close(Allocation *allocation)
{
    allocation->is_closed = true;
    g_hash_table_remove(allocation->agent->allocations, allocation->id.text);
    for (guint i = 0; i < allocation->tasks->len; i++)
        task_close(allocation->tasks->pdata[i]);
    dir_worker_cancel(allocation);
    uv_close((uv_handle_t *)&allocation->timer, on_timer_closed);
}

Task *allocation_task(const Allocation *allocation, const char *name)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        if (g_str_equal(((const Task *)allocation->tasks->pdata[i])->name, name))
            return allocation->tasks->pdata[i];
    return NULL;
}

bool allocation_has_ended(const Allocation *allocation)
{
    return lifecycle_count(allocation->tasks, "dead") == allocation->tasks->len;
}

bool allocation_is_hurried(const Allocation *allocation)
{
    return js_bool(js_member(allocation->record, "DesiredTransition"), "NoShutdownDelay");
}

/* It is `failed` only once all has ended, since the server then gives its room to others. */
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

Json *allocation_report(Allocation *allocation)
{
    Json *report = json_object_new_object();
    js_set_string(report, "ID", allocation->id.text);
    report_status(allocation, report);
    js_set(report, "DeploymentStatus", json_object_get(allocation->health));
    js_set_bool(report, "Prepared", allocation->is_prepared);

    /* These describe an allocation's own network namespace, and tasks here use the host's. */
    js_set(report, "NetworkStatus",
           js_parse("{\"Address\":\"\",\"AddressIPv6\":\"\",\"DNS\":null,\"InterfaceName\":\"\"}"));
    js_set(report, "Services", services_registrations(allocation->services));
    Json *states = js_set(report, "TaskStates", json_object_new_object());
    for (guint i = 0; i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        js_set(states, task->name, json_object_get(task->state));
        task->reported_until = task_state_last_time(task->state);
    }
    return report;
}

void allocation_note_reported(Allocation *allocation, int64_t revision)
{
    allocation->reported = revision;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        task_state_forget(task->state, task->reported_until);
    }
}
