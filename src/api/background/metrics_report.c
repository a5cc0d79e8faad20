#include "api/background/metrics_report.h"

#include "base/id.h"
#include "base/metrics.h"

bool metrics_report(Db *db, GError **error)
{
    static Id worker;
    static gsize named;
    if (g_once_init_enter(&named)) {
        worker = id_random();
        g_once_init_leave(&named, 1);
    }
    /* While the database is away, the counts stay here. */
    if (!db_connect(db, error))
        return false;
    g_autoptr(Json) counters = metrics_take_counters();
    g_autoptr(Json) gauges = metrics_gauges();
    return db_perform(db, "api.metrics_add",
                      DB_ARGS(worker.text, js_text(counters), js_text(gauges)), error);
}
