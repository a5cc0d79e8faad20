#include "worker/dispatch.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "worker/batcher.h"
#include "worker/cache/read_barrier.h"
#include "worker/cache/topic_index.h"
#include "worker/execute.h"
#include "worker/fastcgi/body_budget.h"

enum { HEARTBEAT_MS = 10000, TICK_MS = 250 };

struct Dispatcher {
    uv_loop_t *loop;
    const Application *application;
    DispatchLimits limits;
    Listener *listener;
    Batcher *batcher;
    Cache *cache;
    ReadBarrier *barrier;
    TopicIndex *watchers;
    BodyBudget *body_budget;
    GHashTable *waiters; /* a token to how many of its requests wait */
    uv_timer_t tick;
    int64_t seen; /* the counter, as last heard */
    bool is_draining;
};

/* A request that has not had all of its answer. */
typedef struct {
    Dispatcher *dispatcher;
    Connection *connection;
    Request *request;
    size_t body_size;
    RequestPolicy policy;
    int64_t began_at;
    enum { AT_BARRIER, IN_RUN, PARKED, SENDING } place;
    PendingRead at_barrier;
    Subscriber subscriber;

    uv_timer_t *deadline; /* NULL unless it may wait */
    bool is_waiter;       /* it has waited */
    bool expired;
    bool has_news;        /* while it was sending */
    bool from_the_future; /* it gave an index that no write has reached */
    Digest first_digest;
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
    barrier_leave(exchange->dispatcher->barrier, &exchange->at_barrier);
    if (exchange->is_waiter)
        count_waiter(exchange, -1);
    if (exchange->deadline)
        uv_close((uv_handle_t *)exchange->deadline, (uv_close_cb)g_free);
    request_unref(exchange->request);
    g_free(exchange);
}

static void finish(Exchange *exchange, Reply *reply, int64_t index)
{
    const Application *application = exchange->dispatcher->application;
    metric_request(exchange->policy.name, reply->status,
                   exchange->is_waiter ? -1 : clock_steady() - exchange->began_at);
    connection_reply(exchange->connection, reply,
                     (Stamp){index, application->lag(application->data)});
    end_exchange(exchange);
}

static void refuse(Exchange *exchange, ErrorCode code, const char *message)
{
    g_autoptr(GError) error = NULL;
    fail(&error, code, "%s", message);
    g_autoptr(Reply) reply = execute_refusal(exchange->request, error);
    finish(exchange, reply, 0);
}

static void submit(Exchange *exchange)
{
    exchange->place = IN_RUN;
    exchange->policy.is_idle = exchange->policy.is_under_way && exchange->expired;
    if (!batcher_subscribe(exchange->dispatcher->batcher, &exchange->subscriber, exchange->request,
                           &exchange->policy, exchange->is_waiter))
        refuse(exchange, ERR_UNAVAILABLE, "too busy: this worker's queue is full");
}

static void wake(Exchange *exchange)
{
    exchange->has_news = exchange->place == SENDING;
    if (exchange->place == PARKED) {
        topic_index_remove(exchange->dispatcher->watchers, exchange);
        submit(exchange);
    }
}

/* A waiter's deadline repeats, so that a frozen database does not hold it for its last read. */
static void on_deadline(uv_timer_t *deadline)
{
    Exchange *exchange = deadline->data;
    if (exchange->expired && exchange->place == IN_RUN && !exchange->policy.is_under_way &&
        listener_hears_nothing(exchange->dispatcher->listener)) {
        batcher_unsubscribe(exchange->dispatcher->batcher, &exchange->subscriber);
        refuse(exchange, ERR_UNAVAILABLE, "database unavailable: no answer within the wait");
        return;
    }
    exchange->expired = true;
    wake(exchange);
}

static void set_deadline(Exchange *exchange, int64_t milliseconds, int64_t repeat)
{
    uv_loop_t *loop = exchange->dispatcher->loop;
    if (!exchange->deadline) {
        exchange->deadline = g_new(uv_timer_t, 1);
        uv_timer_init(loop, exchange->deadline);
        exchange->deadline->data = exchange;
    }
    uv_update_time(loop);
    uv_timer_start(exchange->deadline, on_deadline, (uint64_t)milliseconds, (uint64_t)repeat);
}

/* False if its token has too many waiting, and it has been refused. */
static bool count_as_waiter(Exchange *exchange)
{
    if (exchange->is_waiter)
        return true;
    exchange->is_waiter = true;
    if (count_waiter(exchange, 1) <= exchange->dispatcher->limits.most_waiters)
        return true;
    refuse(exchange, ERR_TOO_MANY, "this token has too many requests waiting; see max-waiters");
    return false;
}

static void park(Exchange *exchange, const Reply *reply)
{
    exchange->place = PARKED;
    topic_index_add(exchange->dispatcher->watchers, exchange, reply->topics);
}

/* A 404's index is its table's. A write to what is concealed from the caller raises it too, and an
 * early answer would tell of that. */
static bool is_still_missing(const Exchange *exchange, const Result *result)
{
    return exchange->is_waiter && reply_is_awaited_404(result->reply, &exchange->policy) &&
           g_str_equal(exchange->first_digest.hex, result->digest.hex);
}

/* An answer can change while its index does not rise: an import brings its own, older indexes, and
 * a 404 may have none. So the answer itself is compared too, unless the client asked for a future
 * index. */
static bool should_wait(Exchange *exchange, const Result *result)
{
    if (exchange->expired || exchange->dispatcher->is_draining ||
        !(reply_was_seen(result->reply, &exchange->policy) || is_still_missing(exchange, result)))
        return false;
    if (!exchange->is_waiter) {
        exchange->first_digest = result->digest;
        exchange->from_the_future =
            exchange->policy.index > MAX(exchange->dispatcher->seen, result->reply->index);
    }
    return exchange->from_the_future || g_str_equal(exchange->first_digest.hex, result->digest.hex);
}

/* A stream takes its next segment only when the last has gone out, so a slow reader holds one. */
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
    if (!reply->goes_on || (exchange->dispatcher->is_draining && exchange->policy.is_under_way)) {
        connection_end(exchange->connection);
        end_exchange(exchange);
        return;
    }
    if (!count_as_waiter(exchange))
        return;
    if (!exchange->policy.is_under_way) {
        set_deadline(exchange, HEARTBEAT_MS, HEARTBEAT_MS);
        metric_request(exchange->policy.name, reply->status, -1);
    }
    exchange->policy.is_under_way = true;
    exchange->policy.cursor = reply->cursor;
    exchange->expired = false;
    park(exchange, reply);
    exchange->place = SENDING;
    exchange->has_news = reply->has_more || result->overtaken || exchange->dispatcher->is_draining;
    connection_send_segment(exchange->connection, reply);
}

/* A client whose index belongs to a lost write is answered at once, with an index that is past the
 * loss. An overtaken reply may itself be from before the loss, and an imported record may really
 * have an index in a gap. */
static int64_t index_after_loss(const Exchange *exchange, const Result *result)
{
    const Reply *reply = result->reply;
    return reply->index_kind == INDEX_READ && reply->index < exchange->policy.index &&
                   !reply->is_mirrored && !result->overtaken
               ? listener_index_after_loss(exchange->dispatcher->listener, exchange->policy.index)
               : 0;
}

static void deliver(void *data, const Result *result)
{
    Exchange *exchange = data;
    Reply *reply = result->reply;
    const int64_t after_loss = index_after_loss(exchange, result);
    if (reply->goes_on || exchange->policy.is_under_way)
        stream(exchange, result);
    else if (after_loss)
        finish(exchange, reply, after_loss);
    else if (!should_wait(exchange, result))
        finish(exchange, reply, reply->index);
    else if (!count_as_waiter(exchange))
        return;
    else if (result->overtaken)
        submit(exchange);
    else
        park(exchange, reply);
}

static void on_hit(void *exchange, Reply *reply, int64_t index)
{
    finish(exchange, reply, index);
}

static void on_miss(void *data, bool is_caught_up)
{
    Exchange *exchange = data;
    exchange->policy.is_caught_up = is_caught_up;
    submit(exchange);
}

static void begin(Exchange *exchange)
{
    const RequestPolicy *policy = &exchange->policy;
    connection_hold(exchange->connection, exchange);
    if (policy->index)
        set_deadline(exchange, policy->wait / MILLISECOND + 1, TICK_MS);
    if (policy->is_cacheable)
        barrier_enter(exchange->dispatcher->barrier, &exchange->at_barrier, policy->stale);
    else
        submit(exchange);
}

void dispatcher_caught_up(Dispatcher *dispatcher, int64_t round, bool succeeded)
{
    barrier_lift(dispatcher->barrier, round, succeeded);
}

static void on_tick(uv_timer_t *tick)
{
    Dispatcher *dispatcher = tick->data;
    barrier_tick(dispatcher->barrier);
    batcher_tick(dispatcher->batcher);
    cache_sweep(dispatcher->cache);
}

static void on_shortage(void *data)
{
    cache_sweep(((Dispatcher *)data)->cache);
}

/* Without `content` the body is passed over. False if the client has gone, and the exchange too. */
static bool read_body(Exchange *exchange, char *content)
{
    if (connection_read_body(exchange->connection, content, exchange->body_size))
        return true;
    end_exchange(exchange);
    return false;
}

static void on_body_turn(void *waiter, GBytes *body, char *content)
{
    Exchange *exchange = waiter;
    exchange->request->body = body;
    if (!read_body(exchange, content))
        return;
    if (body)
        begin(exchange);
    else
        refuse(exchange, ERR_UNAVAILABLE, "too busy with other requests' bodies");
}

/* The body is held only if the route is known, and takes one of that size. A GET's means nothing.
 */
static void on_request(void *data, Connection *connection, char **variables, size_t body_size)
{
    Dispatcher *dispatcher = data;
    const Application *application = dispatcher->application;
    g_autoptr(GError) error = NULL;
    g_autoptr(Request) request = request_new(variables, NULL, &error);
    RequestPolicy policy = {0};
    if (!request || !application->policy(application->data, request, &policy, &error) ||
        (policy.most_body && !body_budget_check_size(body_size, policy.most_body, &error))) {
        if (!connection_read_body(connection, NULL, body_size))
            return;
        g_autoptr(Reply) refusal = execute_refusal(request, error);
        metric_request(policy.name, refusal->status, 0);
        connection_reply(connection, refusal, (Stamp){0});
        return;
    }
    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){.dispatcher = dispatcher,
                           .connection = connection,
                           .request = request_ref(request),
                           .body_size = body_size,
                           .policy = policy,
                           .began_at = clock_steady(),
                           .at_barrier = {request, {exchange}},
                           .subscriber.link.data = exchange};
    if (policy.most_body && body_size && request->method != HTTP_GET)
        body_budget_await_room(dispatcher->body_budget, body_size, exchange);
    else if (read_body(exchange, NULL))
        begin(exchange);
}

static void on_hangup(void *holder)
{
    Exchange *exchange = holder;
    Dispatcher *dispatcher = exchange->dispatcher;
    if (exchange->place == IN_RUN)
        batcher_unsubscribe(dispatcher->batcher, &exchange->subscriber);
    else
        topic_index_remove(dispatcher->watchers, exchange);
    end_exchange(exchange);
}

static void wake_touched(Dispatcher *dispatcher, const Changes *changes)
{
    g_autoptr(GList) touched = topic_index_find(dispatcher->watchers, changes);
    for (const GList *link = touched; link; link = link->next)
        wake(link->data);
}

void dispatcher_wake(Dispatcher *dispatcher, Changes *changes)
{
    dispatcher->seen = changes->index;
    batcher_hear(dispatcher->batcher, changes);
    cache_evict(dispatcher->cache, changes);
    wake_touched(dispatcher, changes);
}

void dispatcher_drain(Dispatcher *dispatcher)
{
    dispatcher->is_draining = true;
    uv_close((uv_handle_t *)&dispatcher->tick, NULL);
    body_budget_close(dispatcher->body_budget);
    dispatcher_caught_up(dispatcher, INT64_MAX, false);
    wake_touched(dispatcher, NULL);
}

FastcgiCallbacks dispatcher_callbacks(Dispatcher *dispatcher)
{
    return (FastcgiCallbacks){dispatcher, on_request, on_shortage, on_hangup, on_sent};
}

void dispatcher_set_listener(Dispatcher *dispatcher, Listener *listener)
{
    dispatcher->listener = listener;
    dispatcher->barrier =
        barrier_new(dispatcher->cache, listener, (BarrierCallbacks){on_hit, on_miss});
}

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool,
                           DispatchLimits limits)
{
    Dispatcher *dispatcher = g_new(Dispatcher, 1);
    Cache *cache = cache_new(limits.cache_bytes);
    *dispatcher = (Dispatcher){.loop = loop,
                               .application = application,
                               .limits = limits,
                               .batcher = batcher_new(application, pool, cache, deliver),
                               .cache = cache,
                               .watchers = topic_index_new(),
                               .body_budget = body_budget_new(loop, on_body_turn),
                               .waiters = g_hash_table_new_full(g_str_hash, g_str_equal,
                                                                (GDestroyNotify)secret_free, NULL)};
    uv_timer_init(loop, &dispatcher->tick);
    dispatcher->tick.data = dispatcher;
    uv_timer_start(&dispatcher->tick, on_tick, TICK_MS, TICK_MS);
    return dispatcher;
}

void dispatcher_free(Dispatcher *dispatcher)
{
    batcher_free(dispatcher->batcher);
    barrier_free(dispatcher->barrier);
    cache_free(dispatcher->cache);
    topic_index_free(dispatcher->watchers);
    body_budget_free(dispatcher->body_budget);
    g_hash_table_unref(dispatcher->waiters);
    g_free(dispatcher);
}
