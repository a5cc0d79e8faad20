/* Upkeep of the database that every worker does from time to time. */
#pragma once
#include "db/db.h"

typedef struct {
    const char *name;
    int64_t period; /* in nanoseconds, from the end of one run to the start of the next */
    bool (*run)(const void *data, Db *db, GError **error);
} Chore;
