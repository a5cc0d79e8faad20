/* Adding this worker's metrics to the totals that the database keeps for all workers. */
#pragma once
#include "db/db.h"

G_GNUC_WARN_UNUSED_RESULT bool metrics_report(Db *db, GError **error);
