#include "api/background/node_contact.h"

#include "api/background/shared_settings.h"
#include "base/clock.h"

#define MOST_MARKING (250 * MILLISECOND)
#define MOST_SETTLING (100 * MILLISECOND)

/* Only one thread of a worker marks at a time, so that the others stay free for heartbeats. */
static GMutex marking;

static bool mark(Db *db, const char *nodes, bool *is_done, GError **error)
{
    *is_done = false;
    if (!g_mutex_trylock(&marking))
        return true;
    g_autoptr(Rows) row = db_call(db, "api.nodes_mark", DB_ARGS(nodes), error);
    g_mutex_unlock(&marking);
    *is_done = row && rows_bool(row, 0, "is_done");
    return row != NULL;
}

void node_contact_welcome(Db *db, const char *nodes)
{
    mark(db, nodes, &(bool){false}, NULL);
}

bool node_contact_search(const void *options, Db *db, int64_t *pause, GError **error)
{
    if (!shared_settings_join(options, db, error))
        return false;
    g_autoptr(Rows) found = db_call(db, "api.nodes_search",
                                    DB_ARGS(DB_INT(shared_setting(SHARED_HEARTBEAT_TTL))), error);
    if (!found)
        return false;

    const int64_t until = clock_steady() + MOST_MARKING;
    bool is_done = true;
    for (int row = 0; row < rows_count(found) && is_done && clock_steady() < until; row++)
        if (!mark(db, rows_text(found, row, "nodes"), &is_done, error))
            return false;
    if (rows_count(found))
        *pause = 10 * MILLISECOND;
    return true;
}

bool node_contact_settle(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause, GError **error)
{
    for (const int64_t until = clock_steady() + MOST_SETTLING; clock_steady() < until;) {
        g_autoptr(Rows) row = db_call(db, "api.nodes_settle", DB_NO_ARGS, error);
        if (!row || !rows_bool(row, 0, "more"))
            return row != NULL;
    }
    *pause = 0;
    return true;
}
