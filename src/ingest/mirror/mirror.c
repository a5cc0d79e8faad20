/* A session is: claim the database, subscribe, and then follow the stream while a second thread
 * reconciles. Whatever goes wrong ends the session, and the next one starts afresh. */
#include "ingest/mirror/mirror.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/migrate.h"
#include "ingest/mirror/events.h"
#include "ingest/mirror/reconcile.h"

#include <stdatomic.h>

#define RECONCILE_EVERY "15s"
#define MOST_PAUSE (3 * SECOND)

typedef struct {
    Upstream upstream; /* with the session's own cancel */
    DbOptions database;
    bool once;

    /* From the reconciling thread. The others are for after it has ended. */
    atomic_bool is_whole, is_over;
    GError *error;
    bool went_back;
} Session;

static bool reconcile_all(Reconciler *reconciler, GError **error)
{
    return reconcile_allocs(reconciler, error) && reconcile_services(reconciler, error);
}

static void *keep_reconciling(void *data)
{
    Session *session = data;
    g_autoptr(Db) db = db_new(session->database);
    g_autoptr(HttpClient) client = client_new(&session->upstream.tls, session->upstream.cancel);
    g_autoptr(Getters) getters = getters_new(&session->upstream);
    Reconciler reconciler = {&session->upstream, db, client, getters, .service_index = -1};
    GError **error = &session->error;

    bool goes_on =
        reconcile_namespaces(&reconciler, "", error) && reconcile_all(&reconciler, error);
    atomic_store(&session->is_whole, goes_on);

    /* A subscription to * misses the namespaces that are made later, so they call for a new one. */
    for (const int64_t subscribed = reconciler.namespace_index; goes_on && !session->once;)
        goes_on = cancel_pause(session->upstream.cancel, SECOND) &&
                  reconcile_namespaces(&reconciler, RECONCILE_EVERY, error) &&
                  reconciler.namespace_index == subscribed && reconcile_all(&reconciler, error) &&
                  !reconciler.went_back;
    session->went_back = reconciler.went_back;
    atomic_store(&session->is_over, true);
    return NULL;
}

static bool note_contact(Db *db, int64_t time, GError **error)
{
    return db_perform(db, "api.mirror_advance", DB_ARGS(NULL, DB_INT(clock_steady() - time)),
                      error);
}

static bool follow(Session *session, Feed *feed, Db *db, const Cancel *stopping, GError **error)
{
    g_autoptr(Getters) getters = getters_new(&session->upstream);
    int64_t heard_at = clock_steady(), noted_at = 0;
    while (!atomic_load(&session->is_over) && !cancel_is_raised(stopping)) {
        if (!events_follow(feed, getters, db, &heard_at, error))
            return false;
        /* Also when there is nothing to note: it shows that this connection has its claim still. */
        if (atomic_load(&session->is_whole) && clock_steady() > noted_at + SECOND / 2) {
            if (!noted_at)
                log_info("the mirror is up to date");
            if (!note_contact(db, heard_at, error))
                return false;
            noted_at = clock_steady();
        }
    }
    return true;
}

/* A cursor that is past Nomad's index is from before a restore. Without one, it is Nomad's index,
 * so that nothing falls between the list and a subscription that is slow to start. */
static int64_t usable_cursor(const Upstream *upstream, Db *db, GError **error)
{
    g_autoptr(HttpClient) client = client_new(&upstream->tls, upstream->cancel);
    g_autoptr(Rows) state = db_call(db, "api.mirror_state", DB_NO_ARGS, error);
    const int64_t allocs = state ? nomad_alloc_index(upstream, client, error) : -1;
    int64_t services = 0;
    g_autoptr(Json) names =
        allocs >= 0 ? nomad_get(upstream, client, "/v1/services?namespace=*", &services, error)
                    : NULL;
    if (!names)
        return -1;
    const int64_t stored = rows_int(state, 0, "cursor"), latest = MAX(allocs, services);
    return stored ? MIN(stored, latest) : latest;
}

static bool run_session(Session *session, Db *db, const Upstream *upstream, GError **error)
{
    const int64_t began = clock_steady(), cursor = usable_cursor(upstream, db, error);
    if (cursor < 0)
        return false;
    g_autoptr(Cancel) cancel = cancel_new();
    session->upstream.cancel = session->once ? upstream->cancel : cancel;
    g_autoptr(Feed) feed = session->once ? NULL : feed_open(&session->upstream, cursor);
    GThread *thread = g_thread_new("reconciler", keep_reconciling, session);

    const bool followed = session->once || follow(session, feed, db, upstream->cancel, error);
    const bool ended_itself = session->once || atomic_load(&session->is_over);
    cancel_raise(cancel);
    g_thread_join(thread);
    g_autoptr(GError) failure = g_steal_pointer(&session->error);
    if (followed && ended_itself && failure)
        return fail(error, error_status(failure), "%s", failure->message);
    return followed && (!session->once || note_contact(db, began, error));
}

/* On every new connection, since the claim goes with the old one. */
static bool claim(const void *upstream, Db *db, GError **error)
{
    g_autoptr(Rows) row =
        schema_check(NULL, db, error)
            ? db_call(db, "api.mirror_claim", DB_ARGS(((const Upstream *)upstream)->address), error)
            : NULL;
    return row && (rows_bool(row, 0, "active") ||
                   fail(error, ERR_UNAVAILABLE, "another mirror is active"));
}

static bool is_hopeless(const GError *error)
{
    return error_status(error) < ERR_INTERNAL && error_status(error) != ERR_TOO_MANY;
}

bool mirror_run(const Upstream *upstream, const char *database, bool once, GError **error)
{
    const DbOptions plain = {
        .address = database, .application = "allocd mirror", .timeout = MINUTE};
    DbOptions claiming = plain;
    claiming.check = claim;
    claiming.check_data = upstream;
    g_autoptr(Db) db = db_new(claiming);

    g_autofree char *told = NULL;
    bool has_worked = false;
    for (int failures = 0;
         cancel_pause(upstream->cancel, failures ? backoff_after(failures, MOST_PAUSE) : 0);) {
        g_autoptr(GError) failure = NULL;
        Session session = {*upstream, plain, once};
        const bool done = db_connect(db, &failure) && run_session(&session, db, upstream, &failure);
        has_worked |= atomic_load(&session.is_whole);
        if (!done && (once || (!has_worked && is_hopeless(failure))))
            return fail(error, error_status(failure), "%s%s", failure->message,
                        error_status(failure) == ERR_DENIED
                            ? "; ALLOCD_MIRROR_TOKEN needs read-job in the namespaces to mirror"
                            : "");
        if (once)
            return true;

        failures = done ? 0 : atomic_load(&session.is_whole) ? 1 : failures + 1;
        if (failure && g_strcmp0(told, failure->message) != 0 &&
            !cancel_is_raised(upstream->cancel))
            log_warn("not mirroring; trying on", "cause", failure->message);
        g_free(told);
        told = failure ? g_strdup(failure->message) : NULL;
    }
    return true;
}
