#include "worker/periodic.h"

#include "base/clock.h"
#include "base/log.h"

typedef struct {
    PoolWork pool_work;
    Periodic *periodic;
    const PeriodicWork *work;
    uv_timer_t timer; /* stopped while the work is with the pool */
    int64_t pause;
    bool woken; /* since it was last handed to the pool */
} Schedule;

struct Periodic {
    const Application *application;
    Pool *pool;
    GPtrArray *schedules;
};

static void run_due(PoolWork *pool_work, Databases *databases)
{
    Schedule *schedule = (Schedule *)pool_work;
    g_autoptr(GError) error = NULL;

    /* The listener reports an outage. */
    if (!schedule->work->run(schedule->periodic->application->data, databases->primary,
                             &schedule->pause, &error) &&
        error_status(error) != ERR_UNAVAILABLE)
        log_error("a chore failed", "chore", schedule->work->name, "cause", error->message);
}

static void on_due(uv_timer_t *timer)
{
    Schedule *schedule = timer->data;
    schedule->woken = false;
    schedule->pause = schedule->work->period;
    pool_submit(schedule->periodic->pool, &schedule->pool_work);
}

static void set_timer(PoolWork *pool_work)
{
    Schedule *schedule = (Schedule *)pool_work;
    if (!uv_is_closing((uv_handle_t *)&schedule->timer))
        uv_timer_start(&schedule->timer, on_due,
                       schedule->woken ? 0 : (uint64_t)(schedule->pause / MILLISECOND), 0);
}

Periodic *periodic_new(uv_loop_t *loop, const Application *application, Pool *pool)
{
    Periodic *periodic = g_new(Periodic, 1);
    *periodic = (Periodic){application, pool, g_ptr_array_new_with_free_func(g_free)};
    for (const PeriodicWork *work = application->periodic_work; work->name; work++) {
        Schedule *schedule = g_new(Schedule, 1);
        *schedule =
            (Schedule){.pool_work = {.lane = work->lane, .run = run_due, .on_end = set_timer},
                       .periodic = periodic,
                       .work = work,
                       .pause = work->period};
        uv_timer_init(loop, &schedule->timer);
        schedule->timer.data = schedule;
        g_ptr_array_add(periodic->schedules, schedule);
        set_timer(&schedule->pool_work);
    }
    return periodic;
}

void periodic_wake(Periodic *periodic, const Changes *changes)
{
    for (guint i = 0; i < periodic->schedules->len; i++) {
        Schedule *schedule = periodic->schedules->pdata[i];
        if (!schedule->work->topic ||
            !changes_include(changes, schedule->work->topic, schedule->work->topic_key))
            continue;
        schedule->woken = true;
        if (uv_is_active((uv_handle_t *)&schedule->timer))
            set_timer(&schedule->pool_work);
    }
}

void periodic_close(Periodic *periodic)
{
    for (guint i = 0; i < periodic->schedules->len; i++)
        uv_close((uv_handle_t *)&((Schedule *)periodic->schedules->pdata[i])->timer, NULL);
}

void periodic_free(Periodic *periodic)
{
    g_ptr_array_unref(periodic->schedules);
    g_free(periodic);
}
