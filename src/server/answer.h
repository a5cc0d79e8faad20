/* Running the application for a request, and turning any failure into a reply. On any thread. */
#pragma once
#include "server/application.h"
#include "server/pool.h"

typedef struct {
    Request *request;
    Plan plan;

    Reply *reply; /* finished */
    Digest
        digest; /* if its index would leave the client waiting: of what it says, whatever that is */
    bool is_from_replica;
} Answer;

void answer_run(const Application *application, Answer *answer, Databases *databases);

/* In one transaction. If one of them breaks it, nothing was done, and each is run by itself. */
void answer_together(const Application *application, Answer **answers, size_t count, Db *db);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *answer_refusal(const Request *request, const GError *error);

/* Whether a client that gave this plan has seen the reply already. */
bool answer_is_old(const Reply *reply, const Plan *plan);
