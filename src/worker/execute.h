/* Running the application for requests, and turning any failure into a reply. On any thread. */
#pragma once
#include "app/application.h"
#include "worker/thread_pool.h"

typedef enum {
    OUTCOME_NOT_RUN,
    OUTCOME_REPLIED,         /* the item has a finished reply, which may report a failure */
    OUTCOME_NEEDS_SLOW_LANE, /* it has no reply, and is to be run again there */
} Outcome;

typedef struct {
    WorkItem item;
    Outcome outcome;
    Digest digest; /* of the body, if the answer is old or missing */
    bool is_from_replica;
} Attempt;

/* One, or a group whose policies agree on `stale`. */
void execute_attempts(const Application *application, Attempt *const *attempts, size_t count,
                      Databases *databases);

/* Frees what a run gave. */
void execute_reset(Attempt *attempt);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *execute_refusal(const Request *request, const GError *error);

/* Whether a client that gave this policy has seen the reply already. */
bool reply_was_seen(const Reply *reply, const RequestPolicy *policy);

/* Whether it is a 404 that a client with this policy could wait out. */
bool reply_is_awaited_404(const Reply *reply, const RequestPolicy *policy);
