/* The routes that monitoring asks: metrics, health and the leader. */
#include "api/background/metrics_report.h"
#include "api/route.h"
#include "base/clock.h"

#define MOST_HEALTHY_LAG (15 * SECOND)

static bool is_for_prometheus(const Request *request)
{
    return g_str_equal(request_text(request, "format", ""), "prometheus");
}

static bool get_metrics(Call *call, GError **error)
{
    if (!is_for_prometheus(call->request))
        return fail(error, ERR_INVALID,
                    "allocd does not support metrics in any format but ?format=prometheus");
    g_autoptr(Rows) row = metrics_report(call->db, error)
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
    const char *fault =
        !db_perform(call->db, "api.health", DB_NO_ARGS, NULL)               ? "database unavailable"
        : mirror_state_status(call->options->mirror).lag > MOST_HEALTHY_LAG ? "the mirror lags"
                                                                            : NULL;
    g_autofree char *body = g_strdup_printf("{\"server\":{\"message\":\"%s\",\"ok\":%s}}",
                                            fault ? fault : "ok", fault ? "false" : "true");
    call->reply->status = fault ? ERR_INTERNAL : 200;
    reply_json(call->reply, body);
    return true;
}

/* Any worker that reaches the database is as good as a leader, so this names the host that the
 * caller asked. */
static bool get_leader(Call *call, GError **error)
{
    g_autofree char *host =
        g_utf8_make_valid(call->request->host ? call->request->host : "allocd", -1);
    g_autoptr(Json) leader = json_object_new_string(host);
    reply_json(call->reply, js_text(leader));
    return db_perform(call->db, "api.health", DB_NO_ARGS, error);
}

#define TESTS_CONNECTION "it is asked in order to test a handler's connection to the database"

const Route monitoring_routes[] = {
    {HTTP_GET,
     "/v1/metrics",
     get_metrics,
     {NEED_NOTHING},
     .lane = LANE_QUICK,
     .unshared = "it reports the worker's counts, which change with no write",
     .in_mirror = MIRROR_ANSWERS,
     .is_held = is_for_prometheus},
    {HTTP_GET,
     "/v1/agent/health",
     get_health,
     {NEED_NOTHING},
     .unshared = TESTS_CONNECTION,
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET, "/v1/status/leader", get_leader, {NEED_NOTHING}, .unshared = TESTS_CONNECTION},
    {0},
};
