/* The schema that this binary carries: installing it, and checking that a database has it.
 *
 * sql/migrations/ holds the tables, in numbered steps. The rest of sql/ holds the current text of
 * every function, trigger and view, and is loaded whole whenever that text or the tables change. */
#pragma once
#include "db/db.h"

typedef struct {
    int from, to;          /* versions; 0 is an empty database */
    bool functions_loaded; /* false if nothing had to be done */
} SchemaChange;

/* Brings the database up to date, in one transaction. Safe to repeat, and to run twice at once. */
G_GNUC_WARN_UNUSED_RESULT bool schema_migrate(Db *db, SchemaChange *change, GError **error);

/* A DbCheck: ERR_CONFLICT, saying what to run, unless the database has exactly this schema. */
G_GNUC_WARN_UNUSED_RESULT bool schema_check(const void *unused, Db *db, GError **error);
