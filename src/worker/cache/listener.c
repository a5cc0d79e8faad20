#include "worker/cache/listener.h"

#include "base/clock.h"
#include "base/log.h"
#include "db/mirror_question.h"

#include <poll.h>

enum { POLL_MS = 1000, RETRY_MS = 200, SILENCE_MS = 3000 };

/* NOTIFYs begin a catch-up every PACE_MS on average, so that a stream of writes shares them. A
 * short burst is still answered at once, and a read at the barrier never waits for this. */
enum { PACE_MS = 20, BURST = 5 };

/* Most catch-ups find nothing. While no write is known of, they ask the second, which is cheaper.
 */
static const char what_changed[] = "SELECT * FROM api.changes_since($1)";
static const char is_unchanged[] = "SELECT FROM api.counter WHERE last_index = $1";
static const char to_mirror[] = "SELECT pg_notify('" MIRROR_QUESTIONS "', $1)";

struct Listener {
    DbOptions database;
    ListenerCallbacks callbacks;
    uv_timer_t timer;
    uv_timer_t pacing;    /* runs while a NOTIFY waits for its catch-up */
    int64_t next_due;     /* the earliest that a NOTIFY may begin one */
    int64_t seen;         /* negative until it has caught up on this connection */
    int64_t highest;      /* the highest index that it has seen, on any connection */
    GArray *gaps;         /* of IndexGap, as last heard */
    int64_t rounds;       /* questions asked */
    uv_check_t gathering; /* asks once the loop has read all that has come */
    bool closing;
    bool complained; /* an outage is logged once */

    Db *db;
    uv_work_t connecting; /* owns `db` and `failure` while it runs */
    GError *failure;

    uv_poll_t *poll;  /* NULL unless connected */
    int64_t asked_at; /* 0 unless a question is out */
    int64_t answered_at;
    const char *question; /* the last that was asked */
    bool ask_again;
    bool expects_changes;
    char *for_mirror; /* a payload that waits for the connection to be free */
};

static void start_connecting(uv_timer_t *timer);

static void disconnect(Listener *listener)
{
    if (listener->poll)
        uv_close((uv_handle_t *)g_steal_pointer(&listener->poll), (uv_close_cb)g_free);
    g_clear_pointer(&listener->db, db_free);
    listener->asked_at = 0;

    /* The next server may be another, which lacks writes that this one had. */
    listener->seen = -1;
}

static void start_over(Listener *listener, const char *cause)
{
    if (!listener->complained)
        log_warn("not hearing the database's changes; trying again", "cause", cause);
    listener->complained = true;
    disconnect(listener);
    listener->callbacks.on_caught_up(listener->callbacks.data, INT64_MAX, false);
    uv_timer_start(&listener->timer, start_connecting, g_random_int_range(RETRY_MS / 2, RETRY_MS),
                   0);
}

static void ask(Listener *listener)
{
    listener->ask_again = listener->asked_at != 0;
    if (listener->ask_again)
        return;

    g_autoptr(GError) error = NULL;
    listener->asked_at = clock_steady();
    uv_timer_stop(&listener->pacing);
    listener->rounds++;
    listener->question =
        listener->expects_changes || listener->seen < 0 ? what_changed : is_unchanged;
    listener->expects_changes = false;
    if (!db_send(listener->db, listener->question, DB_ARGS(DB_INT(listener->seen)), &error))
        start_over(listener, error->message);
}

void listener_ask_mirror(Listener *listener, const char *payload)
{
    g_free(listener->for_mirror);
    listener->for_mirror = listener->asked_at ? g_strdup(payload) : NULL;
    if (listener->asked_at || !listener->poll)
        return;

    g_autoptr(GError) error = NULL;
    listener->asked_at = clock_steady();
    listener->question = to_mirror;
    if (!db_send(listener->db, to_mirror, DB_ARGS(payload), &error))
        start_over(listener, error->message);
}

static void take_answer(Listener *listener, const Rows *rows)
{
    if (listener->complained)
        log_info("hearing the database's changes again");
    listener->complained = false;
    listener->answered_at = clock_steady();
    listener->asked_at = 0;

    const int64_t round = listener->rounds;
    if (listener->question == to_mirror)
        return;
    if (listener->question == is_unchanged) {
        if (rows_count(rows))
            listener->callbacks.on_caught_up(listener->callbacks.data, round, true);
        else
            listener->ask_again = listener->expects_changes = true;
        return;
    }
    g_autoptr(Changes) changes = changes_new(rows);
    if (changes->index < listener->highest) {
        start_over(listener, "the database's index has gone back");
        return;
    }
    if (changes_include(changes, TOPIC_ALL, NULL)) {
        g_array_unref(listener->gaps);
        listener->gaps = g_array_ref(changes->gaps);
    }
    if (changes->index != listener->seen) {
        listener->seen = listener->highest = changes->index;
        listener->callbacks.on_changes(listener->callbacks.data, changes);
    }
    listener->callbacks.on_caught_up(listener->callbacks.data, round, true);
}

static void on_gathered(uv_check_t *gathering)
{
    Listener *listener = gathering->data;
    uv_check_stop(gathering);
    if (listener->poll)
        ask(listener);
}

int64_t listener_catch_up(Listener *listener)
{
    uv_check_start(&listener->gathering, on_gathered);
    return listener->rounds + 1;
}

bool listener_is_hearing(const Listener *listener)
{
    return listener->poll && listener->seen >= 0;
}

bool listener_has_heard_all(const Listener *listener)
{
    return listener_is_hearing(listener) && !listener->expects_changes &&
           !(listener->asked_at && listener->question == what_changed);
}

bool listener_hears_nothing(const Listener *listener)
{
    return !listener->closing && clock_steady() - listener->answered_at > SILENCE_MS * MILLISECOND;
}

int64_t listener_index_after_loss(const Listener *listener, int64_t index)
{
    for (guint i = listener->gaps->len; i-- > 0;) {
        const IndexGap *gap = &g_array_index(listener->gaps, IndexGap, i);
        if (index > gap->last_before)
            return index < gap->first_after ? gap->first_after : 0;
    }
    return 0;
}

static void on_paced(uv_timer_t *pacing)
{
    Listener *listener = pacing->data;
    const int64_t pace = PACE_MS * MILLISECOND;
    listener->next_due = MAX(listener->next_due, clock_steady() - BURST * pace) + pace;
    if (listener->poll)
        ask(listener);
}

static void on_notified(Listener *listener)
{
    const int64_t early_ms = (listener->next_due - clock_steady()) / MILLISECOND;
    if (early_ms <= 0)
        on_paced(&listener->pacing);
    else if (!uv_is_active((uv_handle_t *)&listener->pacing))
        uv_timer_start(&listener->pacing, on_paced, (uint64_t)early_ms, 0);
}

/* True if one of them tells of a write. */
static bool take_notifications(Listener *listener)
{
    bool has_write = false;
    for (Notification next; listener->db && db_next_notification(listener->db, &next);)
        if (g_str_equal(next.channel, MIRROR_ANSWERS_CHANNEL))
            listener->callbacks.on_mirror_answer(listener->callbacks.data, &next);
        else
            has_write = listener->expects_changes = true;
    return has_write;
}

static void on_readable(uv_poll_t *poll, int status, G_GNUC_UNUSED int events)
{
    Listener *listener = poll->data;
    g_autoptr(GError) error = NULL;
    g_autoptr(Rows) rows = NULL;
    if (!db_poll(listener->db, &rows, &error) || status < 0) {
        start_over(listener, error ? error->message : uv_strerror(status));
        return;
    }
    const bool notified = take_notifications(listener);
    if (rows)
        take_answer(listener, rows);
    if (listener->ask_again && listener->poll)
        ask(listener);
    g_autofree char *payload = g_steal_pointer(&listener->for_mirror);
    if (payload)
        listener_ask_mirror(listener, payload);
    if (notified && listener->poll)
        on_notified(listener);
}

/* Only the full question notices a restore. */
static void on_tick(uv_timer_t *timer)
{
    Listener *listener = timer->data;
    listener->expects_changes = true;
    if (listener->asked_at && clock_steady() - listener->asked_at > listener->database.timeout)
        start_over(listener, "no answer in time");
    else
        ask(listener);
}

/* Makes the counter skip the indexes that a restore or a promotion may have lost, unless another
 * worker has done so. */
static bool skip_lost_indexes(Db *db, int64_t highest, GError **error)
{
    g_autoptr(Rows) gap = db_call(db, "api.changes_begin", DB_ARGS(DB_INT(highest)), error);
    if (!gap || !rows_text(gap, 0, "first_after"))
        return gap != NULL;
    const bool has_lost = rows_int(gap, 0, "last_before") < highest;
    log_event(has_lost ? "warn" : "info",
              has_lost ? "the database has lost writes; indexes skip ahead"
                       : "the database was restarted, restored or promoted; indexes skip ahead",
              "from", rows_text(gap, 0, "last_before"), "to", rows_text(gap, 0, "first_after"),
              NULL);
    return true;
}

/* Preparing a statement would block the loop, so each is run once here. The counter's table has one
 * live row, but may have many dead ones, which only its index skips. */
static bool prepare_questions(Db *db, GError **error)
{
    if (!db_execute(db, "SET enable_seqscan = off", error))
        return false;
    g_autoptr(Rows) first = db_query(db, what_changed, DB_ARGS("-1"), error);
    g_autoptr(Rows) second = first ? db_query(db, is_unchanged, DB_ARGS("-1"), error) : NULL;
    g_autoptr(Rows) third = second ? db_query(db, to_mirror, DB_ARGS(""), error) : NULL;
    return third != NULL;
}

/* Off the loop, since connecting blocks. */
static void connect_and_listen(uv_work_t *work)
{
    Listener *listener = work->data;
    listener->db = db_new(listener->database);
    if (!db_execute(listener->db, "LISTEN allocd; LISTEN " MIRROR_ANSWERS_CHANNEL,
                    &listener->failure) ||
        !skip_lost_indexes(listener->db, listener->highest, &listener->failure) ||
        !prepare_questions(listener->db, &listener->failure))
        g_clear_pointer(&listener->db, db_free);
}

static void on_connected(uv_work_t *work, G_GNUC_UNUSED int status)
{
    Listener *listener = work->data;
    g_autoptr(GError) failure = g_steal_pointer(&listener->failure);
    if (listener->closing)
        return;
    if (failure) {
        start_over(listener, failure->message);
        return;
    }

    listener->poll = g_new(uv_poll_t, 1);
    uv_poll_init(work->loop, listener->poll, db_socket(listener->db));
    listener->poll->data = listener;
    uv_poll_start(listener->poll, UV_READABLE, on_readable);
    uv_timer_start(&listener->timer, on_tick, 0, POLL_MS);
}

static void start_connecting(uv_timer_t *timer)
{
    Listener *listener = timer->data;
    uv_queue_work(timer->loop, &listener->connecting, connect_and_listen, on_connected);
}

bool listener_test(DbOptions direct, DbOptions database, GError **error)
{
    g_autoptr(Db) hearer = db_new(direct);
    g_autoptr(Db) speaker = db_new(database);
    if (!db_execute(hearer, "LISTEN allocd", error) ||
        !db_perform(speaker, "api.notify_probe", DB_NO_ARGS, error))
        return false;
    bool heard = false;
    for (const int64_t deadline = clock_steady() + 3 * SECOND;
         !heard && clock_steady() < deadline;) {
        g_autoptr(Rows) none = NULL;
        poll(&(struct pollfd){db_socket(hearer), POLLIN}, 1, RETRY_MS);
        if (!db_poll(hearer, &none, error))
            return false;
        heard = db_next_notification(hearer, &(Notification){0});
    }
    return heard || fail(error, ERR_CONFLICT,
                         "the listener cannot hear NOTIFY; behind a pooler such as PgBouncer, give "
                         "--listen-database a direct address of the same database");
}

Listener *listener_new(uv_loop_t *loop, DbOptions database, ListenerCallbacks callbacks)
{
    Listener *listener = g_new0(Listener, 1);
    listener->database = database;
    listener->callbacks = callbacks;
    listener->seen = -1;
    listener->gaps = g_array_new(FALSE, FALSE, sizeof(IndexGap));
    listener->answered_at = clock_steady();
    uv_check_init(loop, &listener->gathering);
    uv_timer_init(loop, &listener->timer);
    uv_timer_init(loop, &listener->pacing);
    listener->pacing.data = listener;
    listener->gathering.data = listener->timer.data = listener->connecting.data = listener;
    start_connecting(&listener->timer);
    return listener;
}

void listener_close(Listener *listener)
{
    listener->closing = true;
    uv_close((uv_handle_t *)&listener->timer, NULL);
    uv_close((uv_handle_t *)&listener->pacing, NULL);
    uv_close((uv_handle_t *)&listener->gathering, NULL);
    if (listener->poll)
        disconnect(listener);
}

void listener_free(Listener *listener)
{
    disconnect(listener);
    g_array_unref(listener->gaps);
    g_free(listener->for_mirror);
    g_free(listener);
}
