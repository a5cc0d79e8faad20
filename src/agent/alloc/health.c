#include "agent/alloc/health.h"

#include "agent/task/lifecycle.h"
#include "agent/task/task_state.h"
#include "model/job/job.h"

static bool is_as_expected(const Task *task)
{
    if (task_has_hook(task, "poststop"))
        return true;
    if (task_has_hook(task, "") || task_is_sidecar(task))
        return task->phase == PHASE_RUNNING;
    return task->phase == PHASE_DEAD ||
           (task->phase == PHASE_RUNNING && task_has_hook(task, "poststart"));
}

static bool looks_healthy(const Allocation *allocation, const Json *update)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        if (!is_as_expected(allocation->tasks->pdata[i]))
            return false;
    return !g_str_equal(js_string(update, "HealthCheck"), "checks") ||
           services_are_healthy(allocation->services);
}

static int64_t decide(Allocation *allocation, bool healthy, int64_t now)
{
    allocation->health = json_object_new_object();
    js_set_bool(allocation->health, "Healthy", healthy);
    task_state_set_time(allocation->health, "Timestamp", now);
    alloc_context_mark_changed(&allocation->context);
    return INT64_MAX;
}

static void tell_tasks(const Allocation *allocation)
{
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        if (task->phase != PHASE_DEAD && !task_has_hook(task, "poststop"))
            task_state_add_text(task->state, "Alloc Unhealthy",
                                "Not healthy for min_healthy_time within healthy_deadline");
    }
}

int64_t health_advance(Allocation *allocation, int64_t now)
{
    const Json *update = js_member(alloc_group(allocation->context.record), "Update");
    if (allocation->health || js_int(update, "MaxParallel") <= 0)
        return INT64_MAX;
    if (lifecycle_has_failure(allocation->tasks))
        return decide(allocation, false, now);
    if (allocation->is_ending || !allocation->is_prepared)
        return INT64_MAX;

    if (!looks_healthy(allocation, update))
        allocation->healthy_since = 0;
    else if (!allocation->healthy_since)
        allocation->healthy_since = now;

    const int64_t deadline = allocation->watched_since + js_int(update, "HealthyDeadline");
    const int64_t healthy_at = allocation->healthy_since
                                   ? allocation->healthy_since + js_int(update, "MinHealthyTime")
                                   : INT64_MAX;
    if (now < MIN(healthy_at, deadline))
        return MIN(healthy_at, deadline);
    if (now < healthy_at)
        tell_tasks(allocation);
    return decide(allocation, now >= healthy_at, now);
}
