#include "api/background/collection.h"

#include "api/background/shared_settings.h"
#include "base/clock.h"

/* How long periodic work keeps its thread, and how long a caller waits. */
#define TURN (50 * MILLISECOND)
#define FORCED_TURN (3 * SECOND)

/* Calls a function that takes one step, until it has no `more` to do or the deadline has passed. */
static bool take_steps(Db *db, const char *function, DbArgs args, int64_t deadline, bool *more,
                       GError **error)
{
    do {
        g_autoptr(Rows) row = db_call(db, function, args, error);
        if (!row)
            return false;
        *more = rows_bool(row, 0, "more");
    } while (*more && clock_steady() < deadline);
    return true;
}

static bool take_turn(Db *db, const char *function, DbArgs args, int64_t *pause, GError **error)
{
    bool more = false;
    if (!take_steps(db, function, args, clock_steady() + TURN, &more, error))
        return false;
    *pause = more ? 0 : *pause;
    return true;
}

bool collection_advance_stops(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause,
                              GError **error)
{
    return take_turn(db, "api.job_stops_advance", DB_ARGS("false"), pause, error);
}

bool collection_run(const void *options, Db *db, int64_t *pause, GError **error)
{
    if (!shared_settings_renew(options, db, error))
        return false;
    const int64_t age = shared_setting(SHARED_COLLECT_AFTER);
    *pause = CLAMP(age / 4, SECOND, MINUTE);
    return take_turn(db, "api.collect", DB_ARGS(DB_INT(age), "false"), pause, error);
}

bool collection_force(Db *db, GError **error)
{
    const int64_t deadline = clock_steady() + FORCED_TURN;
    bool more = false;
    return db_perform(db, "api.collect_now", DB_NO_ARGS, error) &&
           take_steps(db, "api.collect", DB_ARGS(NULL, "true"), deadline, &more, error) &&
           take_steps(db, "api.job_stops_advance", DB_ARGS("true"), deadline, &more, error);
}
