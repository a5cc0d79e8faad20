#include "api/background/scheduler.h"

#include "api/background/attempt.h"
#include "api/options.h"
#include "base/clock.h"
#include "base/log.h"

/* The plans of several steps that a worker applies in turn. Each keeps its memory meanwhile. */
enum { MOST_UNDER_WAY = 4 };

#define RUN_TIME (100 * MILLISECOND)

/* How often all room is offered to the blocked jobs again, in case the worker that blocked one died
 * before it looked at what was freed meanwhile. */
#define FULL_OFFER_PERIOD MINUTE

struct Scheduler {
    Snapshots *snapshots;
    GQueue under_way;   /* of Attempt, in the order of their turns */
    GQueue interrupted; /* of Attempt: an outage ended them, and they still hold their leases */
    int64_t room_index; /* no blocked job can use the room that was freed up to this index */
    int64_t offered_all_at;
};

Scheduler *scheduler_new(void)
{
    Scheduler *scheduler = g_new0(Scheduler, 1);
    scheduler->snapshots = snapshots_new();
    return scheduler;
}

void scheduler_free(Scheduler *scheduler)
{
    g_queue_clear_full(&scheduler->under_way, (GDestroyNotify)attempt_free);
    g_queue_clear_full(&scheduler->interrupted, (GDestroyNotify)attempt_free);
    snapshots_free(scheduler->snapshots);
    g_free(scheduler);
}

static bool release_interrupted(Scheduler *scheduler, Db *db, GError **error)
{
    while (scheduler->interrupted.head) {
        if (!claim_release(attempt_claim(scheduler->interrupted.head->data), db, RELEASE_OUTAGE,
                           error))
            return false;
        attempt_free(g_queue_pop_head(&scheduler->interrupted));
    }
    return true;
}

/* A failure is the job's own, and uses up a try, only if the database is still there to count it.
 * Otherwise it is an outage, and this fails. Takes the attempt. */
static bool handle_failure(Scheduler *scheduler, Attempt *attempt, Db *db, const GError *failure,
                           GError **error)
{
    const Claim *claim = attempt_claim(attempt);
    if (db_is_connected(db) && claim_fail(claim, db, failure->message, NULL)) {
        log_warn("an evaluation failed", "namespace", claim->namespace, "job", claim->job_id,
                 "cause", failure->message);
        attempt_free(attempt);
        return true;
    }
    g_queue_push_tail(&scheduler->interrupted, attempt);
    g_propagate_error(error, g_error_copy(failure));
    return false;
}

/* Takes the attempt, and one step of it. */
static bool take_turn(Scheduler *scheduler, Attempt *attempt, Db *db, GError **error)
{
    const Claim *claim = attempt_claim(attempt);
    g_autoptr(GError) failure = NULL;
    if (!attempt_advance(attempt, scheduler->snapshots, db, &failure))
        return handle_failure(scheduler, attempt, db, failure, error);

    if (attempt_is_over(attempt)) {
        /* If the job is blocked, it has not been offered what was freed since its claim. */
        scheduler->room_index = MIN(scheduler->room_index, claim->index);
    } else if (scheduler->under_way.length < MOST_UNDER_WAY) {
        g_queue_push_tail(&scheduler->under_way, attempt);
        return true;
    } else if (!claim_release(claim, db, RELEASE_LARGE, &failure)) {
        return handle_failure(scheduler, attempt, db, failure, error);
    }
    attempt_free(attempt);
    return true;
}

/* Its failure must not keep the jobs that are due from being planned. Gives whether there is more.
 */
static bool wake_waiting_jobs(Scheduler *scheduler, Db *db)
{
    if (clock_steady() - scheduler->offered_all_at > FULL_OFFER_PERIOD) {
        scheduler->offered_all_at = clock_steady();
        scheduler->room_index = 0;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(Rows) row =
        db_call(db, "api.evals_wake", DB_ARGS(DB_INT(scheduler->room_index)), &error);
    if (row)
        scheduler->room_index = rows_int(row, 0, "index");
    else if (error_status(error) != ERR_UNAVAILABLE)
        log_error("jobs that wait for nodes could not be queued", "cause", error->message);
    return row && rows_bool(row, 0, "more");
}

/* One new job, and then one step of a plan that is under way, so that neither kind waits for the
 * other. `pause` becomes 0 if there may be more to do. */
static bool take_round(Scheduler *scheduler, Db *db, int64_t *pause, GError **error)
{
    const bool has_woken = wake_waiting_jobs(scheduler, db);
    const bool has_earlier = scheduler->under_way.length > 0;
    Claim *claim = NULL;
    if (!claim_next(db, scheduler->under_way.length == MOST_UNDER_WAY, &claim, pause, error))
        return false;
    if (has_woken || has_earlier || claim)
        *pause = 0;
    return (!claim || take_turn(scheduler, attempt_new(claim), db, error)) &&
           (!has_earlier ||
            take_turn(scheduler, g_queue_pop_head(&scheduler->under_way), db, error));
}

bool scheduler_run(const void *options, Db *db, int64_t *pause, GError **error)
{
    Scheduler *scheduler = ((const ApiOptions *)options)->scheduler;
    snapshots_trim(scheduler->snapshots);
    if (!release_interrupted(scheduler, db, error))
        return false;

    const int64_t deadline = clock_steady() + RUN_TIME;
    int64_t next = 0;
    while (next == 0 && clock_steady() < deadline) {
        next = *pause;
        if (!take_round(scheduler, db, &next, error))
            return false;
    }
    *pause = next;
    return true;
}
