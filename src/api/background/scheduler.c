#include "api/background/scheduler.h"

#include "base/clock.h"
#include "model/placement/placement.h"

#include <stdatomic.h>

/* A claim holds up every write, and completes many evaluations at once if their job is gone. So
 * after a claim that had nothing to place, the scheduler pauses to let more of those gather. */
#define REST (25 * MILLISECOND)

static bool plan_and_apply(Db *db, const char *evals, const char *input_text, GError **error)
{
    g_autoptr(Json) input_json = js_parse(input_text);
    g_auto(PlacementInput) input = {0};
    if (!placement_input_decode(input_json, &input, error))
        return false;
    g_autoptr(GRand) chance = g_rand_new_with_seed(g_random_int());
    g_auto(Plan) plan = placement_plan(&input, chance);
    g_autoptr(Json) plan_json = plan_encode(&plan);
    return db_perform(db, "api.eval_apply", DB_ARGS(evals, js_text(plan_json)), error);
}

/* `evals` gets the evaluations that were claimed, if any. */
static bool evaluate_one_job(Db *db, char **evals, GError **error)
{
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, error);
    g_autoptr(Rows) claim = transaction ? db_call(db, "api.eval_claim", DB_NO_ARGS, error) : NULL;
    if (!claim)
        return false;

    *evals = g_strdup(rows_text(claim, 0, "claimed"));
    if (*evals && !plan_and_apply(db, *evals, rows_text(claim, 0, "placement_input"), error))
        return false;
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
