#include "server/dispatch.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "server/answer.h"
#include "server/cache.h"
#include "server/parking.h"
#include "server/runs.h"

enum { HEARTBEAT_MS = 10000, TICK_MS = 250 };

struct Dispatcher {
    uv_loop_t *loop;
    const Application *application;
    DispatchLimits limits;
    Listener *listener;
    Runs *runs;
    Cache *cache;
    Parking *parking;
    GHashTable *waiters; /* a token to how many of its requests wait */
    GQueue barrier;      /* in the order of their rounds */
    int64_t ticks_at_barrier;
    uv_timer_t tick;
    int64_t seen; /* the counter, as last heard */
    bool hurrying;
};

/* A request that has not had all of its answer. */
typedef struct {
    Dispatcher *dispatcher;
    Connection *connection;
    Request *request;
    Plan plan;
    int64_t began_at;
    enum { AT_BARRIER, IN_RUN, PARKED, SENDING } place;
    Seat seat;     /* its link serves at the barrier too */
    int64_t round; /* the catch-up that it waits for */

    uv_timer_t *deadline; /* NULL until it has waited */
    bool expired;
    bool has_news;        /* while it was sending */
    bool from_the_future; /* it gave an index that no write has reached */
    Digest first_answer;
} Exchange;

static const char *waiter_key(const Exchange *exchange)
{
    return exchange->request->token ? exchange->request->token : "";
}

static int count_waiter(const Exchange *exchange, int change)
{
    GHashTable *waiters = exchange->dispatcher->waiters;
    const int count = GPOINTER_TO_INT(g_hash_table_lookup(waiters, waiter_key(exchange))) + change;
    if (count)
        g_hash_table_insert(waiters, g_strdup(waiter_key(exchange)), GINT_TO_POINTER(count));
    else
        g_hash_table_remove(waiters, waiter_key(exchange));
    metric_add(METRIC_WAITERS, change);
    return count;
}

static void end_exchange(Exchange *exchange)
{
    if (exchange->deadline) {
        count_waiter(exchange, -1);
        uv_close((uv_handle_t *)exchange->deadline, (uv_close_cb)g_free);
    }
    request_unref(exchange->request);
    g_free(exchange);
}

static void finish(Exchange *exchange, Reply *reply, int64_t index)
{
    const Application *application = exchange->dispatcher->application;
    metric_request(exchange->plan.name, reply->status,
                   exchange->deadline ? -1 : clock_steady() - exchange->began_at);
    connection_reply(exchange->connection, reply, (Stamp){index, application->lag()});
    end_exchange(exchange);
}

static void refuse(Exchange *exchange, ErrorCode code, const char *message)
{
    g_autoptr(GError) error = NULL;
    fail(&error, code, "%s", message);
    g_autoptr(Reply) reply = answer_refusal(exchange->request, error);
    finish(exchange, reply, 0);
}

static void submit(Exchange *exchange)
{
    exchange->place = IN_RUN;
    exchange->plan.is_idle = exchange->plan.is_under_way && exchange->expired;
    if (!runs_join(exchange->dispatcher->runs, &exchange->seat, exchange->request, &exchange->plan,
                   exchange->deadline))
        refuse(exchange, ERR_UNAVAILABLE, "too busy: this worker's queue is full");
}

static void wake(Exchange *exchange)
{
    exchange->has_news = exchange->place == SENDING;
    if (exchange->place == PARKED) {
        parking_remove(exchange->dispatcher->parking, exchange);
        submit(exchange);
    }
}

/* A waiter's deadline repeats, so that a frozen database does not hold it for its last read. */
static void on_deadline(uv_timer_t *deadline)
{
    Exchange *exchange = deadline->data;
    if (exchange->expired && exchange->place == IN_RUN && !exchange->plan.is_under_way &&
        listener_hears_nothing(exchange->dispatcher->listener)) {
        runs_leave(exchange->dispatcher->runs, &exchange->seat);
        refuse(exchange, ERR_UNAVAILABLE, "database unavailable: no answer within the wait");
        return;
    }
    exchange->expired = true;
    wake(exchange);
}

/* False if its token has too many waiting, and it has been refused. */
static bool begin_waiting(Exchange *exchange, int64_t duration, int64_t repeat)
{
    Dispatcher *dispatcher = exchange->dispatcher;
    exchange->deadline = g_new(uv_timer_t, 1);
    uv_timer_init(dispatcher->loop, exchange->deadline);
    exchange->deadline->data = exchange;
    uv_update_time(dispatcher->loop);
    uv_timer_start(exchange->deadline, on_deadline, (uint64_t)MAX(duration, 0), (uint64_t)repeat);
    if (count_waiter(exchange, 1) <= dispatcher->limits.most_waiters)
        return true;
    refuse(exchange, ERR_TOO_MANY, "this token has too many requests waiting; see max-waiters");
    return false;
}

static void park(Exchange *exchange, const Reply *reply)
{
    exchange->place = PARKED;
    parking_add(exchange->dispatcher->parking, exchange, reply->topics);
}

/* An answer can change while its index does not rise: an import brings its own, older indexes, and
 * a 404 may have none. So the answer itself is compared too, unless the client asked for a future
 * index. */
static bool should_wait(Exchange *exchange, const Result *result)
{
    if (exchange->expired || exchange->dispatcher->hurrying ||
        !answer_is_old(result->reply, &exchange->plan))
        return false;
    if (!exchange->deadline) {
        exchange->first_answer = result->digest;
        exchange->from_the_future =
            exchange->plan.index > MAX(exchange->dispatcher->seen, result->reply->index);
    }
    return exchange->from_the_future || g_str_equal(exchange->first_answer.hex, result->digest.hex);
}

/* A stream takes its next piece only when the last has gone out, so a slow reader holds one. */
static void on_sent(void *holder)
{
    Exchange *exchange = holder;
    exchange->place = PARKED;
    if (exchange->has_news)
        wake(exchange);
}

static void stream(Exchange *exchange, const Result *result)
{
    Reply *reply = result->reply;
    if (!reply->goes_on || (exchange->dispatcher->hurrying && exchange->plan.is_under_way)) {
        connection_end(exchange->connection);
        end_exchange(exchange);
        return;
    }
    if (!exchange->deadline && !begin_waiting(exchange, HEARTBEAT_MS, HEARTBEAT_MS))
        return;
    if (!exchange->plan.is_under_way)
        metric_request(exchange->plan.name, reply->status, -1);
    exchange->plan.is_under_way = true;
    exchange->plan.cursor = reply->cursor;
    exchange->expired = false;
    park(exchange, reply);
    exchange->place = SENDING;
    exchange->has_news = reply->has_more || result->overtaken || exchange->dispatcher->hurrying;
    connection_send_piece(exchange->connection, reply);
}

static void deliver(void *data, const Result *result)
{
    Exchange *exchange = data;
    Reply *reply = result->reply;
    if (result->is_first && result->may_keep && reply->may_be_kept && reply->status == 200 &&
        !exchange->plan.index)
        cache_add(exchange->dispatcher->cache, result->request, reply);

    const int64_t left = exchange->plan.wait - (clock_steady() - exchange->began_at);
    if (reply->goes_on || exchange->plan.is_under_way)
        stream(exchange, result);
    else if (!should_wait(exchange, result))
        finish(exchange, reply, reply->index);
    else if (!exchange->deadline && !begin_waiting(exchange, left / MILLISECOND + 1, TICK_MS))
        return;
    else if (result->overtaken)
        submit(exchange);
    else
        park(exchange, reply);
}

static void answer_from_cache(Exchange *exchange)
{
    Cache *cache = exchange->dispatcher->cache;
    g_autoptr(Reply) reply = cache_find(cache, exchange->request);
    metric_add(reply ? METRIC_CACHE_HITS : METRIC_CACHE_MISSES, 1);
    if (reply)
        finish(exchange, reply_ref(reply), cache_index_of(cache, reply));
    else
        submit(exchange);
}

/* A consistent read may have a kept reply only after a catch-up that began after it arrived. A miss
 * needs none, since the handler reads the database itself. */
static void begin(Exchange *exchange)
{
    Dispatcher *dispatcher = exchange->dispatcher;
    const bool may_be_kept = exchange->plan.may_be_kept && !exchange->plan.index;
    const bool is_kept = may_be_kept && listener_is_hearing(dispatcher->listener) &&
                         cache_find(dispatcher->cache, exchange->request);
    if (!is_kept) {
        metric_add(METRIC_CACHE_MISSES, may_be_kept);
        submit(exchange);
    } else if (exchange->plan.stale) {
        answer_from_cache(exchange);
    } else {
        exchange->place = AT_BARRIER;
        exchange->round = listener_catch_up(dispatcher->listener);
        g_queue_push_tail_link(&dispatcher->barrier, &exchange->seat.link);
    }
}

void dispatcher_caught_up(Dispatcher *dispatcher, int64_t round, bool succeeded)
{
    dispatcher->ticks_at_barrier = 0;
    for (Exchange *next;
         (next = g_queue_peek_head(&dispatcher->barrier)) && next->round <= round;) {
        g_queue_pop_head_link(&dispatcher->barrier);
        (succeeded ? answer_from_cache : submit)(next);
    }
}

/* A listener whose connection has frozen is slow to find out, and reads need not wait for that. */
static void on_tick(uv_timer_t *tick)
{
    Dispatcher *dispatcher = tick->data;
    if (dispatcher->barrier.length && ++dispatcher->ticks_at_barrier > 2)
        dispatcher_caught_up(dispatcher, INT64_MAX, false);
    cache_sweep(dispatcher->cache);
    metric_set(METRIC_CACHE_BYTES, (int64_t)cache_bytes(dispatcher->cache));
}

static void on_request(void *data, Connection *connection, char **variables, GBytes *body)
{
    Dispatcher *dispatcher = data;
    const Application *application = dispatcher->application;
    g_autoptr(GError) error = NULL;
    g_autoptr(Request) request = request_new(variables, body, &error);
    Plan plan = {0};
    if (!request || !application->plan(application->data, request, &plan, &error)) {
        g_autoptr(Reply) refusal = answer_refusal(request, error);
        metric_request(plan.name, refusal->status, 0);
        connection_reply(connection, refusal, (Stamp){0});
        return;
    }
    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){dispatcher, connection,     g_steal_pointer(&request),
                           plan,       clock_steady(), .seat.link.data = exchange};
    connection_hold(connection, exchange);
    begin(exchange);
}

static void on_hangup(void *holder)
{
    Exchange *exchange = holder;
    Dispatcher *dispatcher = exchange->dispatcher;
    if (exchange->place == AT_BARRIER)
        g_queue_unlink(&dispatcher->barrier, &exchange->seat.link);
    else if (exchange->place == IN_RUN)
        runs_leave(dispatcher->runs, &exchange->seat);
    else
        parking_remove(dispatcher->parking, exchange);
    end_exchange(exchange);
}

static void wake_touched(Dispatcher *dispatcher, const Changes *changes, bool for_good)
{
    g_autoptr(GList) touched = parking_find(dispatcher->parking, changes);
    for (const GList *link = touched; link; link = link->next) {
        ((Exchange *)link->data)->expired |= for_good;
        wake(link->data);
    }
}

/* After a failover or a restore, the indexes that clients wait on may be long in coming again. */
void dispatcher_wake(Dispatcher *dispatcher, Changes *changes)
{
    const bool went_back = changes->index < dispatcher->seen;
    dispatcher->seen = changes->index;
    runs_hear(dispatcher->runs, changes);
    cache_evict(dispatcher->cache, changes);
    wake_touched(dispatcher, changes, went_back);
}

void dispatcher_hurry(Dispatcher *dispatcher)
{
    dispatcher->hurrying = true;
    uv_close((uv_handle_t *)&dispatcher->tick, NULL);
    dispatcher_caught_up(dispatcher, INT64_MAX, false);
    wake_touched(dispatcher, NULL, false);
}

GatewayCallbacks dispatcher_callbacks(Dispatcher *dispatcher)
{
    return (GatewayCallbacks){dispatcher, on_request, on_hangup, on_sent};
}

void dispatcher_set_listener(Dispatcher *dispatcher, Listener *listener)
{
    dispatcher->listener = listener;
}

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool,
                           DispatchLimits limits)
{
    Dispatcher *dispatcher = g_new(Dispatcher, 1);
    *dispatcher = (Dispatcher){.loop = loop,
                               .application = application,
                               .limits = limits,
                               .runs = runs_new(application, pool, deliver),
                               .cache = cache_new(limits.cache_bytes),
                               .parking = parking_new(),
                               .waiters = g_hash_table_new_full(g_str_hash, g_str_equal,
                                                                (GDestroyNotify)secret_free, NULL)};
    uv_timer_init(loop, &dispatcher->tick);
    dispatcher->tick.data = dispatcher;
    uv_timer_start(&dispatcher->tick, on_tick, TICK_MS, TICK_MS);
    return dispatcher;
}

void dispatcher_free(Dispatcher *dispatcher)
{
    runs_free(dispatcher->runs);
    cache_free(dispatcher->cache);
    parking_free(dispatcher->parking);
    g_hash_table_unref(dispatcher->waiters);
    g_free(dispatcher);
}
