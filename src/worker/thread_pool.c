#include "worker/thread_pool.h"

#include "base/clock.h"
#include "worker/lane_shares.h"

enum { LINGER_MS = 3 };

typedef struct {
    Pool *pool;
    GThread *thread;
    GAsyncQueue *inbox;
    PoolWork *work;
} Thread;

struct Pool {
    DbOptions database, replica;
    Thread *threads;
    int count;
    GQueue idle; /* last in, first out: a quiet worker keeps to one connection */
    GQueue queued[LANE_COUNT];
    int running[LANE_COUNT];
    GAsyncQueue *finished; /* of threads */
    uv_async_t signal;
    uv_prepare_t starting; /* before the loop next waits */
    GQueue lingering;
    uv_timer_t linger_timer; /* runs out for the first of those, and ends the wait of all */
    bool closing;
};

static PoolWork quit;

static void *run_thread(void *data)
{
    Thread *thread = data;
    g_autoptr(Db) db = db_new(thread->pool->database);
    g_autoptr(Db) replica = thread->pool->replica.address ? db_new(thread->pool->replica) : NULL;
    Databases databases = {db, replica};
    for (PoolWork *work; (work = g_async_queue_pop(thread->inbox)) != &quit;) {
        work->run(work, &databases);
        g_async_queue_push(thread->pool->finished, thread);
        uv_async_send(&thread->pool->signal);
    }
    return NULL;
}

/* The work that has waited longest, among the lanes that have room. Urgent work goes first. */
static PoolWork *next_work(Pool *pool)
{
    PoolWork *oldest = NULL;
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        PoolWork *work = g_queue_peek_head(&pool->queued[lane]);
        if (work && lane_has_room(lane, pool->running, pool->count) &&
            (!oldest || lane_is_urgent(lane) || work->queued_at < oldest->queued_at))
            oldest = work;
    }
    return oldest;
}

static void dequeue(Pool *pool, PoolWork *work)
{
    g_queue_unlink(&pool->queued[work->lane], &work->link);
}

static void start_queued(Pool *pool)
{
    for (PoolWork *work; !g_queue_is_empty(&pool->idle) && (work = next_work(pool));) {
        Thread *thread = g_queue_pop_head(&pool->idle);
        dequeue(pool, work);
        pool->running[work->lane]++;
        thread->work = work;
        if (work->on_start)
            work->on_start(work);
        g_async_queue_push(thread->inbox, work);
    }
}

static void on_starting(uv_prepare_t *starting)
{
    uv_prepare_stop(starting);
    start_queued(starting->data);
}

static void drop_overdue(Pool *pool)
{
    const int64_t overdue = clock_steady() - pool->database.timeout;
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        PoolWork *work;
        while ((work = g_queue_peek_head(&pool->queued[lane])) && work->queued_at < overdue) {
            dequeue(pool, work);
            work->on_end(work);
        }
    }
}

static void submit_lingering(uv_timer_t *timer)
{
    Pool *pool = timer->data;
    for (PoolWork *work; (work = g_queue_pop_head(&pool->lingering));)
        pool_submit(pool, work);
}

static void on_finished(uv_async_t *signal)
{
    Pool *pool = signal->data;
    drop_overdue(pool);
    for (Thread *thread; (thread = g_async_queue_try_pop(pool->finished));) {
        PoolWork *work = g_steal_pointer(&thread->work);
        pool->running[work->lane]--;
        g_queue_push_head(&pool->idle, thread);
        start_queued(pool);
        work->on_end(work);
    }

    if (!pool->closing)
        return;
    submit_lingering(&pool->linger_timer);
    start_queued(pool);
    if ((int)pool->idle.length == pool->count) {
        for (int i = 0; i < pool->count; i++) {
            g_async_queue_push(pool->threads[i].inbox, &quit);
            g_thread_join(pool->threads[i].thread);
        }
        uv_close((uv_handle_t *)signal, NULL);
        uv_close((uv_handle_t *)&pool->starting, NULL);
        uv_close((uv_handle_t *)&pool->linger_timer, NULL);
    }
}

Pool *pool_new(uv_loop_t *loop, int threads, DbOptions database, DbOptions replica)
{
    Pool *pool = g_new0(Pool, 1);
    pool->database = database;
    pool->replica = replica;
    pool->count = threads;
    pool->threads = g_new0(Thread, threads);
    pool->finished = g_async_queue_new();
    uv_async_init(loop, &pool->signal, on_finished);
    uv_prepare_init(loop, &pool->starting);
    uv_timer_init(loop, &pool->linger_timer);
    pool->signal.data = pool->starting.data = pool->linger_timer.data = pool;

    for (Thread *thread = pool->threads; thread < pool->threads + threads; thread++) {
        thread->pool = pool;
        thread->inbox = g_async_queue_new();
        thread->thread = g_thread_new("handler", run_thread, thread);
        g_queue_push_tail(&pool->idle, thread);
    }
    return pool;
}

void pool_submit(Pool *pool, PoolWork *work)
{
    work->link = (GList){.data = work};
    work->queued_at = clock_steady();
    g_queue_push_tail_link(&pool->queued[work->lane], &work->link);
    uv_prepare_start(&pool->starting, on_starting);
}

void pool_linger(Pool *pool, PoolWork *work)
{
    if (g_queue_is_empty(&pool->lingering))
        uv_timer_start(&pool->linger_timer, submit_lingering, LINGER_MS, 0);
    g_queue_push_tail(&pool->lingering, work);
}

void pool_hasten(Pool *pool, PoolWork *work)
{
    if (g_queue_remove(&pool->lingering, work))
        pool_submit(pool, work);
}

void pool_cancel(Pool *pool, PoolWork *work)
{
    dequeue(pool, work);
}

void pool_close(Pool *pool)
{
    pool->closing = true;
    uv_async_send(&pool->signal);
}

void pool_free(Pool *pool)
{
    for (int i = 0; i < pool->count; i++)
        g_async_queue_unref(pool->threads[i].inbox);
    g_async_queue_unref(pool->finished);
    g_queue_clear(&pool->idle);
    g_free(pool->threads);
    g_free(pool);
}
