#include "agent/run/groundwork.h"

#include "agent/run/alloc_dir.h"
#include "agent/run/task_state.h"
#include "base/clock.h"
#include "base/log.h"

/* The thread reads only those of the allocation's members that never change. */
typedef struct Groundwork {
    Allocation *allocation;
    Cancel *cancel;
    GError *error;
} Groundwork;

static void free_groundwork(Groundwork *groundwork)
{
    cancel_free(groundwork->cancel);
    g_clear_error(&groundwork->error);
    g_free(groundwork);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groundwork, free_groundwork)

static void begin(Allocation *allocation, Errand work, Errand done)
{
    if (allocation->groundwork)
        return;
    allocation->groundwork = g_new(Groundwork, 1);
    *allocation->groundwork = (Groundwork){allocation, cancel_new()};
    allocation_hold(allocation);
    mailbox_spawn(allocation->agent->mailbox, work, done, allocation->groundwork);
}

/* NULL if it was closed meanwhile. */
static Allocation *finish(const Groundwork *groundwork)
{
    Allocation *allocation = groundwork->allocation;
    allocation->groundwork = NULL;
    return allocation_release(allocation) ? allocation : NULL;
}

static void build(void *data)
{
    Groundwork *groundwork = data;
    G_GNUC_UNUSED const bool built =
        alloc_dir_build(groundwork->allocation->directory, &groundwork->error);
}

static void on_built(void *data)
{
    g_autoptr(Groundwork) groundwork = data;
    Allocation *allocation = finish(groundwork);
    if (!allocation || allocation->is_ending)
        return;

    allocation->is_prepared = !groundwork->error;
    allocation->is_ending = groundwork->error != NULL;
    allocation->watched_since = clock_now();
    for (guint i = 0; groundwork->error && i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        task_state_add_text(task->state, "Setup Failure", groundwork->error->message);
        js_set_bool(task->state, "Failed", true);
        task->intent = INTENT_KILL;
    }
    allocation_touch(allocation);
}

void groundwork_prepare(Allocation *allocation)
{
    begin(allocation, build, on_built);
}

static void clear(void *data)
{
    Groundwork *groundwork = data;
    const Allocation *allocation = groundwork->allocation;
    if (!alloc_dir_remove(allocation->directory, allocation->state_directory, &groundwork->error))
        log_warn("an allocation's files stay", "alloc", allocation->id.text, "cause",
                 groundwork->error->message);
}

static void on_cleared(void *data)
{
    g_autoptr(Groundwork) groundwork = data;
    Allocation *allocation = finish(groundwork);
    if (allocation)
        allocation_close(allocation);
}

void groundwork_remove(Allocation *allocation)
{
    begin(allocation, clear, on_cleared);
}

void groundwork_cancel(const Allocation *allocation)
{
    if (allocation->groundwork)
        cancel_raise(allocation->groundwork->cancel);
}
