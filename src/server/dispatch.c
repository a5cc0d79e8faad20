#include "server/dispatch.h"

#include "base/clock.h"
#include "server/answer.h"
#include "server/parking.h"

struct Dispatcher {
    uv_loop_t *loop;
    const Application *application;
    Pool *pool;
    Parking *parking;
    GHashTable *joinable; /* request to the queued run that an equal read may share */
    GQueue running;
    int64_t seen; /* the counter, as last heard */
    bool hurrying;
};

/* One call of a handler, for one or more exchanges. */
typedef struct {
    PoolJob job;
    Dispatcher *dispatcher;
    Request *request;
    Plan plan;
    GQueue exchanges;
    GPtrArray *meanwhile; /* the changes heard since it started; NULL until then */
    Reply *reply;
    Digest digest;
} Run;

/* A request that has not been answered. It is either in a run or parked. */
typedef struct {
    Dispatcher *dispatcher;
    Connection *connection;
    Request *request;
    Plan plan;
    Run *run;
    GList link; /* in the run */
    uv_timer_t deadline;
    bool expired;
    bool has_waited;
    bool from_the_future; /* it gave an index that no write has reached */
    Digest first_answer;
} Exchange;

static void submit(Exchange *exchange);

static guint hash_request(const void *request)
{
    return g_str_hash(((const Request *)request)->uri);
}

static gboolean equal_requests(const void *one, const void *other)
{
    const Request *a = one, *b = other;
    return g_str_equal(a->uri, b->uri) && a->takes_gzip == b->takes_gzip &&
           secret_equal(a->token, b->token) &&
           (a->body && b->body ? g_bytes_equal(a->body, b->body) : a->body == b->body);
}

static void free_exchange(uv_handle_t *deadline)
{
    Exchange *exchange = deadline->data;
    request_unref(exchange->request);
    g_free(exchange);
}

static void end_exchange(Exchange *exchange)
{
    uv_close((uv_handle_t *)&exchange->deadline, free_exchange);
}

static void close_to_joiners(Run *run)
{
    if (g_hash_table_lookup(run->dispatcher->joinable, run->request) == run)
        g_hash_table_remove(run->dispatcher->joinable, run->request);
}

static bool has_started(const Run *run)
{
    return run->meanwhile != NULL;
}

static void free_run(Run *run)
{
    request_unref(run->request);
    g_clear_pointer(&run->meanwhile, g_ptr_array_unref);
    g_clear_pointer(&run->reply, reply_unref);
    g_free(run);
}

static void on_run_start(PoolJob *job)
{
    Run *run = (Run *)job;
    close_to_joiners(run);
    run->meanwhile = g_ptr_array_new_with_free_func((GDestroyNotify)changes_unref);
    g_queue_push_tail(&run->dispatcher->running, run);
}

static void work(PoolJob *job, Db *db)
{
    Run *run = (Run *)job;
    run->reply =
        answer_run(run->dispatcher->application, run->request, &run->plan, db, &run->digest);
}

/* A commit may have landed after the handler read, and been heard before its client is parked. */
static bool was_overtaken(const Run *run)
{
    for (guint i = 0; has_started(run) && i < run->meanwhile->len; i++)
        if (changes_touch(run->meanwhile->pdata[i], run->reply->topics))
            return true;
    return false;
}

/* An answer can change while its index does not rise: an import brings its own, older indexes, and
 * a 404 may have none. So the answer itself is compared too, unless the client asked for a future
 * index. */
static bool should_wait(Exchange *exchange, const Run *run)
{
    if (exchange->expired || exchange->dispatcher->hurrying ||
        !answer_is_old(run->reply, &exchange->plan))
        return false;

    if (!exchange->has_waited) {
        exchange->has_waited = true;
        exchange->first_answer = run->digest;
        exchange->from_the_future =
            exchange->plan.index > MAX(exchange->dispatcher->seen, run->reply->index);
    }
    return exchange->from_the_future || g_str_equal(exchange->first_answer.hex, run->digest.hex);
}

static void enqueue(Run *run)
{
    GHashTable *joinable = run->dispatcher->joinable;
    if (run->plan.read && !g_hash_table_contains(joinable, run->request))
        g_hash_table_insert(joinable, run->request, run);
    run->job.lane = run->plan.lane;
    pool_submit(run->dispatcher->pool, &run->job);
}

static void move_to_slow_lane(Run *run)
{
    g_clear_pointer(&run->meanwhile, g_ptr_array_unref);
    g_clear_pointer(&run->reply, reply_unref);
    run->plan.lane = LANE_SLOW;
    enqueue(run);
}

static void on_run_end(PoolJob *job)
{
    Run *run = (Run *)job;
    if (run->reply) {
        g_queue_remove(&run->dispatcher->running, run);
    } else {
        g_autoptr(GError) error = NULL;
        fail(&error, ERR_UNAVAILABLE, "too busy: the request found no free thread in time");
        close_to_joiners(run);
        run->reply = answer_refusal(run->request, error);
    }

    if (run->reply->status == ERR_SLOW && !g_queue_is_empty(&run->exchanges)) {
        move_to_slow_lane(run);
        return;
    }

    const bool overtaken = was_overtaken(run);
    for (GList *link; (link = g_queue_pop_head_link(&run->exchanges));) {
        Exchange *exchange = link->data;
        exchange->run = NULL;
        if (!should_wait(exchange, run)) {
            connection_reply(exchange->connection, run->reply);
            end_exchange(exchange);
        } else if (overtaken) {
            submit(exchange);
        } else {
            parking_add(run->dispatcher->parking, exchange, run->reply->topics);
        }
    }
    free_run(run);
}

static void join(Run *run, Exchange *exchange)
{
    exchange->run = run;
    g_queue_push_tail_link(&run->exchanges, &exchange->link);
}

static void submit(Exchange *exchange)
{
    Dispatcher *dispatcher = exchange->dispatcher;
    Run *run =
        exchange->plan.read ? g_hash_table_lookup(dispatcher->joinable, exchange->request) : NULL;
    if (run) {
        join(run, exchange);
        return;
    }

    run = g_new(Run, 1);
    *run = (Run){.job = {.on_start = on_run_start, .work = work, .on_end = on_run_end},
                 .dispatcher = dispatcher,
                 .request = request_ref(exchange->request),
                 .plan = exchange->plan};
    join(run, exchange);
    enqueue(run);
}

static void unpark(Exchange *exchange)
{
    parking_remove(exchange->dispatcher->parking, exchange);
    submit(exchange);
}

static void on_deadline(uv_timer_t *deadline)
{
    Exchange *exchange = deadline->data;
    exchange->expired = true;
    if (!exchange->run)
        unpark(exchange);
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
        connection_reply(connection, refusal);
        return;
    }

    Exchange *exchange = g_new(Exchange, 1);
    *exchange = (Exchange){.dispatcher = dispatcher,
                           .connection = connection,
                           .request = g_steal_pointer(&request),
                           .plan = plan,
                           .link.data = exchange};
    uv_timer_init(dispatcher->loop, &exchange->deadline);
    exchange->deadline.data = exchange;
    if (plan.index > 0) {
        uv_update_time(dispatcher->loop);
        uv_timer_start(&exchange->deadline, on_deadline, (uint64_t)(plan.wait / MILLISECOND) + 1,
                       0);
    }
    connection_hold(connection, exchange);
    submit(exchange);
}

static void on_hangup(void *holder)
{
    Exchange *exchange = holder;
    Run *run = exchange->run;
    if (run)
        g_queue_unlink(&run->exchanges, &exchange->link);
    else
        parking_remove(exchange->dispatcher->parking, exchange);

    if (run && !has_started(run) && g_queue_is_empty(&run->exchanges)) {
        close_to_joiners(run);
        pool_cancel(run->dispatcher->pool, &run->job);
        free_run(run);
    }
    end_exchange(exchange);
}

static void unpark_touched(Dispatcher *dispatcher, const Changes *changes)
{
    g_autoptr(GList) touched = parking_find(dispatcher->parking, changes);
    for (const GList *link = touched; link; link = link->next)
        unpark(link->data);
}

void dispatcher_wake(Dispatcher *dispatcher, Changes *changes)
{
    dispatcher->seen = changes->index;
    for (const GList *link = dispatcher->running.head; link; link = link->next)
        g_ptr_array_add(((Run *)link->data)->meanwhile, changes_ref(changes));
    unpark_touched(dispatcher, changes);
}

void dispatcher_hurry(Dispatcher *dispatcher)
{
    dispatcher->hurrying = true;
    unpark_touched(dispatcher, NULL);
}

GatewayCallbacks dispatcher_callbacks(Dispatcher *dispatcher)
{
    return (GatewayCallbacks){.data = dispatcher, .on_request = on_request, .on_hangup = on_hangup};
}

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool)
{
    Dispatcher *dispatcher = g_new(Dispatcher, 1);
    *dispatcher = (Dispatcher){.loop = loop,
                               .application = application,
                               .pool = pool,
                               .parking = parking_new(),
                               .joinable = g_hash_table_new(hash_request, equal_requests)};
    return dispatcher;
}

void dispatcher_free(Dispatcher *dispatcher)
{
    parking_free(dispatcher->parking);
    g_hash_table_unref(dispatcher->joinable);
    g_free(dispatcher);
}
