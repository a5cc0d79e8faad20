#include "worker/execute.h"

#include "base/clock.h"
#include "base/log.h"

#include <stdatomic.h>
#include <string.h>

/* An outage fails every request alike, so it gets one line a second. */
static bool is_worth_logging(int status)
{
    static _Atomic int64_t last_second;
    const int64_t second = clock_steady() / SECOND;
    return status != ERR_UNAVAILABLE || atomic_exchange(&last_second, second) != second;
}

static void report(Reply *reply, const Request *request, const GError *error)
{
    const int status = error_status(error);
    if (status < ERR_INTERNAL) {
        reply_fail(reply, status, error->message);
        return;
    }

    /* What follows the colon may name hosts, roles or SQL. That is for the operator alone. */
    g_autofree char *summary = g_strndup(error->message, strcspn(error->message, ":"));
    reply_fail(reply, status, summary);
    if (is_worth_logging(status))
        log_error("request failed", "request", request ? request->id : NULL, "path",
                  request ? request->path : NULL, "cause", error->message);
}

void execute_reset(Attempt *attempt)
{
    g_clear_pointer(&attempt->item.reply, reply_unref);
    g_clear_pointer(&attempt->item.rights, rights_unref);
    g_clear_error(&attempt->item.error);
    attempt->outcome = OUTCOME_NOT_RUN;
}

static Outcome conclude(Attempt *attempt)
{
    WorkItem *item = &attempt->item;
    const Rerun wanted = rerun_wanted(item->error);
    const Lane lane = wanted == RERUN_IN_SLOW_LANE      ? LANE_SLOW
                      : wanted == RERUN_IN_INQUIRY_LANE ? LANE_INQUIRY
                                                        : item->policy.lane;
    if (lane != item->policy.lane) {
        item->policy.lane = lane;
        g_clear_pointer(&item->reply, reply_unref);
        return OUTCOME_MOVED;
    }
    if (item->error)
        report(item->reply, item->request, item->error);
    reply_finish(item->reply, item->request);
    return OUTCOME_REPLIED;
}

static void run_on(const Application *application, Attempt *const *attempts, size_t count, Db *db)
{
    WorkItem *items[MOST_IN_BATCH] = {0};
    for (size_t i = 0; i < count; i++) {
        execute_reset(attempts[i]);
        items[i] = &attempts[i]->item;
        items[i]->reply = reply_new();
    }
    application->run(application->data, items, count, db);
    for (size_t i = 0; i < count; i++)
        attempts[i]->outcome = conclude(attempts[i]);
}

static void try_replica(const Application *application, Attempt *const *attempts, size_t count,
                        Databases *databases)
{
    if (!attempts[0]->item.policy.stale || !databases->replica ||
        clock_steady() < databases->shun_replica_until)
        return;
    if (db_connect(databases->replica, NULL))
        run_on(application, attempts, count, databases->replica);
    if (!db_is_connected(databases->replica))
        databases->shun_replica_until = clock_steady() + 5 * SECOND;
}

/* Only a 200 that is past the caller's index counts: anything else may be the replica's lag. */
static bool is_good_from_replica(const Attempt *attempt)
{
    const Reply *reply = attempt->item.reply;
    if (attempt->outcome != OUTCOME_REPLIED)
        return attempt->outcome == OUTCOME_MOVED;
    return reply->status == 200 && reply->index_kind == INDEX_READ &&
           reply->index > attempt->item.policy.index;
}

void execute_attempts(const Application *application, Attempt *const *attempts, size_t count,
                      Databases *databases)
{
    try_replica(application, attempts, count, databases);
    Attempt *rest[MOST_IN_BATCH];
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!(attempts[i]->is_from_replica = is_good_from_replica(attempts[i])))
            rest[left++] = attempts[i];
    if (left)
        run_on(application, rest, left, databases->primary);
}

Reply *execute_refusal(const Request *request, const GError *error)
{
    Reply *reply = reply_new();
    report(reply, request, error);
    reply_finish(reply, request);
    return reply;
}
