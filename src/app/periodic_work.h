/* Upkeep of the database that every worker does from time to time. */
#pragma once
#include "app/lane.h"
#include "base/topic.h"
#include "db/db.h"

typedef struct {
    const char *name;
    int64_t period; /* in nanoseconds, from the end of one run to the start of the next */

    /* `pause` starts as the period; a run that knows of more to do shortens it. */
    bool (*run)(const void *data, Db *db, int64_t *pause, GError **error);

    Topic topic; /* a change to it makes the work due at once; may be TOPIC_NONE */
    const char *topic_key;
    Lane lane;
} PeriodicWork;
