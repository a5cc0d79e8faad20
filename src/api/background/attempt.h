/* An attempt at a claimed job: making its plan, applying that step by step, and answering its
 * evaluations. */
#pragma once
#include "api/background/snapshots.h"

typedef struct Attempt Attempt;

/* Takes the claim. */
Attempt *attempt_new(Claim *claim);
void attempt_free(Attempt *attempt);

const Claim *attempt_claim(const Attempt *attempt);

/* Takes the next step, and makes the plan before the first. After a failure the lease may still be
 * held, and no further step may be taken. */
G_GNUC_WARN_UNUSED_RESULT
bool attempt_advance(Attempt *attempt, Snapshots *snapshots, Db *db, GError **error);

/* Whether it has ended its lease. */
bool attempt_is_over(const Attempt *attempt);
