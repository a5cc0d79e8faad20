/* The periodic work that plans pending evaluations. Every worker runs it; see
 * sql/scheduler/plans.sql. */
#pragma once
#include "db/db.h"

bool scheduler_run(const void *options, Db *db, int64_t *pause, GError **error);
