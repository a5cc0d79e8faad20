/* Takes Nomad's records into the database, all or nothing. They are staged in batches, which holds
 * up no other writer, and merged by one call at the end. sql/ingest/merge.sql has the merge rule.
 */
#pragma once
#include "base/json/tree.h"
#include "db/db.h"

typedef struct Ingest Ingest;

/* What became of the distinct allocations, or services. */
typedef struct {
    int64_t added, updated, unchanged;
    int64_t native; /* left alone, since allocd itself runs them */
} IngestCounts;

typedef struct {
    IngestCounts allocs, services;
    int64_t skipped_events; /* of other topics */
} IngestResult;

/* Opens a transaction on `db`, and has the connection to itself until it is committed or freed.
 * Freed before a commit, it changes nothing. */
G_GNUC_WARN_UNUSED_RESULT Ingest *ingest_begin(Db *db, GError **error);

void ingest_free(Ingest *ingest);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Ingest, ingest_free)

/* Takes an allocation, a stub, a service registration, an event or a line of the event stream, and
 * changes it. ERR_INVALID for anything else. */
G_GNUC_WARN_UNUSED_RESULT bool ingest_add(Ingest *ingest, Json *record, GError **error);

G_GNUC_WARN_UNUSED_RESULT bool ingest_commit(Ingest *ingest, IngestResult *result, GError **error);
