#include "agent/alloc/checkpoint.h"

#include "base/clock.h"
#include "base/log.h"

#define SAVE_AGAIN SECOND

typedef struct {
    Allocation *allocation;
    int64_t revision;
    Reporter *reporter;
    Json *report; /* NULL if the reporter has this revision */

    /* The thread's. */
    Json *record;   /* NULL if the one on disk is current */
    Json *progress; /* NULL if nothing is to be saved */
    GError *error;
} Checkpoint;

static void write_files(void *data)
{
    Checkpoint *checkpoint = data;
    const AllocContext *context = &checkpoint->allocation->context;
    if (!alloc_state_write(context->state_directory, checkpoint->record, checkpoint->progress,
                           &checkpoint->error))
        log_error("cannot save an allocation", "alloc", context->id.text, "cause",
                  checkpoint->error->message);
}

static void note_save(Checkpoint *checkpoint)
{
    Allocation *allocation = checkpoint->allocation;
    AllocContext *context = &allocation->context;
    g_clear_error(&context->save_error);
    context->save_error = g_steal_pointer(&checkpoint->error);
    context->save_tried = checkpoint->revision;
    if (!context->save_error) {
        context->saved = checkpoint->revision;
        return;
    }
    allocation->save_again_at = clock_now() + SAVE_AGAIN;
    allocation->is_record_saved &= !checkpoint->record;
}

static void on_written(void *data)
{
    g_autofree Checkpoint *checkpoint = data;
    Allocation *allocation = checkpoint->allocation;
    allocation->has_checkpoint_queued = false;
    if (checkpoint->progress)
        note_save(checkpoint);
    if (checkpoint->report && !allocation->context.is_closed)
        reporter_submit(checkpoint->reporter, &allocation->context.id, checkpoint->report,
                        checkpoint->revision);
    json_object_put(checkpoint->report);
    json_object_put(checkpoint->record);
    json_object_put(checkpoint->progress);
}

/* Without a reporter it only saves. */
static void begin(Allocation *allocation, bool saves, Reporter *reporter)
{
    AllocContext *context = &allocation->context;
    Checkpoint *checkpoint = g_new(Checkpoint, 1);
    *checkpoint = (Checkpoint){allocation, context->revision, reporter};
    if (saves) {
        checkpoint->record = allocation->is_record_saved ? NULL : js_copy(context->record);
        checkpoint->progress = allocation_progress(allocation);
        allocation->is_record_saved = true;
    }
    if (reporter && allocation->submitted != context->revision) {
        checkpoint->report = allocation_report(allocation);
        allocation->submitted = context->revision;
    }
    allocation->has_checkpoint_queued = true;
    alloc_context_enqueue(context, saves ? write_files : NULL, on_written, checkpoint);
}

/* Nothing is saved while the directory is being made, which is simply done again after a crash. Nor
 * once its removal has begun, since a save would bring the allocation back. */
static bool needs_saving(const Allocation *allocation)
{
    return allocation->context.saved != allocation->context.revision && !allocation->dir_work &&
           !allocation->is_removed;
}

int64_t checkpoint_advance(Allocation *allocation, Reporter *reporter, int64_t now)
{
    const AllocContext *context = &allocation->context;
    if (allocation->has_checkpoint_queued)
        return INT64_MAX;
    const bool is_unsaved = needs_saving(allocation);
    const bool saves = is_unsaved && (context->save_tried != context->revision ||
                                      now >= allocation->save_again_at);
    if (saves || allocation->submitted != context->revision)
        begin(allocation, saves, reporter);
    return is_unsaved && !saves ? allocation->save_again_at : INT64_MAX;
}

void checkpoint_save_last(Allocation *allocation)
{
    if (needs_saving(allocation))
        begin(allocation, true, NULL);
}

void checkpoint_repeat_report(Allocation *allocation)
{
    allocation->submitted = allocation->reported = -1;
    alloc_context_wake(&allocation->context);
}
