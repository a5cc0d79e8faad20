/* Drives the steps that stop, purge and collect: see sql/jobs/stops.sql and sql/scheduler/gc.sql.
 */
#pragma once
#include "db/db.h"

/* These two are periodic work. `options` is an ApiOptions. */
bool collection_advance_stops(const void *options, Db *db, int64_t *pause, GError **error);
bool collection_run(const void *options, Db *db, int64_t *pause, GError **error);

/* Collects all that has finished, whatever its age. It returns when that is done, or after a few
 * seconds; the periodic work then does the rest. */
G_GNUC_WARN_UNUSED_RESULT
bool collection_force(Db *db, GError **error);
