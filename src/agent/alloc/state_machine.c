#include "agent/alloc/state_machine.h"

#include "agent/alloc/checkpoint.h"
#include "agent/alloc/dir_worker.h"
#include "agent/alloc/health.h"
#include "agent/task/lifecycle.h"
#include "base/clock.h"
#include "model/job/job.h"

static void consider_ending(Allocation *allocation, int64_t now)
{
    const Json *record = allocation->context.record;
    const bool is_unwanted =
        allocation->is_discarded || allocation->is_unknown || !alloc_is_live(record);
    if (allocation->is_ending || !(is_unwanted || lifecycle_calls_for_end(allocation->tasks)))
        return;
    allocation->is_ending = true;
    if (lifecycle_count(allocation->tasks, "running"))
        allocation->kill_at = now + js_int(alloc_group(record), "ShutdownDelay");
    if (allocation->dir_work)
        cancel_raise(allocation->dir_work);
    alloc_context_mark_changed(&allocation->context);
}

/* A replacement is saved first, since a later agent must know of a directory that data is moving
 * into. It also waits for its predecessor, which may hold the ports or the data that it is to have.
 */
static bool may_prepare(const Allocation *allocation, const Allocation *predecessor)
{
    const AllocContext *context = &allocation->context;
    if (allocation->is_prepared || allocation->is_ending)
        return false;
    if (*js_string(context->record, "PreviousAllocation") &&
        context->save_tried != context->revision)
        return false;
    return !predecessor || (allocation_has_ended(predecessor) &&
                            !alloc_context_has_disk_work(&predecessor->context));
}

static int64_t advance_identities(const Allocation *allocation, int64_t now)
{
    const bool is_written_off =
        allocation->is_discarded || allocation->is_unknown ||
        status_has_finished(js_string(allocation->context.record, "ClientStatus"));
    return identities_advance(allocation->identities, is_written_off, allocation->is_ending, now);
}

static int64_t kill_tasks(Allocation *allocation, int64_t now)
{
    /* A replacement ends only once it is known whether it has taken its predecessor's data. */
    if (allocation->dir_work)
        return INT64_MAX;
    if (now < allocation->kill_at && !alloc_context_skips_delays(&allocation->context) &&
        lifecycle_count(allocation->tasks, "running"))
        return allocation->kill_at;
    lifecycle_kill_next(allocation->tasks);

    /* If no task has run, the poststop tasks have nothing to clean up, and are killed too. */
    for (guint i = 0; i < allocation->tasks->len && !allocation->is_prepared; i++)
        task_kill(allocation->tasks->pdata[i]);
    return INT64_MAX;
}

static int64_t advance_tasks(const Allocation *allocation, int64_t no_launch_before, int64_t now)
{
    int64_t next = now < no_launch_before ? no_launch_before : INT64_MAX;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        const bool may_start = allocation->is_prepared && now >= no_launch_before &&
                               identities_are_ready(allocation->identities, now) &&
                               (!allocation->is_ending || task_has_hook(task, "poststop")) &&
                               lifecycle_may_start(allocation->tasks, task);
        const int64_t due = task_advance(task, may_start, now);
        next = MIN(next, due);
    }
    return next;
}

static int64_t take_steps(Allocation *allocation, const AllocSurroundings *surroundings,
                          int64_t now)
{
    consider_ending(allocation, now);
    if (may_prepare(allocation, surroundings->predecessor))
        dir_worker_prepare(allocation);

    const int64_t killing = allocation->is_ending ? kill_tasks(allocation, now) : INT64_MAX;
    const int64_t identities = advance_identities(allocation, now);
    const int64_t tasks = advance_tasks(allocation, surroundings->no_launch_before, now);
    const int64_t checks =
        services_advance(allocation->services, allocation->is_prepared && !allocation->is_ending,
                         allocation->health != NULL, now);
    const int64_t health = health_advance(allocation, now);
    const int64_t dues[] = {killing, identities, tasks, checks, health};
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(dues); i++)
        next = MIN(next, dues[i]);
    return next;
}

static bool is_reattaching(const Allocation *allocation)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        if (((const Task *)allocation->tasks->pdata[i])->is_reattaching)
            return true;
    return false;
}

int64_t state_machine_advance(Allocation *allocation, const AllocSurroundings *surroundings)
{
    /* A task that was saved as running may have ended while no agent ran. Until its driver has
     * looked, nothing may be reported or decided, such as that the allocation is healthy. */
    if (is_reattaching(allocation))
        return INT64_MAX;

    const int64_t now = clock_now();
    int64_t next = 0;
    for (int64_t before = -1; before != allocation->context.revision;) {
        before = allocation->context.revision;
        next = take_steps(allocation, surroundings, now);
    }
    const int64_t saving = checkpoint_advance(allocation, surroundings->reporter, now);
    if (allocation->is_discarded && allocation_has_ended(allocation))
        dir_worker_remove(allocation);
    return MIN(next, saving);
}
