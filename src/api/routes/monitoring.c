#include "api/routes/monitoring.h"

#include "api/route.h"
#include "base/id.h"
#include "base/metrics.h"

bool monitoring_report(Db *db, GError **error)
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

static bool get_metrics(Call *call, GError **error)
{
    if (!g_str_equal(request_text(call->request, "format", ""), "prometheus"))
        return fail(error, ERR_INVALID,
                    "allocd does not support metrics in any format but ?format=prometheus");
    g_autoptr(Rows) row = monitoring_report(call->db, error)
                              ? db_call(call->db, "api.metrics_text", DB_NO_ARGS, error)
                              : NULL;
    if (!row)
        return false;
    call->reply->content_type = "text/plain; version=0.0.4; charset=utf-8";
    g_string_assign(call->reply->body, rows_text(row, 0, "body"));
    return true;
}

static bool get_health(Call *call, G_GNUC_UNUSED GError **error)
{
    const bool is_well = db_perform(call->db, "api.health", DB_NO_ARGS, NULL);
    call->reply->status = is_well ? 200 : ERR_INTERNAL;
    reply_json(call->reply,
               is_well ? "{\"server\":{\"message\":\"ok\",\"ok\":true}}"
                       : "{\"server\":{\"message\":\"database unavailable\",\"ok\":false}}");
    return true;
}

/* Every worker is as good as a leader while it has the database, so it names the caller's own way
 * in. */
static bool get_leader(Call *call, GError **error)
{
    g_autofree char *host =
        g_utf8_make_valid(call->request->host ? call->request->host : "allocd", -1);
    g_autoptr(Json) leader = json_object_new_string(host);
    reply_json(call->reply, js_text(leader));
    return db_perform(call->db, "api.health", DB_NO_ARGS, error);
}

const Route monitoring_routes[] = {
    {HTTP_GET,
     "/v1/metrics",
     get_metrics,
     {NEED_NOTHING},
     .unordered = true,
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET, "/v1/agent/health", get_health, {NEED_NOTHING}, .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET, "/v1/status/leader", get_leader, {NEED_NOTHING}},
    {0},
};
