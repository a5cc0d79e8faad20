/* Health and metrics. */
#pragma once
#include "db/db.h"

/* Adds what this worker has counted to the database's totals. */
G_GNUC_WARN_UNUSED_RESULT bool monitoring_report(Db *db, GError **error);
