#include "worker/dispatch.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "worker/batcher.h"
#include "worker/cache/read_barrier.h"
#include "worker/cache/topic_index.h"
#include "worker/execute.h"
#include "worker/fastcgi/body_budget.h"
#include "worker/mirror_barrier.h"
#include "worker/request_state.h"

enum { HEARTBEAT_MS = 10000, TICK_MS = 250 };

/* In a mirror: how long a read that Nomad cannot answer waits for the copy, and how long a blocking
 * query whose reply has changed waits for its index to follow. */
#define PATIENCE_WITH_COPY (3 * SECOND)
enum { PATIENCE_WITH_INDEX_MS = 2000 };

struct Dispatcher {
    uv_loop_t *loop;
    const Application *application;
    DispatchLimits limits;
    Listener *listener;
    Batcher *batcher;
    Cache *cache;
    ReadBarrier *barrier;
    MirrorBarrier *mirror_barrier;
    GQueue forwardable; /* the requests that Nomad could answer too */
    TopicIndex *watchers;
    TopicIndex *to_retry; /* the parked requests whose last run met an outage */
    BodyBudget *body_budget;
    GHashTable *waiters; /* a token to how many of its requests wait */
    uv_timer_t tick;
    int64_t seen; /* the counter, as last heard */
    bool is_draining;
};

/* What a blocking query's later replies are compared with. Set by its first run. */
typedef struct {
    uint32_t checksum;   /* of the first reply */
    bool is_index_ahead; /* the client gave an index that no write had reached */
    bool awaits_index;   /* a mirror's reply has changed, and its index has not */
} Baseline;

/* A request, from its arrival until the last of its reply is handed to the connection. */
typedef struct {
    Dispatcher *dispatcher;
    Connection *connection;
    Request *request;
    size_t body_size;
    RequestPolicy policy;
    int64_t began_at;
    RequestState state; /* only move() changes it */
    PendingRead at_barrier;
    Subscriber subscriber;
    Rights *known;      /* its caller's, while it subscribes with them */
    Result unconfirmed; /* whose reply it holds while it learns if it still has those rights */
    Watcher watcher, retrier;
    uv_timer_t *timer; /* a blocking query's deadline or a stream's heartbeat; otherwise NULL */
    Baseline baseline;

    /* Only in a mirror. */
    MirroredRead at_mirror_barrier;
    GList among_forwardable; /* its `data` is NULL unless it is one */
    enum { COPY_UNCHECKED, COPY_UP_TO_DATE, COPY_IN_DOUBT } copy;
} Exchange;

static const char *waiter_key(const Exchange *exchange)
{
    return exchange->request->token ? exchange->request->token : "";
}

static int waiters_of_token(const Exchange *exchange)
{
    return GPOINTER_TO_INT(
        g_hash_table_lookup(exchange->dispatcher->waiters, waiter_key(exchange)));
}

static void count_waiter(const Exchange *exchange, int change)
{
    GHashTable *waiters = exchange->dispatcher->waiters;
    const int count = waiters_of_token(exchange) + change;
    if (count)
        g_hash_table_insert(waiters, g_strdup(waiter_key(exchange)), GINT_TO_POINTER(count));
    else
        g_hash_table_remove(waiters, waiter_key(exchange));
}

/* Changes a request's state, and with it the count of waiters and the index of topics. */
static void move(Exchange *exchange, RequestState next)
{
    const RequestState last = exchange->state;
    request_state_move(&exchange->state, next);
    if (request_state_is_waiting(last) != request_state_is_waiting(next))
        count_waiter(exchange, request_state_is_waiting(next) ? 1 : -1);
    /* One whose handler is running again may be about to end, so the gauge leaves it out. */
    metric_add(METRIC_WAITERS, request_state_is_watching(next) - request_state_is_watching(last));
    if (!request_state_is_watching(next)) {
        topic_index_remove(exchange->dispatcher->watchers, &exchange->watcher);
        topic_index_remove(exchange->dispatcher->to_retry, &exchange->retrier);
    }
}

static void end_exchange(Exchange *exchange)
{
    move(exchange, REQUEST_DONE);
    batcher_unsubscribe(exchange->dispatcher->batcher, &exchange->subscriber);
    barrier_leave(exchange->dispatcher->barrier, &exchange->at_barrier);
    mirror_barrier_leave(&exchange->at_mirror_barrier);
    if (exchange->among_forwardable.data)
        g_queue_unlink(&exchange->dispatcher->forwardable, &exchange->among_forwardable);
    if (exchange->timer)
        uv_close((uv_handle_t *)exchange->timer, (uv_close_cb)g_free);
    g_clear_pointer(&exchange->known, rights_unref);
    g_clear_pointer(&exchange->unconfirmed.reply, reply_unref);
    request_unref(exchange->request);
    g_free(exchange);
}

static MirrorStatus mirror_status(const Dispatcher *dispatcher)
{
    return dispatcher->application->mirror_status(dispatcher->application->data);
}

/* Hands the request on to Nomad, and ends it; false if it stays here. A stream that is under way
 * can only be ended, and its client then asks again. */
static bool forward(Exchange *exchange, bool is_last_resort)
{
    const Application *application = exchange->dispatcher->application;
    const RequestPolicy *policy = &exchange->policy;
    if (!policy->may_forward || exchange->state == REQUEST_STREAM_SENDING ||
        exchange->state == REQUEST_STREAM_SENDING_WOKEN)
        return false;
    const int64_t wait_left = request_state_is_waiting(exchange->state)
                                  ? MAX(exchange->began_at + policy->wait - clock_steady(), 1)
                                  : 0;
    const Listener *listener = exchange->dispatcher->listener;
    g_autoptr(Reply) reply = application->forward(
        application->data, exchange->request, policy,
        (Handover){wait_left, is_last_resort,
                   !listener_is_hearing(listener) || listener_hears_nothing(listener)});
    if (!reply)
        return false;
    if (policy->is_under_way)
        connection_end(exchange->connection);
    else
        connection_reply(exchange->connection, reply, (Stamp){0});
    end_exchange(exchange);
    return true;
}

static Stamp stamp_of(const Exchange *exchange, const Reply *reply, int64_t index)
{
    const MirrorStatus mirror = mirror_status(exchange->dispatcher);
    const bool is_in_doubt = exchange->copy == COPY_IN_DOUBT || reply->is_partial;
    if (exchange->copy == COPY_UP_TO_DATE && !is_in_doubt)
        return (Stamp){index};
    return (Stamp){index, mirror.lag, mirror.is_behind || is_in_doubt};
}

/* In a mirror Nomad has the last word on a miss, a refusal or a failure. */
static void finish(Exchange *exchange, Reply *reply, int64_t index)
{
    const bool has_waited = request_state_is_waiting(exchange->state);
    const bool is_doubtful =
        reply->status >= (has_waited ? ERR_INTERNAL : ERR_INVALID) && reply->status != ERR_TOO_MANY;
    if (is_doubtful && forward(exchange, true))
        return;
    if (!reply->is_handed_over)
        metric_request(exchange->policy.name, reply->status,
                       has_waited ? -1 : clock_steady() - exchange->began_at);
    connection_reply(exchange->connection, reply, stamp_of(exchange, reply, index));
    end_exchange(exchange);
}

static void refuse(Exchange *exchange, ErrorCode code, const char *message)
{
    g_autoptr(GError) error = NULL;
    fail(&error, code, "%s", message);
    g_autoptr(Reply) reply = execute_refusal(exchange->request, error);
    finish(exchange, reply, 0);
}

static void set_timer(Exchange *exchange, uv_timer_cb on_due, int64_t milliseconds, int64_t repeat)
{
    uv_loop_t *loop = exchange->dispatcher->loop;
    if (!exchange->timer) {
        exchange->timer = g_new(uv_timer_t, 1);
        uv_timer_init(loop, exchange->timer);
        exchange->timer->data = exchange;
    }
    uv_update_time(loop);
    uv_timer_start(exchange->timer, on_due, (uint64_t)milliseconds, (uint64_t)repeat);
}

static void on_deadline(uv_timer_t *timer);

/* A read that the cache answers at once never needs its timer. */
static void ensure_deadline(Exchange *exchange)
{
    const int64_t left = exchange->began_at + exchange->policy.wait - clock_steady();
    if (exchange->policy.index && !exchange->timer)
        set_timer(exchange, on_deadline, MAX(left, 0) / MILLISECOND + 1, TICK_MS);
}

/* `known` is as in WorkItem. */
static void subscribe(void *data, Rights *known, bool is_caught_up)
{
    Exchange *exchange = data;
    exchange->policy.is_caught_up = is_caught_up;
    exchange->known = known ? rights_ref(known) : NULL;
    ensure_deadline(exchange);
    if (!batcher_subscribe(exchange->dispatcher->batcher, &exchange->subscriber, exchange->request,
                           &exchange->policy, known, request_state_is_waiting(exchange->state)))
        refuse(exchange, ERR_UNAVAILABLE, "too busy: this worker's queue is full");
}

/* Gets the request a result, from the cache or from its handler. It may end before this returns. */
static void seek_result(Exchange *exchange, bool needs_catch_up)
{
    if (exchange->policy.audience)
        barrier_enter(exchange->dispatcher->barrier, &exchange->at_barrier, needs_catch_up);
    else
        subscribe(exchange, NULL, false);
}

/* A change wakes a waiter after a catch-up, so of its later runs only the last needs another. Once
 * it has waited it reads from the primary, where that change is. */
static void run(Exchange *exchange, RequestState next)
{
    move(exchange, next);
    exchange->policy.stale = false;
    seek_result(exchange, next != REQUEST_RECHECKING);
}

/* Moves the request to a state in which a change to its reply or to its rights wakes it. */
static void watch(Exchange *exchange, RequestState next, const Result *result)
{
    move(exchange, next);
    topic_index_add(exchange->dispatcher->watchers, &exchange->watcher, result->reply->topics);
    if (result->rights)
        topic_index_add(exchange->dispatcher->watchers, &exchange->watcher, result->rights->topics);
}

/* Has a watching request run again. Any other is about to run, or running. */
static void wake(Exchange *exchange)
{
    if (exchange->state == REQUEST_PARKED)
        run(exchange, REQUEST_RECHECKING);
    else if (exchange->state == REQUEST_STREAM_PARKED)
        run(exchange, REQUEST_STREAM_RUNNING);
    else if (exchange->state == REQUEST_STREAM_SENDING)
        move(exchange, REQUEST_STREAM_SENDING_WOKEN);
}

/* The deadline repeats after it has passed, so that a frozen database cannot hold the last run. */
static void on_deadline(uv_timer_t *timer)
{
    Exchange *exchange = timer->data;
    if (exchange->state == REQUEST_FIRST_RUN)
        move(exchange, REQUEST_FIRST_RUN_EXPIRED);
    else if (exchange->state == REQUEST_RECHECKING)
        move(exchange, REQUEST_LAST_RUN);
    else if (exchange->state == REQUEST_PARKED)
        run(exchange, REQUEST_LAST_RUN);
    else if (listener_hears_nothing(exchange->dispatcher->listener))
        refuse(exchange, ERR_UNAVAILABLE, "database unavailable: no answer within the wait");
}

static void on_heartbeat(uv_timer_t *timer)
{
    Exchange *exchange = timer->data;
    exchange->policy.is_idle = true;
    wake(exchange);
}

/* False if the request's token has too many waiting. The request has then been refused. */
static bool admit_waiter(Exchange *exchange)
{
    if (request_state_is_waiting(exchange->state) ||
        waiters_of_token(exchange) < exchange->dispatcher->limits.most_waiters)
        return true;
    refuse(exchange, ERR_TOO_MANY, "this token has too many requests waiting; see max-waiters");
    return false;
}

/* Whether the result's index is not past the one that a blocking query gave. */
static bool was_seen(const Result *result, const RequestPolicy *policy)
{
    const Reply *reply = result->reply;
    return policy->index > 0 && reply->index_kind == INDEX_READ && result->index <= policy->index &&
           !reply->unseen;
}

/* Whether a blocking query goes on waiting after this run.
 *
 * A reply can change while its index does not rise: an import brings its own, older indexes, and a
 * 404 may have none. So the bodies are compared too, unless the client asked for a future index.
 *
 * A 404 that stays the same is waited out even if its index rises. That index is the table's, so a
 * write to a record that is concealed from the caller raises it, and a reply would reveal that. */
static bool should_wait(const Exchange *exchange, const Result *result)
{
    const RequestPolicy *policy = &exchange->policy;
    if (exchange->dispatcher->is_draining)
        return false;
    if (exchange->state == REQUEST_FIRST_RUN)
        return was_seen(result, policy);
    if (exchange->state != REQUEST_RECHECKING)
        return false;

    const Reply *reply = result->reply;
    const bool is_same = exchange->baseline.checksum == reply->checksum;
    if (was_seen(result, policy))
        return is_same || exchange->baseline.is_index_ahead || reply->is_mirrored;
    return is_same && reply->index_kind == INDEX_READ && reply->status == ERR_NOT_FOUND;
}

/* A mirror may store a record before it can raise the table's index, and Nomad's clients pass over
 * a reply whose index has not risen. It is raised soon, unless the change was a deletion that the
 * mirror found late. */
static void await_index(Exchange *exchange, const Result *result)
{
    Baseline *baseline = &exchange->baseline;
    const int64_t left = exchange->began_at + exchange->policy.wait - clock_steady();
    if (baseline->awaits_index || baseline->checksum == result->reply->checksum ||
        exchange->policy.index != result->index || left < PATIENCE_WITH_INDEX_MS * MILLISECOND)
        return;
    baseline->awaits_index = true;
    set_timer(exchange, on_deadline, PATIENCE_WITH_INDEX_MS, TICK_MS);
}

static void wait_for_change(Exchange *exchange, const Result *result)
{
    if (!admit_waiter(exchange))
        return;
    if (exchange->state == REQUEST_FIRST_RUN) {
        const int64_t latest = MAX(exchange->dispatcher->seen, result->index);
        exchange->baseline = (Baseline){result->reply->checksum, exchange->policy.index > latest};
        exchange->copy = COPY_UNCHECKED;
    }
    if (result->reply->is_mirrored)
        await_index(exchange, result);
    ensure_deadline(exchange);
    if (result->overtaken)
        run(exchange, REQUEST_RECHECKING);
    else
        watch(exchange, REQUEST_PARKED, result);
}

/* A waiter outlasts an outage, and is run again at a tick once the database answers. */
static bool outlasts(const Exchange *exchange, const Result *result)
{
    return exchange->state == REQUEST_RECHECKING && result->reply->status == ERR_UNAVAILABLE &&
           !exchange->dispatcher->is_draining;
}

static void wait_to_retry(Exchange *exchange)
{
    move(exchange, REQUEST_PARKED);
    topic_index_add(exchange->dispatcher->watchers, &exchange->watcher, NULL);
    topic_index_add(exchange->dispatcher->to_retry, &exchange->retrier, NULL);
}

/* A stream's next segment is made only when the last has gone out, so a slow reader holds one. */
static void on_sent(void *holder)
{
    Exchange *exchange = holder;
    if (exchange->state == REQUEST_STREAM_SENDING_WOKEN)
        run(exchange, REQUEST_STREAM_RUNNING);
    else
        move(exchange, REQUEST_STREAM_PARKED);
}

static void stream(Exchange *exchange, const Result *result)
{
    Reply *reply = result->reply;
    const bool is_first = exchange->state != REQUEST_STREAM_RUNNING;
    if (!reply->goes_on || (exchange->dispatcher->is_draining && !is_first)) {
        connection_end(exchange->connection);
        end_exchange(exchange);
        return;
    }
    if (!admit_waiter(exchange))
        return;
    if (is_first) {
        set_timer(exchange, on_heartbeat, HEARTBEAT_MS, HEARTBEAT_MS);
        metric_request(exchange->policy.name, reply->status, -1);
    }
    exchange->policy.is_under_way = true;
    exchange->policy.is_idle = false;
    exchange->policy.cursor = reply->cursor;
    watch(exchange, REQUEST_STREAM_SENDING, result);
    if (reply->has_more || result->overtaken || exchange->dispatcher->is_draining)
        wake(exchange);
    connection_send_segment(exchange->connection, reply);
}

/* If the client's index belongs to a write that the database has lost, the first index after the
 * loss, with which it is answered at once. Otherwise 0. An overtaken reply may itself be from
 * before the loss, and an imported record may really have an index in a gap. */
static int64_t index_after_loss(const Exchange *exchange, const Result *result)
{
    const Reply *reply = result->reply;
    return reply->index_kind == INDEX_READ && result->index < exchange->policy.index &&
                   !reply->is_mirrored && !result->overtaken
               ? listener_index_after_loss(exchange->dispatcher->listener, exchange->policy.index)
               : 0;
}

static void answer_or_wait(Exchange *exchange, const Result *result)
{
    Reply *reply = result->reply;
    if ((exchange->copy == COPY_IN_DOUBT || reply->is_partial || reply->status >= ERR_INTERNAL) &&
        !reply->is_handed_over && forward(exchange, true))
        return;
    const int64_t after_loss = index_after_loss(exchange, result);
    if (reply->goes_on || exchange->state == REQUEST_STREAM_RUNNING)
        stream(exchange, result);
    else if (after_loss)
        finish(exchange, reply, after_loss);
    else if (outlasts(exchange, result))
        wait_to_retry(exchange);
    else if (should_wait(exchange, result))
        wait_for_change(exchange, result);
    else
        finish(exchange, reply, result->index);
}

/* A shared result was made for no client's index, and may not do for this one's. */
static void take_result(Exchange *exchange, const Result *result)
{
    RequestPolicy *policy = &exchange->policy;
    if (policy->audience && result->is_from_replica && was_seen(result, policy)) {
        policy->stale = false;
        seek_result(exchange, false);
    } else if (policy->audience && result->reply->has_foreign_index &&
               result->index < policy->index) {
        policy->audience = AUDIENCE_NONE;
        seek_result(exchange, false);
    } else {
        answer_or_wait(exchange, result);
    }
}

static void on_hit(void *data, Reply *reply, Rights *rights)
{
    Exchange *exchange = data;
    take_result(exchange,
                &(Result){reply, cache_index_of(exchange->dispatcher->cache, reply), rights});
}

/* A result that was made for known rights serves only while the caller still has them. */
static void take_if_allowed(Exchange *exchange, const Result *given)
{
    g_autoptr(Rights) known = g_steal_pointer(&exchange->known);
    Result result = *given;
    if (known)
        result.rights = cache_find_rights(exchange->dispatcher->cache, exchange->request->token);
    if (!result.reply ||
        (known && (!result.rights || !g_str_equal(known->key.hex, result.rights->key.hex))))
        seek_result(exchange, false);
    else
        take_result(exchange, &result);
}

/* A result may show a write that the worker has not heard of, and a revocation may have come before
 * that write. So the caller's rights are confirmed by a catch-up first. */
static void on_result(void *data, const Result *result)
{
    Exchange *exchange = data;
    Reply *reply = result->reply;
    if (!exchange->known || !reply || reply->status != 200 || reply->is_mirrored ||
        reply->index <= exchange->dispatcher->seen) {
        take_if_allowed(exchange, result);
        return;
    }
    exchange->unconfirmed = (Result){reply_ref(reply), result->index, .overtaken = true,
                                     .is_from_replica = result->is_from_replica};
    barrier_confirm(exchange->dispatcher->barrier, &exchange->at_barrier);
}

static void on_confirmed(void *data, bool succeeded)
{
    Exchange *exchange = data;
    const Result result = exchange->unconfirmed;
    g_autoptr(Reply) reply = g_steal_pointer(&exchange->unconfirmed.reply);
    if (succeeded) {
        take_if_allowed(exchange, &result);
    } else {
        g_clear_pointer(&exchange->known, rights_unref);
        subscribe(exchange, NULL, false);
    }
}

static void on_mirror_verdict(void *data, bool is_up_to_date)
{
    Exchange *exchange = data;
    exchange->copy = is_up_to_date ? COPY_UP_TO_DATE : COPY_IN_DOUBT;
    if (is_up_to_date)
        seek_result(exchange, !listener_has_heard_all(exchange->dispatcher->listener));
    else if (!forward(exchange, false))
        seek_result(exchange, !exchange->policy.stale);
}

/* A stream starts where the copy is, and misses nothing after that, so it asks nothing. A watch
 * would stay with Nomad for as long as it waits, so it too has patience. */
static void check_copy(Exchange *exchange)
{
    const RequestPolicy *policy = &exchange->policy;
    if (mirror_status(exchange->dispatcher).is_behind) {
        on_mirror_verdict(exchange, false);
    } else if (policy->stale || !policy->audience) {
        seek_result(exchange, false);
    } else {
        const int64_t patience = !policy->may_forward ? PATIENCE_WITH_COPY
                                 : policy->index      ? MIN(policy->wait, PATIENCE_WITH_COPY)
                                                      : 0;
        exchange->at_mirror_barrier = (MirroredRead){
            policy->mirrored_tables, patience ? clock_steady() + patience : 0, {exchange}};
        mirror_barrier_enter(exchange->dispatcher->mirror_barrier, &exchange->at_mirror_barrier);
    }
}

static void begin(Exchange *exchange)
{
    Dispatcher *dispatcher = exchange->dispatcher;
    connection_hold(exchange->connection, exchange);
    move(exchange, REQUEST_FIRST_RUN);
    if (exchange->policy.may_forward) {
        const bool is_cut_off = listener_hears_nothing(dispatcher->listener);
        if ((is_cut_off || exchange->policy.is_forwarded) && forward(exchange, is_cut_off))
            return;
        exchange->among_forwardable.data = exchange;
        g_queue_push_tail_link(&dispatcher->forwardable, &exchange->among_forwardable);
    }
    if (exchange->policy.mirrored_tables)
        check_copy(exchange);
    else
        seek_result(exchange, !exchange->policy.stale);
}

/* Nothing would wake a waiter while the mirror is behind, nor end a run on a frozen database.
 * Ending one request may end others, so each is taken from the queue's head. */
static void rescue_stranded(Dispatcher *dispatcher)
{
    GQueue *queue = &dispatcher->forwardable;
    const bool is_cut_off = listener_hears_nothing(dispatcher->listener);
    if (!queue->length || (!is_cut_off && !mirror_status(dispatcher).is_behind))
        return;
    for (guint left = queue->length; left > 0 && queue->length; left--) {
        Exchange *exchange = queue->head->data;
        g_queue_push_tail_link(queue, g_queue_pop_head_link(queue));
        if (is_cut_off || request_state_is_waiting(exchange->state))
            forward(exchange, true);
    }
}

void dispatcher_hear_mirror(Dispatcher *dispatcher, const Notification *answer)
{
    if (answer->sender == mirror_status(dispatcher).answerer)
        mirror_barrier_hear(dispatcher->mirror_barrier, answer->payload);
}

/* Waking one may end it, but no other. */
static void wake_touched(const TopicIndex *index, const Changes *changes)
{
    g_autoptr(GPtrArray) touched = topic_index_find(index, changes);
    for (guint i = 0; i < touched->len; i++)
        wake(touched->pdata[i]);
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
    rescue_stranded(dispatcher);
    if (listener_is_hearing(dispatcher->listener))
        wake_touched(dispatcher->to_retry, NULL);
    cache_sweep(dispatcher->cache);
    cache_drop_idle(dispatcher->cache, clock_steady());
}

static void on_shortage(void *data)
{
    cache_sweep(((Dispatcher *)data)->cache);
}

/* Reads the body, or past it if `content` is NULL. False if the client has gone; the exchange has
 * then been freed. */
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

/* A body is read into memory only if the route is known and takes one of that size. A GET's is
 * ignored. */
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
    if (policy.audience)
        request_narrow(request, policy.parameters);
    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){.dispatcher = dispatcher,
                           .connection = connection,
                           .request = request_ref(request),
                           .body_size = body_size,
                           .policy = policy,
                           .began_at = clock_steady(),
                           .state = REQUEST_AWAITING_BODY,
                           .at_barrier = {request, &exchange->policy, {exchange}},
                           .subscriber.link.data = exchange,
                           .watcher.link.data = exchange,
                           .retrier.link.data = exchange};
    if (policy.most_body && body_size && request->method != HTTP_GET)
        body_budget_await_room(dispatcher->body_budget, body_size, exchange);
    else if (read_body(exchange, NULL))
        begin(exchange);
}

static void on_hangup(void *exchange)
{
    end_exchange(exchange);
}

void dispatcher_wake(Dispatcher *dispatcher, Changes *changes)
{
    dispatcher->seen = changes->index;
    batcher_hear(dispatcher->batcher, changes);
    cache_evict(dispatcher->cache, changes);
    wake_touched(dispatcher->watchers, changes);
}

void dispatcher_drain(Dispatcher *dispatcher)
{
    dispatcher->is_draining = true;
    uv_close((uv_handle_t *)&dispatcher->tick, NULL);
    body_budget_close(dispatcher->body_budget);
    mirror_barrier_close(dispatcher->mirror_barrier);
    dispatcher_caught_up(dispatcher, INT64_MAX, false);
    wake_touched(dispatcher->watchers, NULL);
}

FastcgiCallbacks dispatcher_callbacks(Dispatcher *dispatcher)
{
    return (FastcgiCallbacks){dispatcher, on_request, on_shortage, on_hangup, on_sent};
}

void dispatcher_set_listener(Dispatcher *dispatcher, Listener *listener)
{
    dispatcher->listener = listener;
    dispatcher->barrier = barrier_new(dispatcher->cache, listener,
                                      (BarrierCallbacks){on_hit, subscribe, on_confirmed});
    dispatcher->mirror_barrier = mirror_barrier_new(dispatcher->loop, listener, on_mirror_verdict);
}

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool,
                           DispatchLimits limits)
{
    Dispatcher *dispatcher = g_new(Dispatcher, 1);
    Cache *cache = cache_new(limits.cache_bytes);
    *dispatcher = (Dispatcher){.loop = loop,
                               .application = application,
                               .limits = limits,
                               .batcher = batcher_new(application, pool, cache, on_result),
                               .cache = cache,
                               .watchers = topic_index_new(),
                               .to_retry = topic_index_new(),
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
    mirror_barrier_free(dispatcher->mirror_barrier);
    cache_free(dispatcher->cache);
    topic_index_free(dispatcher->watchers);
    topic_index_free(dispatcher->to_retry);
    body_budget_free(dispatcher->body_budget);
    g_hash_table_unref(dispatcher->waiters);
    g_free(dispatcher);
}
