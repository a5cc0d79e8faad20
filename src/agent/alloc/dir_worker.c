#include "agent/alloc/dir_worker.h"

#include "agent/alloc/alloc_dir.h"
#include "agent/alloc/replacement.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

/* The thread reads only those of the allocation's members that never change. */
typedef struct Groundwork {
    Allocation *allocation;
    Cancel *cancel;
    GError *error;

    /* For a replacement. */
    bool replaces, migrates;
    char **roots; /* NULL unless it inherits data */
    bool has_inherited;
    const char *delay; /* its cause, on the way to the loop */
    GError *loss;      /* it starts without the data */
} Groundwork;

static void free_groundwork(Groundwork *groundwork)
{
    cancel_free(groundwork->cancel);
    g_clear_error(&groundwork->error);
    g_clear_error(&groundwork->loss);
    g_strfreev(groundwork->roots);
    g_free(groundwork);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groundwork, free_groundwork)

static void plan_succession(Groundwork *groundwork)
{
    const Allocation *allocation = groundwork->allocation;
    const Json *disk = js_member(alloc_group(allocation->record), "EphemeralDisk");
    groundwork->replaces = *js_string(allocation->record, "PreviousAllocation");
    groundwork->migrates = js_bool(disk, "Migrate");
    if (groundwork->replaces && (groundwork->migrates || js_bool(disk, "Sticky")))
        groundwork->roots = alloc_dir_data_roots(alloc_group(allocation->record));
}

static void begin(Allocation *allocation, Errand work, Errand done)
{
    if (allocation->groundwork)
        return;
    allocation->groundwork = g_new(Groundwork, 1);
    *allocation->groundwork = (Groundwork){allocation, cancel_new()};
    plan_succession(allocation->groundwork);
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

static void tell_tasks(Allocation *allocation, const char *type, const char *text)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        task_state_add_text(((Task *)allocation->tasks->pdata[i])->state, type, text);
    allocation_touch(allocation);
}

static void tell_delay(void *data)
{
    const Groundwork *groundwork = data;
    g_autofree char *cause = g_utf8_make_valid(groundwork->delay, -1);
    g_autofree char *text =
        g_strconcat("Cannot take over from the previous allocation yet: ", cause, NULL);
    tell_tasks(groundwork->allocation, "Migration Delayed", text);
}

static void on_delay(void *data, const char *cause)
{
    Groundwork *groundwork = data;
    groundwork->delay = cause;
    mailbox_call(groundwork->allocation->agent->mailbox, tell_delay, groundwork);
}

static void build(void *data)
{
    Groundwork *groundwork = data;
    const Allocation *allocation = groundwork->allocation;
    const Succession succession = {
        allocation->agent, groundwork->cancel, allocation->id.text, allocation->directory,
        groundwork->roots, on_delay,           groundwork};
    if ((groundwork->replaces && !succession_await_leave(&succession)) ||
        !alloc_dir_build(allocation->directory, &groundwork->error) || !groundwork->roots)
        return;
    groundwork->has_inherited =
        succession_take_data(&succession, groundwork->migrates, &groundwork->loss) &&
        !groundwork->loss;
    if (groundwork->loss)
        fail_within(&groundwork->loss, "Starting without the previous allocation's data");
}

static void on_built(void *data)
{
    g_autoptr(Groundwork) groundwork = data;
    Allocation *allocation = finish(groundwork);
    if (!allocation || (allocation->is_ending && !groundwork->has_inherited))
        return;

    allocation->is_prepared = !groundwork->error;
    allocation->is_ending |= groundwork->error != NULL;
    allocation->watched_since = clock_now();
    for (guint i = 0; groundwork->error && i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        task_state_add_text(task->state, "Setup Failure", groundwork->error->message);
        js_set_bool(task->state, "Failed", true);
        task->intent = INTENT_KILL;
    }
    if (groundwork->loss)
        tell_tasks(allocation, "Migration Failed", groundwork->loss->message);
    allocation_touch(allocation);
}

void groundwork_prepare(Allocation *allocation)
{
    /* A later agent must know of a directory that data is moving into. */
    if (!allocation->is_record_saved && *js_string(allocation->record, "PreviousAllocation")) {
        G_GNUC_UNUSED const bool is_saved = allocation_save(allocation, NULL);
    }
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
