#include "agent/alloc/dir_worker.h"

#include "agent/alloc/alloc_dir.h"
#include "agent/alloc/replacement.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

/* The thread reads only those of the allocation's members that never change. */
typedef struct DirWork {
    Allocation *allocation;
    Cancel *cancel;
    GError *error;

    /* For a replacement. */
    bool replaces, migrates;
    char **roots; /* NULL unless it inherits data */
    bool has_inherited;
    const char *delay; /* its cause, on the way to the loop */
    GError *loss;      /* it starts without the data */
} DirWork;

static void free_dir_work(DirWork *dir_work)
{
    cancel_free(dir_work->cancel);
    g_clear_error(&dir_work->error);
    g_clear_error(&dir_work->loss);
    g_strfreev(dir_work->roots);
    g_free(dir_work);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DirWork, free_dir_work)

static void choose_inheritance(DirWork *dir_work)
{
    const Allocation *allocation = dir_work->allocation;
    const Json *disk = js_member(alloc_group(allocation->record), "EphemeralDisk");
    dir_work->replaces = *js_string(allocation->record, "PreviousAllocation");
    dir_work->migrates = js_bool(disk, "Migrate");
    if (dir_work->replaces && (dir_work->migrates || js_bool(disk, "Sticky")))
        dir_work->roots = alloc_dir_data_roots(alloc_group(allocation->record));
}

static void begin(Allocation *allocation, Callback work, Callback done)
{
    if (allocation->dir_work)
        return;
    allocation->dir_work = g_new(DirWork, 1);
    *allocation->dir_work = (DirWork){allocation, cancel_new()};
    choose_inheritance(allocation->dir_work);
    allocation_hold(allocation);
    mailbox_spawn(allocation->agent->mailbox, work, done, allocation->dir_work);
}

/* NULL if it was closed meanwhile. */
static Allocation *finish(const DirWork *dir_work)
{
    Allocation *allocation = dir_work->allocation;
    allocation->dir_work = NULL;
    return allocation_release(allocation) ? allocation : NULL;
}

static void tell_tasks(Allocation *allocation, const char *type, const char *text)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        task_state_add_text(((Task *)allocation->tasks->pdata[i])->state, type, text);
    allocation_mark_changed(allocation);
}

static void tell_delay(void *data)
{
    const DirWork *dir_work = data;
    g_autofree char *cause = g_utf8_make_valid(dir_work->delay, -1);
    g_autofree char *text =
        g_strconcat("Cannot take over from the previous allocation yet: ", cause, NULL);
    tell_tasks(dir_work->allocation, "Migration Delayed", text);
}

static void on_delay(void *data, const char *cause)
{
    DirWork *dir_work = data;
    dir_work->delay = cause;
    mailbox_call(dir_work->allocation->agent->mailbox, tell_delay, dir_work);
}

static void build(void *data)
{
    DirWork *dir_work = data;
    const Allocation *allocation = dir_work->allocation;
    const Replacement replacement = {allocation->agent,
                                     dir_work->cancel,
                                     allocation->id.text,
                                     allocation->directory,
                                     dir_work->roots,
                                     on_delay,
                                     dir_work};
    if ((dir_work->replaces && !replacement_await_start(&replacement)) ||
        !alloc_dir_build(allocation->directory, &dir_work->error) || !dir_work->roots)
        return;
    dir_work->has_inherited =
        replacement_take_data(&replacement, dir_work->migrates, &dir_work->loss) && !dir_work->loss;
    if (dir_work->loss)
        fail_within(&dir_work->loss, "Starting without the previous allocation's data");
}

static void on_built(void *data)
{
    g_autoptr(DirWork) dir_work = data;
    Allocation *allocation = finish(dir_work);
    if (!allocation || (allocation->is_ending && !dir_work->has_inherited))
        return;

    allocation->is_prepared = !dir_work->error;
    allocation->is_ending |= dir_work->error != NULL;
    allocation->watched_since = clock_now();
    for (guint i = 0; dir_work->error && i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        task_state_add_text(task->state, "Setup Failure", dir_work->error->message);
        js_set_bool(task->state, "Failed", true);
        task->intent = INTENT_KILL;
    }
    if (dir_work->loss)
        tell_tasks(allocation, "Migration Failed", dir_work->loss->message);
    allocation_mark_changed(allocation);
}

void dir_worker_prepare(Allocation *allocation)
{
    /* A later agent must know of a directory that data is moving into. */
    if (!allocation->is_record_saved && *js_string(allocation->record, "PreviousAllocation")) {
        G_GNUC_UNUSED const bool is_saved = allocation_save(allocation, NULL);
    }
    begin(allocation, build, on_built);
}

static void clear(void *data)
{
    DirWork *dir_work = data;
    const Allocation *allocation = dir_work->allocation;
    if (!alloc_dir_remove(allocation->directory, allocation->state_directory, &dir_work->error))
        log_warn("an allocation's files stay", "alloc", allocation->id.text, "cause",
                 dir_work->error->message);
}

static void on_cleared(void *data)
{
    g_autoptr(DirWork) dir_work = data;
    Allocation *allocation = finish(dir_work);
    if (allocation)
        allocation_close(allocation);
}

void dir_worker_remove(Allocation *allocation)
{
    begin(allocation, clear, on_cleared);
}

void dir_worker_cancel(const Allocation *allocation)
{
    if (allocation->dir_work)
        cancel_raise(allocation->dir_work->cancel);
}
