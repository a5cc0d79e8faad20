/* The periodic work that answers evaluations. Every worker runs it, in a lane of one thread; see
 * sql/scheduler/queue.sql. */
#pragma once
#include "db/db.h"

/* What a worker's scheduler keeps from one run to the next. */
typedef struct Scheduler Scheduler;

Scheduler *scheduler_new(void);
void scheduler_free(Scheduler *scheduler);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Scheduler, scheduler_free)

/* `options` is the worker's ApiOptions. */
bool scheduler_run(const void *options, Db *db, int64_t *pause, GError **error);
