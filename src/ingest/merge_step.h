/* The records of one call of api.ingest_allocs or api.ingest_services, and how many of them fit. */
#pragma once
#include "db/db.h"
#include "ingest/stage.h"

/* Records of one allocation, oldest first, which are merged together. */
typedef struct {
    const StagedAlloc *records;
    size_t count;
    size_t stored_bytes; /* of the row that they change */
} Run;

/* Whether an empty step has room for the run. A run of one record always fits. */
bool run_fits_a_step(Run run);

typedef struct MergeStep MergeStep;

MergeStep *merge_step_new(const Stage *stage);
void merge_step_free(MergeStep *step);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(MergeStep, merge_step_free)

bool merge_step_is_empty(const MergeStep *step);

/* A step holds either allocations or services. An empty one has room for anything. */
bool merge_step_has_room_for_run(const MergeStep *step, Run run);
bool merge_step_has_room_for_service(const MergeStep *step, Extent record);

G_GNUC_WARN_UNUSED_RESULT bool merge_step_add_run(MergeStep *step, Run run, GError **error);
G_GNUC_WARN_UNUSED_RESULT
bool merge_step_add_service(MergeStep *step, Extent record, GError **error);

/* Stores what it holds, and empties it. Each row has an `outcome` and a `total`. */
G_GNUC_WARN_UNUSED_RESULT Rows *merge_step_take(MergeStep *step, Db *db, GError **error);
