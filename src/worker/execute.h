/* Runs the application for requests, on the replica if it will do, and turns any failure into a
 * reply. On any thread. */
#pragma once
#include "app/application.h"
#include "worker/thread_pool.h"

typedef enum {
    OUTCOME_NOT_RUN,
    OUTCOME_REPLIED, /* the item has a finished reply, which may report a failure */
    OUTCOME_MOVED, /* it has no reply, and is to be run again in the lane that its policy now has */
} Outcome;

/* A work item, and what came of running it. */
typedef struct {
    WorkItem item;
    Outcome outcome;
    bool is_from_replica;
} Attempt;

/* Runs one attempt, or a batch whose policies agree on `stale`, and sets each outcome. */
void execute_attempts(const Application *application, Attempt *const *attempts, size_t count,
                      Databases *databases);

/* Frees what a run gave, so that the attempt can be run again. */
void execute_reset(Attempt *attempt);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *execute_refusal(const Request *request, const GError *error);
