/* Stores staged records, in steps (db/step.h). sql/ingest/merge.sql has the merge rule. */
#pragma once
#include "db/db.h"
#include "ingest/stage.h"

/* What became of the distinct allocations, or services. */
typedef struct {
    int64_t added, updated, unchanged;
    int64_t native; /* left alone, since allocd itself runs them */
} MergeCounts;

/* Hears how far the merge has come, from 0 to 100. */
typedef struct {
    void (*hear)(int percent, void *data); /* may be NULL */
    void *data;
} MergeWatcher;

/* Uses up the stage. After a failure the earlier steps stay, and merging the same records again
 * gives what one merge would have given. */
G_GNUC_WARN_UNUSED_RESULT bool merge_stage(Db *db, Stage *stage, MergeWatcher watcher,
                                           MergeCounts *allocs, MergeCounts *services,
                                           GError **error);
