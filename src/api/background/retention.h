/* Pruning history and the audit trail. */
#pragma once
#include "db/db.h"

/* Prunes a batch of what is older than `age` nanoseconds, and logs what went. After the last batch
 * it makes or drops a partition. Gives a row with the column `more`, which the caller owns. */
G_GNUC_WARN_UNUSED_RESULT Rows *retention_prune(Db *db, int64_t age, GError **error);
