/* What a worker serves. The worker knows no route, and the application knows no waiting. */
#pragma once
#include "app/mirror_status.h"
#include "app/periodic_work.h"
#include "app/work_item.h"

typedef struct {
    const void *data;

    /* Classifies a request, which has no body yet. On the loop, so it must not block. */
    bool (*policy)(const void *data, const Request *request, RequestPolicy *policy, GError **error);

    /* Runs the handlers, on a pool thread with that thread's connection. There are several items
     * only if their policies have one route and `is_batched`. A read may be run many times. */
    void (*run)(const void *data, WorkItem *const *items, size_t count, Db *db);

    DbCheck check; /* of each new connection, once its schema is known to be right */

    MirrorStatus (*mirror_status)(const void *data); /* on the loop */

    const PeriodicWork *periodic_work; /* ends with a zeroed entry */

    /* On the loop: the worker has followed the database up to this index of the counter. A request
     * whose policy `is_caught_up` runs only after every write before it was told. May be NULL. */
    void (*hear)(const void *data, int64_t index, bool anything_changed);

    /* On the loop: a finished reply that hands a request whose policy `may_forward` on to Nomad.
     * NULL if it must stay here, or if a handler should look at it first. */
    Reply *(*forward)(const void *data, const Request *request, const RequestPolicy *policy,
                      Handover handover);
} Application;
