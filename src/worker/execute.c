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

bool answer_is_old(const Reply *reply, const Plan *plan)
{
    return plan->index > 0 && reply->index_kind == INDEX_READ && reply->index <= plan->index &&
           !reply->unseen;
}

bool answer_is_missing(const Reply *reply, const Plan *plan)
{
    return plan->index > 0 && reply->index_kind == INDEX_READ && reply->status == ERR_NOT_FOUND;
}

void answer_forget(Answer *answer)
{
    g_clear_pointer(&answer->task.reply, reply_unref);
    g_clear_pointer(&answer->task.rights, rights_unref);
    g_clear_error(&answer->task.error);
}

static void run_on(const Application *application, Answer *const *answers, size_t count, Db *db)
{
    Task *tasks[MOST_IN_GROUP] = {0};
    for (size_t i = 0; i < count; i++) {
        answer_forget(answers[i]);
        tasks[i] = &answers[i]->task;
        tasks[i]->reply = reply_new();
    }
    application->run(application->data, tasks, count, db);
    for (size_t i = 0; i < count; i++) {
        const Task *task = tasks[i];
        if (task->error)
            report(task->reply, task->request, task->error);
        if (answer_is_old(task->reply, &task->plan) || answer_is_missing(task->reply, &task->plan))
            answers[i]->digest = reply_digest(task->reply);
        reply_finish(task->reply, task->request);
    }
}

static void try_replica(const Application *application, Answer *const *answers, size_t count,
                        Databases *databases)
{
    if (!answers[0]->task.plan.stale || !databases->replica ||
        clock_steady() < databases->shun_replica_until)
        return;
    if (db_connect(databases->replica, NULL))
        run_on(application, answers, count, databases->replica);
    if (!db_is_connected(databases->replica))
        databases->shun_replica_until = clock_steady() + 5 * SECOND;
}

/* Only a 200 that is past the caller's index counts: anything else may be the replica's lag. */
static bool is_good_from_replica(const Task *task)
{
    const Reply *reply = task->reply;
    return reply &&
           (reply->status == ERR_SLOW || (reply->status == 200 && reply->index_kind == INDEX_READ &&
                                          reply->index > task->plan.index));
}

void answer_run(const Application *application, Answer *const *answers, size_t count,
                Databases *databases)
{
    try_replica(application, answers, count, databases);
    Answer *rest[MOST_IN_GROUP];
    size_t left = 0;
    for (size_t i = 0; i < count; i++)
        if (!(answers[i]->is_from_replica = is_good_from_replica(&answers[i]->task)))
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
