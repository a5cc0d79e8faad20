/* The records of one allocation are merged in one step, so that it is stored whole or not at all.
 * If they are too many for a step, they are cut into runs, which are merged oldest first. The cuts
 * depend on the records alone, so a merge that is repeated makes the same ones. */
#include "ingest/merge.h"

#include "db/step.h"
#include "ingest/merge_step.h"

typedef struct {
    Db *db;
    const Stage *stage;
    MergeWatcher watcher;
    int64_t passed; /* records */
    MergeCounts *counts;

    GArray *run;          /* StagedAllocs of the allocation at hand */
    bool is_cut;          /* earlier runs of it are stored */
    MergeCounts of_runs;  /* what became of those */
    GArray *waiting;      /* StagedAllocs of whole allocations, not yet compared with the stored */
    GArray *waiting_runs; /* how many of them each allocation has */
    MergeStep *step;      /* being filled */
} Merge;

static Run run_at(const GArray *records, size_t first, size_t count)
{
    return (Run){&g_array_index(records, StagedAlloc, first), count};
}

static bool take_step(const Merge *merge, MergeStep *step, MergeCounts *counts, GError **error)
{
    if (merge_step_is_empty(step))
        return true;
    g_autoptr(Rows) outcomes = merge_step_take(step, merge->db, error);
    for (int row = 0; outcomes && row < rows_count(outcomes); row++) {
        const char *outcome = rows_text(outcomes, row, "outcome");
        int64_t *count = g_str_equal(outcome, "added")     ? &counts->added
                         : g_str_equal(outcome, "updated") ? &counts->updated
                         : g_str_equal(outcome, "native")  ? &counts->native
                                                           : &counts->unchanged;
        *count += rows_int(outcomes, row, "total");
    }
    return outcomes != NULL;
}

static Rows *compare_waiting(const Merge *merge, GError **error)
{
    g_autoptr(GString) heads = g_string_new("[");
    for (guint i = 0; i < merge->waiting->len; i++) {
        g_string_append(heads, i ? ",{" : "{");
        if (!stage_read(merge->stage, g_array_index(merge->waiting, StagedAlloc, i).head, heads,
                        error))
            return NULL;
        g_string_append_c(heads, '}');
    }
    g_string_append_c(heads, ']');
    return db_call(merge->db, "api.ingest_compare", DB_ARGS(heads->str), error);
}

/* Leaves out a run that the comparison, from `first_row` on, shows to change nothing. */
static bool merge_run(Merge *merge, Run run, const Rows *compared, int first_row, GError **error)
{
    if (rows_bool(compared, first_row, "is_native")) {
        merge->counts->native++;
        return true;
    }
    bool may_be_news = false;
    for (int row = first_row; row < first_row + (int)run.count; row++) {
        may_be_news |= rows_bool(compared, row, "may_be_news");
        run.stored_bytes = MAX(run.stored_bytes, (size_t)rows_int(compared, row, "stored_bytes"));
    }
    if (!may_be_news) {
        merge->counts->unchanged++;
        return true;
    }
    return (merge_step_has_room_for_run(merge->step, run) ||
            take_step(merge, merge->step, merge->counts, error)) &&
           merge_step_add_run(merge->step, run, error);
}

static bool merge_waiting(Merge *merge, GError **error)
{
    if (merge->waiting->len == 0)
        return true;
    g_autoptr(Rows) compared = compare_waiting(merge, error);
    if (!compared)
        return false;
    for (guint i = 0, first = 0; i < merge->waiting_runs->len; i++) {
        const guint count = g_array_index(merge->waiting_runs, guint, i);
        if (!merge_run(merge, run_at(merge->waiting, first, count), compared, (int)first, error))
            return false;
        first += count;
    }
    g_array_set_size(merge->waiting, 0);
    g_array_set_size(merge->waiting_runs, 0);
    return true;
}

/* Stores the first `count` records of the allocation at hand, in a step of their own. */
static bool cut_run(Merge *merge, guint count, GError **error)
{
    g_autoptr(MergeStep) step = merge_step_new(merge->stage);
    if (!merge_step_add_run(step, run_at(merge->run, 0, count), error) ||
        !take_step(merge, step, &merge->of_runs, error))
        return false;
    g_array_remove_range(merge->run, 0, count);
    merge->is_cut = true;
    return true;
}

static bool end_cut_alloc(Merge *merge, GError **error)
{
    if (!cut_run(merge, merge->run->len, error))
        return false;
    MergeCounts *counts = merge->counts;
    int64_t *count = merge->of_runs.added     ? &counts->added
                     : merge->of_runs.updated ? &counts->updated
                     : merge->of_runs.native  ? &counts->native
                                              : &counts->unchanged;
    ++*count;
    merge->of_runs = (MergeCounts){0};
    merge->is_cut = false;
    return true;
}

static bool end_alloc(Merge *merge, GError **error)
{
    if (merge->is_cut)
        return end_cut_alloc(merge, error);
    if (merge->run->len == 0)
        return true;
    g_array_append_vals(merge->waiting, merge->run->data, merge->run->len);
    g_array_append_val(merge->waiting_runs, merge->run->len);
    g_array_set_size(merge->run, 0);
    return merge->waiting->len < STEP_ROWS || merge_waiting(merge, error);
}

static void pass_record(Merge *merge)
{
    if (merge->watcher.hear)
        merge->watcher.hear((int)(100 * merge->passed / stage_count(merge->stage)),
                            merge->watcher.data);
    merge->passed++;
}

static bool take_alloc(const StagedAlloc *record, bool is_first, void *data, GError **error)
{
    Merge *merge = data;
    pass_record(merge);
    if (is_first && !end_alloc(merge, error))
        return false;
    g_array_append_vals(merge->run, record, 1);
    return run_fits_a_step(run_at(merge->run, 0, merge->run->len)) ||
           cut_run(merge, merge->run->len - 1, error);
}

static bool take_service(Extent record, void *data, GError **error)
{
    Merge *merge = data;
    pass_record(merge);
    return (merge_step_has_room_for_service(merge->step, record) ||
            take_step(merge, merge->step, merge->counts, error)) &&
           merge_step_add_service(merge->step, record, error);
}

/* Allocations go first, since storing one that has finished deletes its services. */
bool merge_stage(Db *db, Stage *stage, MergeWatcher watcher, MergeCounts *allocs,
                 MergeCounts *services, GError **error)
{
    g_autoptr(GArray) run = g_array_new(FALSE, FALSE, sizeof(StagedAlloc));
    g_autoptr(GArray) waiting = g_array_new(FALSE, FALSE, sizeof(StagedAlloc));
    g_autoptr(GArray) waiting_runs = g_array_new(FALSE, FALSE, sizeof(guint));
    g_autoptr(MergeStep) step = merge_step_new(stage);
    Merge merge = {.db = db,
                   .stage = stage,
                   .watcher = watcher,
                   .counts = allocs,
                   .run = run,
                   .waiting = waiting,
                   .waiting_runs = waiting_runs,
                   .step = step};
    if (!stage_drain_allocs(stage, take_alloc, &merge, error) || !end_alloc(&merge, error) ||
        !merge_waiting(&merge, error) || !take_step(&merge, step, allocs, error))
        return false;

    merge.counts = services;
    return stage_drain_services(stage, take_service, &merge, error) &&
           take_step(&merge, step, services, error);
}
