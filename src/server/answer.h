/* Running the application for one request, and turning any failure into a reply. On any thread. */
#pragma once
#include "server/application.h"

/* A finished reply. If its index would leave the client waiting, `digest` identifies what it
 * says, whatever that index is. */
Reply *answer_run(const Application *application, const Request *request, const Plan *plan, Db *db,
                  Digest *digest);

/* A finished reply for a request that never reached its handler. `request` may be NULL. */
Reply *answer_refusal(const Request *request, const GError *error);

/* Whether a client that gave this plan has seen the reply already. */
bool answer_is_old(const Reply *reply, const Plan *plan);
