#include "api/background/retention.h"

#include "base/clock.h"
#include "base/log.h"

Rows *retention_prune(Db *db, int64_t age, GError **error)
{
    g_autoptr(Rows) row = db_call(db, "api.history_prune", DB_ARGS(DB_INT(age)), error);
    if (row && (rows_int(row, 0, "states") || rows_int(row, 0, "task_events") ||
                rows_int(row, 0, "audit_rows") || rows_int(row, 0, "collected_allocs"))) {
        g_autofree char *retention = duration_format(age);
        log_info("pruned history", "retention", retention, "states", rows_text(row, 0, "states"),
                 "task_events", rows_text(row, 0, "task_events"), "audit_rows",
                 rows_text(row, 0, "audit_rows"), "collected_allocs",
                 rows_text(row, 0, "collected_allocs"));
    }
    if (!row || rows_bool(row, 0, "more"))
        return g_steal_pointer(&row);
    return db_call(db, "api.partitions_tend", DB_NO_ARGS, error);
}
