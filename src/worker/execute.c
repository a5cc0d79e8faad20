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

bool answer_is_old(const Reply *reply, const RequestPolicy *policy)
{
    return policy->index > 0 && reply->index_kind == INDEX_READ && reply->index <= policy->index &&
           !reply->unseen;
}

bool answer_is_missing(const Reply *reply, const RequestPolicy *policy)
{
    return policy->index > 0 && reply->index_kind == INDEX_READ && reply->status == ERR_NOT_FOUND;
}

void answer_forget(Answer *answer)
{
    g_clear_pointer(&answer->item.reply, reply_unref);
    g_clear_pointer(&answer->item.rights, rights_unref);
    g_clear_error(&answer->item.error);
    answer->outcome = OUTCOME_NOT_RUN;
}

static Outcome conclude(Answer *answer)
{
    WorkItem *item = &answer->item;
    if (rerun_wanted(item->error) == RERUN_IN_SLOW_LANE && item->policy.lane != LANE_SLOW) {
        g_clear_pointer(&item->reply, reply_unref);
        return OUTCOME_NEEDS_SLOW_LANE;
    }
    if (item->error)
        report(item->reply, item->request, item->error);
    if (answer_is_old(item->reply, &item->policy) || answer_is_missing(item->reply, &item->policy))
        answer->digest = reply_digest(item->reply);
    reply_finish(item->reply, item->request);
    return OUTCOME_REPLIED;
}

static void run_on(const Application *application, Answer *const *answers, size_t count, Db *db)
{
    WorkItem *items[MOST_IN_BATCH] = {0};
    for (size_t i = 0; i < count; i++) {
        answer_forget(answers[i]);
        items[i] = &answers[i]->item;
        items[i]->reply = reply_new();
    }
    application->run(application->data, items, count, db);
    for (size_t i = 0; i < count; i++)
        answers[i]->outcome = conclude(answers[i]);
}

static void try_replica(const Application *application, Answer *const *answers, size_t count,
                        Databases *databases)
{
    if (!answers[0]->item.policy.stale || !databases->replica ||
        clock_steady() < databases->shun_replica_until)
        return;
    if (db_connect(databases->replica, NULL))
        run_on(application, answers, count, databases->replica);
    if (!db_is_connected(databases->replica))
        databases->shun_replica_until = clock_steady() + 5 * SECOND;
}

/* Only a 200 that is past the caller's index counts: anything else may be the replica's lag. */
static bool is_good_from_replica(const Answer *answer)
{
    const Reply *reply = answer->item.reply;
    if (answer->outcome != OUTCOME_REPLIED)
        return answer->outcome == OUTCOME_NEEDS_SLOW_LANE;
    return reply->status == 200 && reply->index_kind == INDEX_READ &&
           reply->index > answer->item.policy.index;
}

void answer_run(const Application *application, Answer *const *answers, size_t count,
                Databases *databases)
{
    try_replica(application, answers, count, databases);
    Answer *rest[MOST_IN_BATCH];
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!(answers[i]->is_from_replica = is_good_from_replica(answers[i])))
            rest[left++] = answers[i];
    if (left)
        run_on(application, rest, left, databases->primary);
}

Reply *answer_refusal(const Request *request, const GError *error)
{
    Reply *reply = reply_new();
    report(reply, request, error);
    reply_finish(reply, request);
    return reply;
}
