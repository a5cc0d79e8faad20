/* A session lasts while Nomad and the database answer, and only then do workers get answers. Within
 * it, each subscription begins by finding out what the token may read and which cluster this is.
 * Nothing is written before both are known. */
#include "ingest/mirror/mirror.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/migrate.h"
#include "ingest/mirror/cluster.h"
#include "ingest/mirror/follower.h"
#include "ingest/mirror/reconcile.h"

#define MOST_PAUSE (3 * SECOND)
#define ACCEPTED_WITHIN (2 * SECOND)

/* From 1.9.6 a token needs the right everywhere for one stream of all namespaces. */
enum { MOST_STREAMS = 8 };

typedef struct {
    const Upstream *upstream;
    DbOptions database;
    bool once;
    bool is_whole;      /* the copy has been, in this session */
    bool has_no_stream; /* as last logged */
} Session;

static void clear_copy(Copy *copy)
{
    feed_unsubscribe(copy->feed);
    readable_clear(&copy->readable);
    progress_clear(&copy->progress);
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        g_hash_table_unref(copy->touched[id]);
        g_hash_table_unref(copy->lacking[id]);
    }
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Copy, clear_copy)

static bool probe_all(Copy *copy, int64_t indexes[TABLE_COUNT], GError **error)
{
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        if ((indexes[id] = copy_probe(copy, id, error)) < 0)
            return false;
        copy->highest_index = MAX(copy->highest_index, indexes[id]);
    }
    return true;
}

/* A database from before the tables had indexes of their own has only the cursor to tell by. */
static bool has_gone_back(const Copy *copy, const int64_t indexes[TABLE_COUNT])
{
    const Progress *progress = &copy->progress;
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        g_autofree char *namespace = copy_probe_namespace(copy, id);
        if (namespace && indexes[id] < progress->tables[id].index)
            return true;
    }
    return progress->tables[TABLE_ALLOCS].index < 0 && progress->cursor > copy->highest_index;
}

static bool start_over(Copy *copy, GError **error)
{
    if (!copy_note_gap(copy, "Nomad's indexes went back, as after a restore", copy->highest_index,
                       error))
        return false;
    progress_clear(&copy->progress);
    copy->progress = (Progress){0};
    for (TableId id = 0; id < TABLE_COUNT; id++)
        copy->progress.tables[id] = (TableProgress){-1, -1, .must_compare = true};
    return true;
}

static bool is_same_set(char **one, char **other)
{
    return one && other ? g_strv_equal((const char *const *)one, (const char *const *)other)
                        : one == other;
}

/* A first copy takes no records from the events that Nomad had before it. After a restore no event
 * is applied until the records from before are out of the way. */
static void plan_tables(Copy *copy, const int64_t indexes[TABLE_COUNT], Answerer *answerer)
{
    Progress *progress = &copy->progress;
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        TableProgress *table = &progress->tables[id];
        g_auto(GStrv) coverage = reconcile_coverage(copy, id);
        g_autofree char *namespace = copy_probe_namespace(copy, id);
        if (table->index < 0)
            table->floor = copy->went_back
                               ? INT64_MAX
                               : (progress->cursor ? progress->cursor : indexes[id]) + 1;
        table->must_compare |= !is_same_set(coverage, table->held);
        copy->has_open_gap |= id == TABLE_ALLOCS && table->must_compare;
        answerer_set_index(answerer, id, table->must_compare ? -1 : table->index);
        answerer_set_namespace(answerer, id, namespace);
    }
}

static void subscribe(Copy *copy, Session *session)
{
    g_auto(GStrv) names = readable_namespaces(&copy->readable, TABLE_ALLOCS, false);
    const bool with_nodes = readable_allows(&copy->readable, TABLE_NODES, NULL);
    const guint count = names ? g_strv_length(names) : 0;
    const bool is_by_name = count >= 1 && count <= MOST_STREAMS;
    copy->resumes_at = copy->progress.cursor;
    copy->has_one_stream = !is_by_name || count == 1;
    for (guint i = 0; i < (is_by_name ? count : 1); i++)
        feed_subscribe(copy->feed, is_by_name ? names[i] : "*", with_nodes && i == 0,
                       copy->resumes_at);

    FeedState feed = feed_state(copy->feed);
    for (const int64_t deadline = clock_steady() + ACCEPTED_WITHIN;
         !feed.is_live && !feed.has_ended && clock_steady() < deadline &&
         cancel_pause(copy->upstream->cancel, MILLISECOND);)
        feed = feed_state(copy->feed);
    if (!feed.is_live && !session->has_no_stream)
        log_warn("Nomad gives no event stream, so history has only what comparisons find", "help",
                 count > MOST_STREAMS ? "give the token read-job in every namespace"
                                      : "set enable_event_broker on Nomad's servers");
    session->has_no_stream = !feed.is_live;
}

/* Events can be lost only before the subscription, so the second probes come after it. */
static bool open_copy(Copy *copy, Session *session, Answerer *answerer, GError **error)
{
    int64_t indexes[TABLE_COUNT];
    if (!readable_find(&copy->readable, copy->upstream, copy->client, error) ||
        !progress_load(&copy->progress, copy->db, error) || !probe_all(copy, indexes, error))
        return false;
    copy->went_back = has_gone_back(copy, indexes);
    if (!cluster_claim(copy, error) || (copy->went_back && !start_over(copy, error)))
        return false;
    readable_report(&copy->readable);
    plan_tables(copy, indexes, answerer);
    if (!session->once) {
        answerer_start(answerer);
        subscribe(copy, session);
    }
    if (!reconcile_namespaces(copy, error) || !probe_all(copy, indexes, error))
        return false;

    const Progress *progress = &copy->progress;
    const int64_t last = MAX(progress->cursor, progress->tables[TABLE_ALLOCS].through);
    copy->is_unproven = !copy->went_back &&
                        (last > 0 || progress->tables[TABLE_ALLOCS].index >= 0) &&
                        (indexes[TABLE_ALLOCS] > last ||
                         (copy->has_one_stream &&
                          indexes[TABLE_JOBS] > MAX(last, progress->tables[TABLE_JOBS].through)));
    return true;
}

static bool run_session(Session *session, Db *db, GError **error)
{
    const Upstream *upstream = session->upstream;
    g_autoptr(HttpClient) client = client_new(&upstream->tls, upstream->cancel);
    g_autoptr(Getters) getters = getters_new(upstream);
    g_autoptr(Feed) feed = feed_new(upstream);
    g_autoptr(Answerer) answerer = answerer_new(upstream, session->database, feed);
    for (int in_a_row = 0;; in_a_row++) {
        g_auto(Copy) copy = {upstream, db, client, getters, feed, .may_lack_events = true};
        for (TableId id = 0; id < TABLE_COUNT; id++) {
            copy.touched[id] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
            copy.lacking[id] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        }
        const int64_t began_at = clock_steady();
        g_autoptr(GError) failure = NULL;
        if (!open_copy(&copy, session, answerer, error))
            return false;
        if (follow(&copy, answerer, session->once, &session->is_whole, &failure))
            return true;

        /* A refusal now means that the token's rights have changed. */
        in_a_row = clock_steady() > began_at + SECOND ? 0 : in_a_row;
        const bool is_refusal = error_status(failure) == ERR_DENIED && in_a_row < 3;
        if ((!copy.must_reopen && !is_refusal) ||
            !cancel_pause(upstream->cancel, in_a_row ? backoff_after(in_a_row, SECOND / 2) : 0))
            return fail(error, error_status(failure), "%s", failure->message);
    }
}

/* On every new connection, since the lock goes with the old one. What a crash loses of the mirror's
 * writes is fetched again or becomes a gap, so they need not wait for the disk. */
static bool take_lock(G_GNUC_UNUSED const void *data, Db *db, GError **error)
{
    g_autoptr(Rows) row =
        schema_check(NULL, db, error) ? db_call(db, "api.mirror_lock", DB_NO_ARGS, error) : NULL;
    return row &&
           (rows_bool(row, 0, "active") ||
            fail(error, ERR_UNAVAILABLE, "another mirror is active")) &&
           db_execute(db, "SET synchronous_commit = off", error);
}

static bool is_hopeless(const GError *error)
{
    return error_status(error) < ERR_INTERNAL && error_status(error) != ERR_TOO_MANY;
}

bool mirror_run(const Upstream *upstream, const char *database, bool once, GError **error)
{
    const DbOptions options = {.address = database,
                               .application = "allocd mirror",
                               .timeout = MINUTE,
                               .check = take_lock,
                               .prepares = true};
    g_autoptr(Db) db = db_new(options);
    g_autofree char *told = NULL;
    Session session = {upstream, options, once};
    bool has_worked = false;
    for (int failures = 0;
         cancel_pause(upstream->cancel, failures ? backoff_after(failures, MOST_PAUSE) : 0);) {
        g_autoptr(GError) failure = NULL;
        session.is_whole = false;
        if (db_perform(db, "api.mirror_check_room", DB_NO_ARGS, &failure) &&
            run_session(&session, db, &failure))
            return true;
        has_worked |= session.is_whole;
        if (cancel_is_raised(upstream->cancel) && !once)
            return true;
        if (once || (!has_worked && is_hopeless(failure)))
            return fail(error, error_status(failure), "%s%s", failure->message,
                        error_status(failure) == ERR_DENIED
                            ? "; ALLOCD_MIRROR_TOKEN needs read-job in the namespaces to mirror"
                            : "");

        failures = session.is_whole ? 1 : failures + 1;
        if (session.is_whole || g_strcmp0(told, failure->message) != 0)
            log_warn("not mirroring; trying on", "cause", failure->message);
        g_free(told);
        told = g_strdup(failure->message);
    }
    return true;
}

char *mirror_stop(const char *database, GError **error)
{
    g_autoptr(Db) db = db_new(
        (DbOptions){.address = database, .application = "allocd mirror", .check = schema_check});
    g_autoptr(Rows) lock = db_call(db, "api.mirror_lock", DB_NO_ARGS, error);
    if (!lock)
        return NULL;
    if (!rows_bool(lock, 0, "active")) {
        fail(error, ERR_CONFLICT, "`allocd mirror` is running on this database; end it first");
        return NULL;
    }
    g_autoptr(Rows) row = db_call(db, "api.mirror_end", DB_NO_ARGS, error);
    if (row && !rows_text(row, 0, "address"))
        fail(error, ERR_CONFLICT, "this database is not a mirror");
    return row ? g_strdup(rows_text(row, 0, "address")) : NULL;
}
