#include "api/background/maintenance.h"

#include "api/background/collection.h"
#include "api/background/metrics_report.h"
#include "api/background/node_contact.h"
#include "api/background/retention.h"
#include "api/background/scheduler.h"
#include "api/background/shared_settings.h"
#include "api/store/signing_keys.h"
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

/* Sets the pause of work that goes in batches: short if its row says there is `more`, else `rest`.
 * Takes the row, which is NULL after a failure. */
static bool pace(Rows *given, int64_t rest, int64_t *pause)
{
    g_autoptr(Rows) row = given;
    *pause = row && rows_bool(row, 0, "more") ? 50 * MILLISECOND : rest;
    return row != NULL;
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

/* TOPIC_MIRROR tells when a mirror begins. Its lag changes with no write that is logged, so a
 * mirror's workers also read that often. */
static bool follow_mirror(const void *data, Db *db, int64_t *pause, GError **error)
{
    MirrorState *mirror = ((const ApiOptions *)data)->mirror;
    *pause = mirror_state_is_mirror(mirror) ? SECOND / 2 : *pause;
    return mirror_state_refresh(mirror, db, error);
}

static bool report(G_GNUC_UNUSED const void *options, Db *db, G_GNUC_UNUSED int64_t *pause,
                   GError **error)
{
    return metrics_report(db, error);
}

/* malloc gives each thread an arena, which keeps the memory that the cache frees until trimmed. */
static bool trim(G_GNUC_UNUSED const void *options, G_GNUC_UNUSED Db *db,
                 G_GNUC_UNUSED int64_t *pause, G_GNUC_UNUSED GError **error)
{
    malloc_trim(0);
    return true;
}

const PeriodicWork maintenance_work[] = {
    {"give back freed memory", 5 * SECOND, trim, .lane = LANE_QUICK},
    {"share settings", 5 * SECOND, share_settings, .lane = LANE_QUICK},
    {"prune history", SECOND, prune_history, .lane = LANE_BULK},
    {"analyze tables that have grown", SECOND, analyze, .lane = LANE_QUICK},
    {"follow the mirror", 2 * SECOND, follow_mirror, TOPIC_MIRROR, .lane = LANE_FORWARD},
    {"report metrics", 5 * SECOND, report, .lane = LANE_QUICK},
    {"prune old changes and expired tokens", MINUTE, prune, .lane = LANE_BULK},
    {"rotate and retire signing keys", SECOND, signing_keys_maintain, .lane = LANE_QUICK},
    {"answer evaluations", SECOND, scheduler_run, TOPIC_EVALS_WITH_STATUS, "pending",
     LANE_SCHEDULER},
    {"offer room to blocked jobs", MINUTE, scheduler_run, TOPIC_ROOM, .lane = LANE_SCHEDULER},
    {"archive deleted namespaces", MINUTE, tend_archives, TOPIC_DELETED_NAMESPACES,
     .lane = LANE_BULK},
    {"find silent nodes", SECOND, node_contact_search, .lane = LANE_HEARTBEAT},
    {"settle nodes' allocations", SECOND, node_contact_settle, TOPIC_NODES, .lane = LANE_BULK},
    {"stop and purge jobs", SECOND, collection_advance_stops, TOPIC_JOBS, .lane = LANE_BULK},
    {"collect what has finished", SECOND, collection_run, .lane = LANE_BULK},
    {0},
};

bool maintenance_check(const void *data, Db *db, GError **error)
{
    const ApiOptions *options = data;
    const SharedKey *key = options->key;
    g_autofree char *offered = key ? shared_key_seal(key, KEY_CHECK, "allocd", NULL) : NULL;
    g_autoptr(Rows) row =
        shared_settings_join(options, db, error) && mirror_state_refresh(options->mirror, db, error)
            ? db_call(db, "api.key_check", DB_ARGS(offered), error)
            : NULL;
    if (!row || !rows_text(row, 0, "sealed"))
        return row != NULL;
    if (!key)
        return fail(error, ERR_CONFLICT,
                    "this database has secrets under a shared key; name its file with --key-file");

    g_autoptr(Secret) opened = shared_key_open(key, KEY_CHECK, rows_text(row, 0, "sealed"), NULL);
    return opened ? signing_keys_prepare(options, db, error)
                  : fail(error, ERR_CONFLICT,
                         "wrong shared key; --key-file must be the one that this database's "
                         "other workers have");
}
