#include "server/chores.h"

#include "base/clock.h"
#include "base/log.h"

typedef struct {
    PoolJob job;
    Chores *chores;
    const Chore *chore;
    uv_timer_t timer;
} Errand;

struct Chores {
    const Application *application;
    Pool *pool;
    GPtrArray *errands;
};

static void work(PoolJob *job, Db *db)
{
    const Errand *errand = (Errand *)job;
    g_autoptr(GError) error = NULL;

    /* The listener reports an outage. */
    if (!errand->chore->run(errand->chores->application->data, db, &error) &&
        error_status(error) != ERR_UNAVAILABLE)
        log_error("a chore failed", "chore", errand->chore->name, "cause", error->message);
}

static void on_due(uv_timer_t *timer)
{
    Errand *errand = timer->data;
    pool_submit(errand->chores->pool, &errand->job);
}

static void schedule(PoolJob *job)
{
    Errand *errand = (Errand *)job;
    if (!uv_is_closing((uv_handle_t *)&errand->timer))
        uv_timer_start(&errand->timer, on_due, (uint64_t)(errand->chore->period / MILLISECOND), 0);
}

Chores *chores_new(uv_loop_t *loop, const Application *application, Pool *pool)
{
    Chores *chores = g_new(Chores, 1);
    *chores = (Chores){application, pool, g_ptr_array_new_with_free_func(g_free)};
    for (const Chore *chore = application->chores; chore->name; chore++) {
        Errand *errand = g_new(Errand, 1);
        *errand = (Errand){.job = {.lane = LANE_WRITE, .work = work, .on_end = schedule},
                           .chores = chores,
                           .chore = chore};
        uv_timer_init(loop, &errand->timer);
        errand->timer.data = errand;
        g_ptr_array_add(chores->errands, errand);
        schedule(&errand->job);
    }
    return chores;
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
