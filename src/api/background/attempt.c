#include "api/background/attempt.h"

#include "db/step.h"
#include "model/placement/placement.h"
#include "model/placement/step.h"

#include <string.h>

struct Attempt {
    Claim *claim;
    Plan *plan;    /* NULL until it is made */
    Json *outcome; /* NULL if the plan is not to answer the evaluations */
    int64_t job_copy;
    guint next_action, rejected;
    char **next_eval; /* in the claim's list */
    bool is_over;
};

Attempt *attempt_new(Claim *claim)
{
    Attempt *attempt = g_new(Attempt, 1);
    *attempt = (Attempt){.claim = claim, .next_eval = claim->evals};
    return attempt;
}

void attempt_free(Attempt *attempt)
{
    g_clear_pointer(&attempt->plan, plan_free);
    json_object_put(attempt->outcome);
    claim_free(attempt->claim);
    g_free(attempt);
}

const Claim *attempt_claim(const Attempt *attempt)
{
    return attempt->claim;
}

bool attempt_is_over(const Attempt *attempt)
{
    return attempt->is_over;
}

/* Borrows the ids. NULL if there are none. */
static GHashTable *set_of(char **ids)
{
    GHashTable *set = *ids ? g_hash_table_new(g_str_hash, g_str_equal) : NULL;
    for (; *ids; ids++)
        g_hash_table_add(set, *ids);
    return set;
}

/* The one that new allocations name, and that a caller follows. NULL if all have been canceled. */
static const char *leading_eval(const Claim *claim)
{
    return *claim->evals ? *claim->evals : claim->blocked_eval;
}

/* The plan stays NULL if the job has changed since the claim. */
static bool make_plan(Attempt *attempt, Snapshots *snapshots, Db *db, GError **error)
{
    const Claim *claim = attempt->claim;
    if (!claim->job_index || !leading_eval(claim)) {
        attempt->plan = plan_new(NULL);
        attempt->plan->is_rolling = claim->job_index && claim->is_rolling;
        return true;
    }

    g_autoptr(GHashTable) silent_nodes = set_of(claim->silent_nodes);
    g_autoptr(GHashTable) later_evals = set_of(claim->later_evals);
    PlacementInput input = {.now = claim->now,
                            .silent_nodes = silent_nodes,
                            .later_evals = later_evals,
                            .is_rerun = claim->is_rerun,
                            .node_index = claim->node_index};
    if (!snapshots_read(snapshots, db, claim, &input, error))
        return false;
    if (input.roster) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(g_random_int());
        attempt->plan = placement_plan(&input, chance);
    }
    snapshots_trim(snapshots);
    return true;
}

/* Reports of health ask for no evaluation until the queue knows that the job is rolling. Those that
 * came before are seen by planning once more. */
static bool begins_to_roll(const Attempt *attempt)
{
    return attempt->plan->is_rolling && !attempt->claim->is_rolling;
}

static bool release(Attempt *attempt, Db *db, ReleaseReason reason, GError **error)
{
    attempt->is_over = claim_release(attempt->claim, db, reason, error);
    return attempt->is_over;
}

static ReleaseReason reason_to_plan_again(const Attempt *attempt)
{
    if (attempt->rejected > 0 && attempt->rejected == attempt->plan->actions->len)
        return RELEASE_CONFLICT;
    return begins_to_roll(attempt) ? RELEASE_ROLLING : RELEASE_UNFINISHED;
}

/* An array of the next evaluations to answer. Each gets a copy of the outcome. */
static char *take_evals(Attempt *attempt, const char *outcome)
{
    const size_t most = CLAMP(STEP_BYTES / strlen(outcome), 1, STEP_ROWS - 1);
    const char *ids[STEP_ROWS] = {0};
    for (size_t i = 0; i < most && *attempt->next_eval; i++)
        ids[i] = *attempt->next_eval++;
    return db_format_array(ids);
}

static bool apply_step(Attempt *attempt, Db *db, GError **error)
{
    const Claim *claim = attempt->claim;
    const Plan *plan = attempt->plan;
    const StepOptions options = {leading_eval(claim), attempt->job_copy, STEP_ROWS, STEP_BYTES};
    g_autofree char *step = attempt->next_action < plan->actions->len
                                ? step_encode(plan, &attempt->next_action, &options)
                                : NULL;

    /* The last actions and the first answers share a transaction, so a small job needs only one. */
    const bool is_applied = attempt->next_action == plan->actions->len;
    const char *outcome = is_applied && attempt->outcome ? js_text(attempt->outcome) : NULL;
    g_autofree char *evals = outcome ? take_evals(attempt, outcome) : g_strdup("{}");
    const bool is_last = outcome && !*attempt->next_eval;
    g_autoptr(Rows) row = db_call(db, "api.plan_apply",
                                  DB_ARGS(claim->namespace, claim->job_id, claim->lease, step,
                                          evals, outcome, DB_BOOL(is_last)),
                                  error);
    if (!row)
        return false;
    if (!rows_bool(row, 0, "is_current"))
        return release(attempt, db, RELEASE_UNFINISHED, error);

    if (rows_text(row, 0, "job_copy"))
        attempt->job_copy = rows_int(row, 0, "job_copy");
    attempt->rejected += rows_int(row, 0, "rejected");
    if (attempt->rejected > 0)
        g_clear_pointer(&attempt->outcome, json_object_put);
    if (is_applied && !attempt->outcome)
        return release(attempt, db, reason_to_plan_again(attempt), error);
    attempt->is_over = is_last;
    return true;
}

bool attempt_advance(Attempt *attempt, Snapshots *snapshots, Db *db, GError **error)
{
    if (attempt->claim->is_exhausted) {
        attempt->is_over = claim_give_up(attempt->claim, db, error);
        return attempt->is_over;
    }
    if (!attempt->plan) {
        if (!make_plan(attempt, snapshots, db, error))
            return false;
        if (!attempt->plan)
            return release(attempt, db, RELEASE_UNFINISHED, error);
        if (!attempt->plan->is_partial && !begins_to_roll(attempt))
            attempt->outcome = step_outcome(attempt->plan);
    }
    return apply_step(attempt, db, error);
}
