/* The upkeep that every worker shares in, and its check of each new connection. */
#include "api/background/retention.h"
#include "api/background/scheduler.h"
#include "api/background/shared_settings.h"
#include "api/proxy/to_nomad.h"
#include "api/router.h"
#include "api/routes/keyring.h"
#include "api/routes/monitoring.h"
#include "base/clock.h"

#include <malloc.h>

#define KEY_CHECK "key check"

static bool prune(G_GNUC_UNUSED const void *options, Db *db, G_GNUC_UNUSED int64_t *pause,
                  GError **error)
{
    return db_perform(db, "api.changes_prune", DB_NO_ARGS, error) &&
           db_perform(db, "api.tokens_prune", DB_NO_ARGS, error);
}

static bool share_settings(const void *options, Db *db, G_GNUC_UNUSED int64_t *pause,
                           GError **error)
{
    return shared_settings_renew(options, db, error);
}

static bool expire_nodes(const void *options, Db *db, G_GNUC_UNUSED int64_t *pause, GError **error)
{
    return shared_settings_join(options, db, error) &&
           db_perform(db, "api.nodes_expire", DB_ARGS(DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))),
                      error);
}

/* For a chore that works in batches. Takes its row, which is NULL after a failure. */
static bool pace(Rows *given, int64_t rest, int64_t *pause)
{
    g_autoptr(Rows) row = given;
    *pause = row && rows_bool(row, 0, "more") ? 50 * MILLISECOND : rest;
    return row != NULL;
}

static bool collect(const void *data, Db *db, int64_t *pause, GError **error)
{
    if (!shared_settings_renew(data, db, error))
        return false;
    const int64_t age = shared_setting(SHARED_COLLECT_AFTER);
    return pace(db_call(db, "api.collect", DB_ARGS(DB_INT(age), "false"), error),
                CLAMP(age / 4, SECOND, MINUTE), pause);
}

static bool prune_history(const void *data, Db *db, int64_t *pause, GError **error)
{
    if (!shared_settings_renew(data, db, error))
        return false;
    const int64_t age = shared_setting(SHARED_HISTORY_RETENTION);
    return pace(retention_prune(db, age, error), CLAMP(age / 4, SECOND, MINUTE), pause);
}

static bool tend_archives(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause, GError **error)
{
    return pace(db_call(db, "api.archives_tend", DB_NO_ARGS, error), *pause, pause);
}

static bool analyze(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause, GError **error)
{
    return pace(db_call(db, "api.analyze_grown", DB_NO_ARGS, error), *pause, pause);
}

static bool follow_mirror(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause, GError **error)
{
    *pause = upstream_is_set() ? SECOND / 2 : *pause;
    return upstream_refresh(db, error);
}

static bool report(G_GNUC_UNUSED const void *options, Db *db, G_GNUC_UNUSED int64_t *pause,
                   GError **error)
{
    return monitoring_report(db, error);
}

/* Each thread allocates in an arena of its own, which keeps what the cache has let go of. */
static bool trim(G_GNUC_UNUSED const void *options, G_GNUC_UNUSED Db *db,
                 G_GNUC_UNUSED int64_t *pause, G_GNUC_UNUSED GError **error)
{
    malloc_trim(0);
    return true;
}

const PeriodicWork api_chores[] = {
    {"give back freed memory", 5 * SECOND, trim, .is_unordered = true},
    {"share settings", 5 * SECOND, share_settings, .is_unordered = true},
    {"prune history", SECOND, prune_history},
    {"analyze tables that have grown", SECOND, analyze, .is_unordered = true},
    {"follow the mirror", 2 * SECOND, follow_mirror, TOPIC_MIRROR, .is_unordered = true},
    {"report metrics", 5 * SECOND, report, .is_unordered = true},
    {"prune old changes and expired tokens", MINUTE, prune},
    {"rotate and retire signing keys", SECOND, keyring_maintain, .is_unordered = true},
    {"answer evaluations", SECOND, scheduler_run, TOPIC_EVALS_WITH_STATUS, "pending"},
    {"archive deleted namespaces", MINUTE, tend_archives, TOPIC_DELETED_NAMESPACES},
    {"find silent nodes", SECOND, expire_nodes},
    {"collect what has finished", SECOND, collect},
    {0},
};

bool api_check(const void *data, Db *db, GError **error)
{
    const SharedKey *key = ((const ApiOptions *)data)->key;
    g_autofree char *offered = key ? shared_key_seal(key, KEY_CHECK, "allocd", NULL) : NULL;
    g_autoptr(Rows) row = shared_settings_join(data, db, error) && upstream_refresh(db, error)
                              ? db_call(db, "api.key_check", DB_ARGS(offered), error)
                              : NULL;
    if (!row || !rows_text(row, 0, "sealed"))
        return row != NULL;
    if (!key)
        return fail(error, ERR_CONFLICT,
                    "this database has secrets under a shared key; name its file with --key-file");

    g_autoptr(Secret) opened = shared_key_open(key, KEY_CHECK, rows_text(row, 0, "sealed"), NULL);
    return opened ? keyring_prepare(data, db, error)
                  : fail(error, ERR_CONFLICT,
                         "wrong shared key; --key-file must be the one that this database's "
                         "other workers have");
}
