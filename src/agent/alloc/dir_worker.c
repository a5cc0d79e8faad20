#include "agent/alloc/dir_worker.h"

#include "agent/alloc/replacement.h"
#include "agent/dirs/alloc_dir.h"
#include "agent/dirs/dir_access.h"
#include "agent/task/task_state.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/job/job.h"

/* The thread reads only those of the allocation's members that never change. */
typedef struct {
    Allocation *allocation;
    const Cancel *cancel;
    GError *error;

    /* For a replacement. */
    bool replaces, migrates;
    char **roots; /* NULL unless it inherits data */
    bool has_inherited;
    const char *delay; /* its cause, on the way to the loop */
    GError *loss;      /* why it starts without the data */
} Preparation;

static void preparation_free(Preparation *preparation)
{
    g_clear_error(&preparation->error);
    g_clear_error(&preparation->loss);
    g_strfreev(preparation->roots);
    g_free(preparation);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Preparation, preparation_free)

static void tell_tasks(Allocation *allocation, const char *type, const char *text)
{
    for (guint i = 0; i < allocation->tasks->len; i++)
        task_state_add_text(((Task *)allocation->tasks->pdata[i])->state, type, text);
    alloc_context_mark_changed(&allocation->context);
}

static void tell_delay(void *data)
{
    const Preparation *preparation = data;
    g_autofree char *cause = g_utf8_make_valid(preparation->delay, -1);
    g_autofree char *text =
        g_strconcat("Cannot take over from the previous allocation yet: ", cause, NULL);
    tell_tasks(preparation->allocation, "Migration Delayed", text);
}

static void on_delay(void *data, const char *cause)
{
    Preparation *preparation = data;
    preparation->delay = cause;
    mailbox_call(preparation->allocation->context.agent->mailbox, tell_delay, preparation);
}

static void build(void *data)
{
    Preparation *preparation = data;
    const AllocContext *context = &preparation->allocation->context;
    const Replacement replacement = {context->agent,     preparation->cancel, context->id.text,
                                     context->directory, preparation->roots,  on_delay,
                                     preparation};
    if ((preparation->replaces && !replacement_await_start(&replacement)) ||
        !alloc_dir_build(context->directory, &preparation->error) || !preparation->roots)
        return;
    preparation->has_inherited =
        replacement_take_data(&replacement, preparation->migrates, &preparation->loss) &&
        !preparation->loss;
    if (preparation->loss)
        fail_within(&preparation->loss, "Starting without the previous allocation's data");
}

static void on_built(void *data)
{
    g_autoptr(Preparation) preparation = data;
    Allocation *allocation = preparation->allocation;
    g_clear_pointer(&allocation->dir_work, cancel_free);
    if (allocation->context.is_closed || (allocation->is_ending && !preparation->has_inherited))
        return;

    allocation->is_prepared = !preparation->error;
    allocation->is_ending |= preparation->error != NULL;
    allocation->watched_since = clock_now();
    for (guint i = 0; preparation->error && i < allocation->tasks->len; i++) {
        Task *task = allocation->tasks->pdata[i];
        task_state_add_text(task->state, "Setup Failure", preparation->error->message);
        js_set_bool(task->state, "Failed", true);
        task->intent = INTENT_KILL;
    }
    if (preparation->loss)
        tell_tasks(allocation, "Migration Failed", preparation->loss->message);
    alloc_context_mark_changed(&allocation->context);
}

void dir_worker_prepare(Allocation *allocation)
{
    if (allocation->dir_work)
        return;
    const Json *record = allocation->context.record;
    const Json *disk = js_member(alloc_group(record), "EphemeralDisk");
    allocation->dir_work = cancel_new();
    Preparation *preparation = g_new(Preparation, 1);
    *preparation = (Preparation){allocation, allocation->dir_work,
                                 .replaces = *js_string(record, "PreviousAllocation"),
                                 .migrates = js_bool(disk, "Migrate")};
    if (preparation->replaces && (preparation->migrates || js_bool(disk, "Sticky")))
        preparation->roots = alloc_dir_data_roots(alloc_group(record));
    alloc_context_spawn(&allocation->context, build, on_built, preparation);
}

static void remove_files(const char *id, const char *directory, const char *state)
{
    g_autoptr(GError) error = NULL;
    if (!alloc_dir_remove(directory, state, &error))
        log_warn("an allocation's files stay", "alloc", id, "cause", error->message);
}

static void remove_allocation(void *data)
{
    const AllocContext *context = &((Allocation *)data)->context;
    remove_files(context->id.text, context->directory, context->state_directory);
}

static void on_removed(void *data)
{
    Allocation *allocation = data;
    g_clear_pointer(&allocation->dir_work, cancel_free);
    allocation->is_removed = true;
}

void dir_worker_remove(Allocation *allocation)
{
    if (allocation->dir_work || allocation->is_removed)
        return;
    allocation->dir_work = cancel_new();
    alloc_context_enqueue(&allocation->context, remove_allocation, on_removed, allocation);
}

typedef struct {
    const AllocContext *context;
    Json *group;
} Restriction;

static void restrict_access(void *data)
{
    g_autofree Restriction *restriction = data;
    g_autoptr(Json) group = restriction->group;
    g_autoptr(GError) error = NULL;
    if (!dir_access_restrict(restriction->context->directory, group, &error))
        log_error("cannot close an allocation's directory", "alloc", restriction->context->id.text,
                  "cause", error->message);
}

void dir_worker_secure(Allocation *allocation)
{
    AllocContext *context = &allocation->context;
    if (!allocation->is_prepared)
        return;
    Restriction *restriction = g_new(Restriction, 1);
    *restriction = (Restriction){context, js_copy(alloc_group(context->record))};
    alloc_context_enqueue(context, restrict_access, NULL, restriction);
}

typedef struct {
    const DataDir *data_dir;
    char **ids;
    Callback done;
    void *data;
} Leftovers;

/* An allocation's own directory may hold data, so if that is still in place, all is kept. */
static void remove_leftovers(void *data)
{
    const Leftovers *leftovers = data;
    for (char **id = leftovers->ids; *id; id++) {
        g_autofree char *directory = g_build_filename(leftovers->data_dir->allocs, *id, NULL);
        g_autofree char *state = g_build_filename(leftovers->data_dir->state, *id, NULL);
        if (access(directory, F_OK) == 0)
            log_warn("keeping files that the agent has no state for", "alloc", *id, "path",
                     directory);
        else
            remove_files(*id, directory, state);
    }
}

static void on_leftovers_removed(void *data)
{
    g_autofree Leftovers *leftovers = data;
    g_strfreev(leftovers->ids);
    leftovers->done(leftovers->data);
}

void dir_worker_remove_leftovers(const Agent *agent, char **ids, Callback done, void *data)
{
    Leftovers *leftovers = g_new(Leftovers, 1);
    *leftovers = (Leftovers){agent->data_dir, ids, done, data};
    mailbox_spawn(agent->mailbox, remove_leftovers, on_leftovers_removed, leftovers);
}
