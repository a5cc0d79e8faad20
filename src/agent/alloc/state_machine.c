/* The moves of an allocation, from its arrival to its removal. */
#include "agent/alloc/dir_worker.h"
#include "agent/alloc/health.h"
#include "agent/alloc/lifecycle.h"
#include "agent/uplink/reporter.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

#define SAVE_AGAIN SECOND

/* It may hold the ports, or the data, that this one is to have. */
static bool awaits_predecessor(const Allocation *allocation)
{
    const Allocation *previous = g_hash_table_lookup(
        allocation->agent->allocations, js_string(allocation->record, "PreviousAllocation"));
    return previous && !allocation_has_ended(previous);
}

static void wake_successors(const Allocation *allocation)
{
    GHashTableIter each;
    g_hash_table_iter_init(&each, allocation->agent->allocations);
    for (void *other; g_hash_table_iter_next(&each, NULL, &other);)
        if (!((Allocation *)other)->is_prepared && !((Allocation *)other)->is_ending)
            allocation_wake(other);
}

static void consider_ending(Allocation *allocation, int64_t now)
{
    const bool is_unwanted =
        allocation->is_discarded || allocation->is_unknown || !alloc_is_live(allocation->record);
    if (allocation->is_ending || !(is_unwanted || lifecycle_calls_for_end(allocation->tasks)))
        return;
    allocation->is_ending = true;
    if (lifecycle_count(allocation->tasks, "running"))
        allocation->kill_at = now + js_int(alloc_group(allocation->record), "ShutdownDelay");
    dir_worker_cancel(allocation);
    allocation_mark_changed(allocation);
}

static int64_t kill_tasks(Allocation *allocation, int64_t now)
{
    /* It ends only once it is known whether it has taken its predecessor's data. */
    if (allocation->dir_work)
        return INT64_MAX;
    if (now < allocation->kill_at && !allocation_is_hurried(allocation) &&
        lifecycle_count(allocation->tasks, "running"))
        return allocation->kill_at;
    lifecycle_kill_next(allocation->tasks);

    /* Where nothing ran there is nothing to clean up after. */
    for (guint i = 0; i < allocation->tasks->len && !allocation->is_prepared; i++)
        task_kill(allocation->tasks->pdata[i]);
    return INT64_MAX;
}

static int64_t advance_tasks(const Allocation *allocation, int64_t now)
{
    const int64_t cautious_until = allocation->agent->cautious_until;
    int64_t next = now < cautious_until ? cautious_until : INT64_MAX;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        const bool may_start = allocation->is_prepared && now >= cautious_until &&
                               identities_are_ready(allocation->identities, now) &&
                               (!allocation->is_ending || task_has_hook(task, "poststop")) &&
                               lifecycle_may_start(allocation->tasks, task);
        const int64_t due = task_advance(task, may_start, now);
        next = MIN(next, due);
    }
    return next;
}

static int64_t make_moves(Allocation *allocation, int64_t now)
{
    consider_ending(allocation, now);
    if (!allocation->is_prepared && !allocation->is_ending && !awaits_predecessor(allocation))
        dir_worker_prepare(allocation);

    const int64_t killing = allocation->is_ending ? kill_tasks(allocation, now) : INT64_MAX;
    const int64_t tasks = advance_tasks(allocation, now);
    const int64_t checks = services_advance(allocation->services, now);
    const int64_t health = health_advance(allocation, now);
    const int64_t dues[] = {killing, tasks, checks, health,
                            identities_advance(allocation->identities, now)};
    int64_t next = INT64_MAX;
    for (size_t i = 0; i < G_N_ELEMENTS(dues); i++)
        next = MIN(next, dues[i]);
    return next;
}

/* What is under way in a thread is soon overtaken, and is simply done again after a crash. */
static bool is_worth_saving(const Allocation *allocation)
{
    return allocation->saved != allocation->revision && !allocation->dir_work;
}

static void advance(uv_timer_t *timer)
{
    Allocation *allocation = timer->data;
    const int64_t now = clock_now();
    int64_t next = 0;
    for (int64_t before = -1; before != allocation->revision;) {
        before = allocation->revision;
        next = make_moves(allocation, now);
    }

    g_autoptr(GError) error = NULL;
    if (is_worth_saving(allocation) && !allocation_save(allocation, &error)) {
        log_error("cannot save an allocation", "alloc", allocation->id.text, "cause",
                  error->message);
        next = MIN(next, now + SAVE_AGAIN);
    }
    if (allocation->reported != allocation->revision)
        reporter_wake(allocation->agent->reporter);
    if (allocation_has_ended(allocation)) {
        wake_successors(allocation);
        if (allocation->is_discarded)
            dir_worker_remove(allocation);
    }

    uv_timer_stop(timer);
    uv_update_time(timer->loop);
    if (next != INT64_MAX)
        uv_timer_start(timer, advance, (uint64_t)(MAX(next - clock_now(), 0) / MILLISECOND + 1), 0);
}

void allocation_wake(Allocation *allocation)
{
    if (!allocation->is_closed)
        uv_timer_start(&allocation->timer, advance, 0, 0);
}

void allocation_mark_changed(Allocation *allocation)
{
    allocation->revision++;
    allocation_wake(allocation);
}
