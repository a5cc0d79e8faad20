/* Takes Nomad's records into the database. They are checked and staged first, without the database,
 * and then merged in steps. */
#pragma once
#include "base/json/tree.h"
#include "ingest/merge.h"

typedef struct Ingest Ingest;

typedef struct {
    MergeCounts allocs, services;
    int64_t skipped_events; /* of other topics */
} IngestResult;

Ingest *ingest_new(void);
void ingest_free(Ingest *ingest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ingest, ingest_free)

/* Takes an allocation, a stub, a service registration, an event or a line of the event stream, and
 * changes it. ERR_INVALID for anything else. */
G_GNUC_WARN_UNUSED_RESULT bool ingest_add(Ingest *ingest, Json *record, GError **error);

/* As ingest_add, for an object's text that has passed js_check. It does not parse a job again that
 * an earlier record had. */
G_GNUC_WARN_UNUSED_RESULT bool ingest_add_text(Ingest *ingest, const char *text, GError **error);

/* Stores all that was added, as merge_stage does. Then the ingest can only be freed. */
G_GNUC_WARN_UNUSED_RESULT bool ingest_merge(Ingest *ingest, Db *db, MergeWatcher watcher,
                                            IngestResult *result, GError **error);
