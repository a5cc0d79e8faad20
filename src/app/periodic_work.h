/* Upkeep of the database that every worker does from time to time. */
#pragma once
#include "db/db.h"

typedef struct {
    const char *name;
    int64_t period; /* in nanoseconds, from the end of one run to the start of the next */

    /* `pause` starts as the period; a run that knows of more to do shortens it. */
    bool (*run)(const void *data, Db *db, int64_t *pause, GError **error);

    const char *topic; /* a change to it makes the chore due at once; may be NULL */
    bool is_unordered; /* it does not take the counter, so it need not queue with the writes */
} PeriodicWork;
