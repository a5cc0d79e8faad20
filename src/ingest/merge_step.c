#include "ingest/merge_step.h"

#include "db/step.h"

#include <inttypes.h>

/* A task or a task event makes a row, which costs about as much as this many bytes. */
enum { EVENT_WEIGHT = 400 };

typedef struct {
    size_t records, weight;
    uint64_t jobs[STEP_ROWS]; /* their offsets */
    size_t job_count;
} Load;

struct MergeStep {
    const Stage *stage;
    Load load;
    bool has_services;
    GString *records, *jobs; /* a JSON array and a JSON object, still open */
};

/* Tells whether the record brings a job that the load lacked. The first job weighs nothing, or else
 * each allocation of a large job would have a step to itself. */
static bool load_record(Load *load, const StagedAlloc *record)
{
    load->records++;
    load->weight += record->head.size + record->body.size + EVENT_WEIGHT * record->events;
    if (!record->job.size)
        return false;
    for (size_t i = load->job_count; i > 0; i--)
        if (load->jobs[i - 1] == record->job.offset)
            return false;
    load->weight += load->job_count ? record->job.size : 0;
    load->jobs[load->job_count++] = record->job.offset;
    return true;
}

static bool has_room(Load load, Run run)
{
    if (load.records + run.count > STEP_ROWS)
        return false;
    for (size_t i = 0; i < run.count; i++)
        load_record(&load, &run.records[i]);
    return load.weight + run.stored_bytes <= STEP_BYTES;
}

bool run_fits_a_step(Run run)
{
    return run.count == 1 || has_room((Load){0}, run);
}

MergeStep *merge_step_new(const Stage *stage)
{
    MergeStep *step = g_new(MergeStep, 1);
    *step = (MergeStep){stage, .records = g_string_new("["), .jobs = g_string_new("{")};
    return step;
}

void merge_step_free(MergeStep *step)
{
    g_string_free(step->records, TRUE);
    g_string_free(step->jobs, TRUE);
    g_free(step);
}

bool merge_step_is_empty(const MergeStep *step)
{
    return step->load.records == 0;
}

bool merge_step_has_room_for_run(const MergeStep *step, Run run)
{
    return merge_step_is_empty(step) || has_room(step->load, run);
}

bool merge_step_has_room_for_service(const MergeStep *step, Extent record)
{
    return merge_step_is_empty(step) ||
           (step->load.records < STEP_ROWS && step->load.weight + record.size <= STEP_BYTES);
}

static GString *next_item(GString *open)
{
    return open->len > 1 ? g_string_append_c(open, ',') : open;
}

static bool add_job(MergeStep *step, Extent job, GError **error)
{
    g_string_append_printf(next_item(step->jobs), "\"%" PRIu64 "\":", job.offset);
    return stage_read(step->stage, job, step->jobs, error);
}

bool merge_step_add_run(MergeStep *step, Run run, GError **error)
{
    step->has_services = false;
    step->load.weight += run.stored_bytes;
    for (const StagedAlloc *record = run.records; record < run.records + run.count; record++) {
        const Extent whole = {record->head.offset, record->head.size + record->body.size};
        GString *records = next_item(step->records);
        g_string_append(records, run.count == 1 ? "{\"is_alone\":true," : "{\"is_alone\":false,");
        if (!stage_read(step->stage, whole, records, error) ||
            (load_record(&step->load, record) && !add_job(step, record->job, error)))
            return false;
        g_string_append_c(records, '}');
    }
    return true;
}

bool merge_step_add_service(MergeStep *step, Extent record, GError **error)
{
    step->has_services = true;
    step->load.records++;
    step->load.weight += record.size;
    return stage_read(step->stage, record, next_item(step->records), error);
}

/* The first step that writes lifts the counter past the indexes of every staged record. So no index
 * that a client is given between two steps can turn up later as a record's own. */
static Rows *call(const MergeStep *step, Db *db, GError **error)
{
    const char *above = DB_INT(stage_highest_index(step->stage));
    if (step->has_services)
        return db_call(db, "api.ingest_services", DB_ARGS(step->records->str, above), error);
    return db_call(db, "api.ingest_allocs", DB_ARGS(step->records->str, step->jobs->str, above),
                   error);
}

Rows *merge_step_take(MergeStep *step, Db *db, GError **error)
{
    g_string_append_c(step->records, ']');
    g_string_append_c(step->jobs, '}');

    /* A call that gives no rows has spent its step on making way for a namespace. */
    Rows *outcomes = NULL;
    while ((outcomes = call(step, db, error)) && rows_count(outcomes) == 0)
        rows_free(outcomes);

    g_string_truncate(step->records, 1);
    g_string_truncate(step->jobs, 1);
    step->load = (Load){0};
    return outcomes;
}
