#include "worker/periodic.h"

#include "base/clock.h"
#include "base/log.h"

typedef struct {
    PoolJob job;
    Chores *chores;
    const PeriodicWork *chore;
    uv_timer_t timer; /* stopped while the job is with the pool */
    int64_t pause;
    bool woken; /* since it was last handed to the pool */
} Errand;

struct Chores {
    const Application *application;
    Pool *pool;
    GPtrArray *errands;
};

static void work(PoolJob *job, Databases *databases)
{
    Errand *errand = (Errand *)job;
    g_autoptr(GError) error = NULL;

    /* The listener reports an outage. */
    if (!errand->chore->run(errand->chores->application->data, databases->primary, &errand->pause,
                            &error) &&
        error_status(error) != ERR_UNAVAILABLE)
        log_error("a chore failed", "chore", errand->chore->name, "cause", error->message);
}

static void on_due(uv_timer_t *timer)
{
    Errand *errand = timer->data;
    errand->woken = false;
    errand->pause = errand->chore->period;
    pool_submit(errand->chores->pool, &errand->job);
}

static void schedule(PoolJob *job)
{
    Errand *errand = (Errand *)job;
    if (!uv_is_closing((uv_handle_t *)&errand->timer))
        uv_timer_start(&errand->timer, on_due,
                       errand->woken ? 0 : (uint64_t)(errand->pause / MILLISECOND), 0);
}

Chores *chores_new(uv_loop_t *loop, const Application *application, Pool *pool)
{
    Chores *chores = g_new(Chores, 1);
    *chores = (Chores){application, pool, g_ptr_array_new_with_free_func(g_free)};
    for (const PeriodicWork *chore = application->chores; chore->name; chore++) {
        Errand *errand = g_new(Errand, 1);
        *errand = (Errand){.job = {.lane = chore->is_unordered ? LANE_QUICK : LANE_WRITE,
                                   .work = work,
                                   .on_end = schedule},
                           .chores = chores,
                           .chore = chore,
                           .pause = chore->period};
        uv_timer_init(loop, &errand->timer);
        errand->timer.data = errand;
        g_ptr_array_add(chores->errands, errand);
        schedule(&errand->job);
    }
    return chores;
}

void chores_wake(Chores *chores, const Changes *changes)
{
    for (guint i = 0; i < chores->errands->len; i++) {
        Errand *errand = chores->errands->pdata[i];
        if (!errand->chore->topic ||
            !changes_include(changes, errand->chore->topic, errand->chore->topic_key))
            continue;
        errand->woken = true;
        if (uv_is_active((uv_handle_t *)&errand->timer))
            schedule(&errand->job);
    }
}

void chores_close(Chores *chores)
{
    for (guint i = 0; i < chores->errands->len; i++)
        uv_close((uv_handle_t *)&((Errand *)chores->errands->pdata[i])->timer, NULL);
}

void chores_free(Chores *chores)
{
    g_ptr_array_unref(chores->errands);
    g_free(chores);
}
