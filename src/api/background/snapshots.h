/* What a worker's scheduler keeps between plans: the fleet, and the rosters of the large jobs that
 * it planned last. Each read asks the database only for what has changed since the one before
 * (sql/scheduler/snapshots.sql). */
#pragma once
#include "api/background/claim.h"
#include "model/placement/input.h"

typedef struct Snapshots Snapshots;

Snapshots *snapshots_new(void);
void snapshots_free(Snapshots *snapshots);

/* Fills in the roster and the fleet of `input`, at least as new as the claim. They are borrowed
 * until the next call. The roster is NULL if the job has changed since the claim. */
G_GNUC_WARN_UNUSED_RESULT
bool snapshots_read(Snapshots *snapshots, Db *db, const Claim *claim, PlacementInput *input,
                    GError **error);

/* Frees the rosters that are small, over the budget, or have not been used for long. */
void snapshots_trim(Snapshots *snapshots);
