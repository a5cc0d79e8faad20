#include "api/background/shared_settings.h"

#include "base/clock.h"
#include "base/log.h"

/* A value outlasts its last worker by its grace, so that a restart does not let a shorter one in.
 */
static const struct {
    const char *name;
    int64_t grace;
} settings[SHARED_COUNT] = {
    [SHARED_HISTORY_RETENTION] = {"history-retention", 10 * MINUTE},
    [SHARED_COLLECT_AFTER] = {"collect-after", 10 * MINUTE},
    [SHARED_HEARTBEAT_TTL] = {"heartbeat-ttl", MINUTE},
};

static _Atomic int64_t in_force[SHARED_COUNT];
static atomic_bool has_joined;

static void adopt(SharedSetting setting, int64_t own, int64_t longest)
{
    const int64_t before = atomic_exchange(&in_force[setting], longest);
    if (longest == (before ? before : own))
        return;
    g_autofree char *own_text = duration_format(own);
    g_autofree char *longest_text = duration_format(longest);
    g_autofree char *grace = duration_format(settings[setting].grace);
    g_autofree char *until = g_strdup_printf("no worker has run with it for %s", grace);
    if (longest == own)
        log_info("this worker's setting holds again", "setting", settings[setting].name, "value",
                 own_text);
    else
        log_warn("another worker's longer setting holds", "setting", settings[setting].name,
                 "value", longest_text, "own", own_text, "until", until);
}

bool shared_settings_renew(const ApiOptions *options, Db *db, GError **error)
{
    const int64_t own[SHARED_COUNT] = {[SHARED_HISTORY_RETENTION] = options->retention,
                                       [SHARED_COLLECT_AFTER] = options->collect_after,
                                       [SHARED_HEARTBEAT_TTL] = options->heartbeat_ttl};
    g_autoptr(Json) claims = json_object_new_object();
    for (SharedSetting i = 0; i < SHARED_COUNT; i++) {
        Json *claim = json_object_new_object();
        js_set_int(claim, "Value", own[i]);
        js_set_int(claim, "Grace", settings[i].grace);
        js_set(claims, settings[i].name, claim);
    }

    g_autoptr(Rows) rows = db_call(db, "api.settings_claim", DB_ARGS(js_text(claims)), error);
    if (!rows)
        return false;
    for (int row = 0; row < rows_count(rows); row++)
        for (SharedSetting i = 0; i < SHARED_COUNT; i++)
            if (g_str_equal(rows_text(rows, row, "setting"), settings[i].name))
                adopt(i, own[i], rows_int(rows, row, "longest"));
    has_joined = true;
    return true;
}

bool shared_settings_join(const ApiOptions *options, Db *db, GError **error)
{
    return has_joined || shared_settings_renew(options, db, error);
}

int64_t shared_setting(SharedSetting setting)
{
    return in_force[setting];
}
