#include "worker/thread_pool.h"

#include "base/clock.h"

typedef struct {
    Pool *pool;
    GThread *thread;
    GAsyncQueue *inbox;
    PoolJob *job;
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
    bool closing;
};

static PoolJob quit;

static void *serve_jobs(void *data)
{
    Thread *thread = data;
    g_autoptr(Db) db = db_new(thread->pool->database);
    g_autoptr(Db) replica = thread->pool->replica.address ? db_new(thread->pool->replica) : NULL;
    Databases databases = {db, replica};
    for (PoolJob *job; (job = g_async_queue_pop(thread->inbox)) != &quit;) {
        job->work(job, &databases);
        g_async_queue_push(thread->pool->finished, thread);
        uv_async_send(&thread->pool->signal);
    }
    return NULL;
}

/* Writes take turns at the counter anyway: a second thread would only wait there. Slow reads
 * leave that thread, and at least one more. */
static int lane_width(const Pool *pool, Lane lane)
{
    return lane == LANE_WRITE ? 1 : lane == LANE_SLOW ? pool->count / 2 : pool->count;
}

/* The job that has waited longest, among the lanes that have room. */
static PoolJob *next_job(Pool *pool)
{
    PoolJob *oldest = NULL;
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        PoolJob *job = g_queue_peek_head(&pool->queued[lane]);
        if (job && pool->running[lane] < lane_width(pool, lane) &&
            (!oldest || job->queued_at < oldest->queued_at))
            oldest = job;
    }
    return oldest;
}

static void dequeue(Pool *pool, PoolJob *job)
{
    g_queue_unlink(&pool->queued[job->lane], &job->link);
}

static void start_jobs(Pool *pool)
{
    for (PoolJob *job; !g_queue_is_empty(&pool->idle) && (job = next_job(pool));) {
        Thread *thread = g_queue_pop_head(&pool->idle);
        dequeue(pool, job);
        pool->running[job->lane]++;
        thread->job = job;
        if (job->on_start)
            job->on_start(job);
        g_async_queue_push(thread->inbox, job);
    }
}

static void on_starting(uv_prepare_t *starting)
{
    uv_prepare_stop(starting);
    start_jobs(starting->data);
}

static void drop_overdue(Pool *pool)
{
    const int64_t overdue = clock_steady() - pool->database.timeout;
    for (Lane lane = 0; lane < LANE_COUNT; lane++) {
        PoolJob *job;
        while ((job = g_queue_peek_head(&pool->queued[lane])) && job->queued_at < overdue) {
            dequeue(pool, job);
            job->on_end(job);
        }
    }
}

static void on_finished(uv_async_t *signal)
{
    Pool *pool = signal->data;
    drop_overdue(pool);
    for (Thread *thread; (thread = g_async_queue_try_pop(pool->finished));) {
        PoolJob *job = g_steal_pointer(&thread->job);
        pool->running[job->lane]--;
        g_queue_push_head(&pool->idle, thread);
        start_jobs(pool);
        job->on_end(job);
    }

    if (!pool->closing)
        return;
    start_jobs(pool);
    if ((int)pool->idle.length == pool->count) {
        for (int i = 0; i < pool->count; i++) {
            g_async_queue_push(pool->threads[i].inbox, &quit);
            g_thread_join(pool->threads[i].thread);
        }
        uv_close((uv_handle_t *)signal, NULL);
        uv_close((uv_handle_t *)&pool->starting, NULL);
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
    pool->signal.data = pool->starting.data = pool;

    for (Thread *thread = pool->threads; thread < pool->threads + threads; thread++) {
        thread->pool = pool;
        thread->inbox = g_async_queue_new();
        thread->thread = g_thread_new("handler", serve_jobs, thread);
        g_queue_push_tail(&pool->idle, thread);
    }
    return pool;
}

void pool_submit(Pool *pool, PoolJob *job)
{
    job->link = (GList){.data = job};
    job->queued_at = clock_steady();
    g_queue_push_tail_link(&pool->queued[job->lane], &job->link);
    uv_prepare_start(&pool->starting, on_starting);
}

void pool_cancel(Pool *pool, PoolJob *job)
{
    dequeue(pool, job);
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
