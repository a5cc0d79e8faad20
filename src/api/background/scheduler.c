#include "api/background/scheduler.h"

#include "base/clock.h"
#include "model/placement/placement.h"

#include <stdatomic.h>

/* Evaluations that have no job are finished many to a claim, and a claim holds up every write. So
 * after one that had nothing to place, they are left to gather. */
#define REST (25 * MILLISECOND)

/* `evals` gets those that were claimed, if any. */
static bool evaluate_one_job(Db *db, char **evals, GError **error)
{
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, error);
    g_autoptr(Rows) claim = transaction ? db_call(db, "api.eval_claim", DB_NO_ARGS, error) : NULL;
    if (!claim)
        return false;

    if ((*evals = g_strdup(rows_text(claim, 0, "claimed")))) {
        g_autoptr(Json) situation = js_parse(rows_text(claim, 0, "situation"));
        g_autoptr(GRand) chance = g_rand_new_with_seed(g_random_int());
        g_autoptr(Json) plan = placement_plan(situation, chance);
        if (!db_perform(db, "api.eval_apply", DB_ARGS(*evals, js_text(plan)), error))
            return false;
    }
    return db_commit(transaction, error);
}

bool scheduler_run(G_GNUC_UNUSED const void *options, Db *db, int64_t *pause, GError **error)
{
    static _Atomic int64_t rests_until;
    if (clock_steady() < rests_until) {
        *pause = MAX(rests_until - clock_steady(), MILLISECOND);
        return true;
    }

    /* Looking takes no lock, and claiming does. */
    g_autoptr(Rows) next = db_call(db, "api.eval_next", DB_NO_ARGS, error);
    if (!next || !rows_text(next, 0, "milliseconds"))
        return next != NULL;
    const int64_t due_in = rows_int(next, 0, "milliseconds");
    if (due_in > 0) {
        *pause = MIN(due_in, *pause / MILLISECOND) * MILLISECOND;
        return true;
    }

    g_autofree char *evals = NULL;
    g_autoptr(GError) failure = NULL;
    if (evaluate_one_job(db, &evals, &failure)) {
        rests_until = evals ? 0 : clock_steady() + REST;
        *pause = 0;
        return true;
    }
    if (evals && error_status(failure) != ERR_UNAVAILABLE &&
        !db_perform(db, "api.eval_fail",
                    DB_ARGS(evals, "its plan could not be stored; the worker's log says why"),
                    error))
        return false;
    g_propagate_error(error, g_steal_pointer(&failure));
    return false;
}
