#include "agent/run/groundwork.h"

#include "agent/run/alloc_dir.h"
#include "agent/run/migration.h"
#include "agent/run/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job.h"

/* The thread reads only those of the allocation's members that never change. */
typedef struct Groundwork {
    Allocation *allocation;
    Cancel *cancel;
    GError *error;

    /* For taking over a predecessor's data. */
    char *previous_id;
    char **roots;
    bool is_local;
    GError *loss; /* it starts without them */
} Groundwork;

static void free_groundwork(Groundwork *groundwork)
{
    cancel_free(groundwork->cancel);
    g_clear_error(&groundwork->error);
    g_clear_error(&groundwork->loss);
    g_free(groundwork->previous_id);
    g_strfreev(groundwork->roots);
    g_free(groundwork);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Groundwork, free_groundwork)

static void plan_migration(Groundwork *groundwork)
{
    const Allocation *allocation = groundwork->allocation;
    const Json *disk = js_member(alloc_group(allocation->record), "EphemeralDisk");
    const char *previous = js_string(allocation->record, "PreviousAllocation");
    groundwork->is_local = g_hash_table_contains(allocation->agent->allocations, previous);
    if (*previous &&
        (js_bool(disk, "Migrate") || (groundwork->is_local && js_bool(disk, "Sticky")))) {
        groundwork->previous_id = g_strdup(previous);
        groundwork->roots = alloc_dir_data_roots(alloc_group(allocation->record));
    }
}

static void begin(Allocation *allocation, Errand work, Errand done)
{
    if (allocation->groundwork)
        return;
    allocation->groundwork = g_new(Groundwork, 1);
    *allocation->groundwork = (Groundwork){allocation, cancel_new()};
    plan_migration(allocation->groundwork);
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
    const Allocation *allocation = groundwork->allocation;
    if (!alloc_dir_build(allocation->directory, &groundwork->error) || !groundwork->previous_id)
        return;

    g_autofree char *previous =
        g_build_filename(allocation->agent->home->allocs, groundwork->previous_id, NULL);
    const Migration migration = {allocation->agent,     groundwork->cancel,
                                 allocation->id.text,   groundwork->previous_id,
                                 allocation->directory, groundwork->roots};
    if (!(groundwork->is_local ? migration_move(previous, allocation->directory, groundwork->roots,
                                                &groundwork->loss)
                               : migration_fetch(&migration, &groundwork->loss)))
        fail_within(&groundwork->loss, "Starting without the previous allocation's data");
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
    for (guint i = 0; groundwork->loss && i < allocation->tasks->len; i++)
        task_state_add_text(((Task *)allocation->tasks->pdata[i])->state, "Migration Failed",
                            groundwork->loss->message);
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
