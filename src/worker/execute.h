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
} Answer;

/* One, or a group whose policies agree on `stale`. */
void answer_run(const Application *application, Answer *const *answers, size_t count,
                Databases *databases);

/* Frees what a run gave. */
void answer_forget(Answer *answer);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *answer_refusal(const Request *request, const GError *error);

/* Whether a client that gave this policy has seen the reply already. */
bool answer_is_old(const Reply *reply, const RequestPolicy *policy);

/* Whether it is a 404 that a client with this policy could wait out. */
bool answer_is_missing(const Reply *reply, const RequestPolicy *policy);
