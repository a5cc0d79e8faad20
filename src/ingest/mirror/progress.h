/* How far the copy of each of Nomad's tables has come. All indexes here are Nomad's.
 *
 * Nomad numbers its writes in one sequence, and most of them have a batch of events. While the
 * batches follow each other without a hole, storing them keeps every table whole. A write that no
 * event explains is a "break": it may have changed any table. A table gets past a break if its own
 * index shows that it has not changed, or else by a comparison with Nomad's list. */
#pragma once
#include "base/error.h"
#include "db/db.h"
#include "ingest/mirror/tables.h"

typedef struct {
    int64_t index;     /* the table's own, which replies carry; -1 before the first copy */
    int64_t through;   /* the copy is whole up to here, and on to the cursor if no break is later */
    int64_t floor;     /* an event below this is older than what a comparison has found */
    int64_t announced; /* the index of its last event */
    int64_t newest;    /* the highest ModifyIndex that is stored, which a get may put ahead */
    bool must_compare;
    bool is_large; /* comparing it takes long, and only Nomad's collector changes it in silence */
    bool is_unsaved;
    char **held; /* the namespaces in which it is whole; NULL for all */
} TableProgress;

typedef struct {
    int64_t cursor; /* the last batch that is stored */
    int64_t last_break;
    int64_t last_hard_break; /* one that is known to have changed records, or to hide events */
    bool is_next_break_hard;
    TableProgress tables[TABLE_COUNT];
} Progress;

G_GNUC_WARN_UNUSED_RESULT bool progress_load(Progress *progress, Db *db, GError **error);
void progress_clear(Progress *progress);

/* Writes the tables that have been raised, and the cursor if asked to. */
G_GNUC_WARN_UNUSED_RESULT
bool progress_save(Progress *progress, Db *db, bool with_cursor, GError **error);

/* A batch of events is stored. One that `is_break` did more than its events say. */
void progress_pass(Progress *progress, int64_t batch, bool is_break);

void progress_break(Progress *progress, int64_t at, bool is_hard);

/* The index up to which the copy of the table has every change. */
int64_t progress_through(const Progress *progress, TableId id);

/* Whether the table's index may follow its events although a break is open. The break can only have
 * been a collection, which Nomad acknowledges to nobody, so a comparison may find that later. */
bool progress_may_lag(const Progress *progress, TableId id);

/* Raises the table's index to that of its last event, if it may. */
void progress_raise_to_announced(Progress *progress, TableId id);
void progress_raise(Progress *progress, TableId id, int64_t index);
