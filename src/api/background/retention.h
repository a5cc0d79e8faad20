/* Pruning history and the audit trail. */
#pragma once
#include "db/db.h"

/* Deletes a batch of what is older than `age` nanoseconds, and logs what went. Gives the row of
 * api.history_prune, which the caller owns. */
G_GNUC_WARN_UNUSED_RESULT Rows *retention_prune(Db *db, int64_t age, GError **error);
