/* Runs the application for requests, on the replica if it will do, and turns any failure into a
 * reply. On any thread. */
#pragma once
#include "app/application.h"
#include "worker/thread_pool.h"

typedef enum {
    OUTCOME_NOT_RUN,
    OUTCOME_REPLIED,         /* the item has a finished reply, which may report a failure */
    OUTCOME_NEEDS_SLOW_LANE, /* it has no reply, and is to be run again there */
} Outcome;

/* A work item, and what came of running it. */
typedef struct {
    WorkItem item;
    Outcome outcome;
    Digest digest; /* of the body, if the reply was seen or is an awaited 404 */
    bool is_from_replica;
} Attempt;

/* Runs one attempt, or a batch whose policies agree on `stale`, and sets each outcome. */
void execute_attempts(const Application *application, Attempt *const *attempts, size_t count,
                      Databases *databases);

/* Frees what a run gave, so that the attempt can be run again. */
void execute_reset(Attempt *attempt);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *execute_refusal(const Request *request, const GError *error);

/* Whether the reply's index is not past the one that a blocking query gave. */
bool reply_was_seen(const Reply *reply, const RequestPolicy *policy);

/* Whether the reply is a 404 that a blocking query could wait out. */
bool reply_is_awaited_404(const Reply *reply, const RequestPolicy *policy);
