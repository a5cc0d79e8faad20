#include "server/answer.h"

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

static void run_on(const Application *application, Answer *answer, Db *db)
{
    g_clear_pointer(&answer->reply, reply_unref);
    Reply *reply = answer->reply = reply_new();
    g_autoptr(GError) error = NULL;
    if (!application->run(application->data, answer->request, &answer->plan, db, reply, &error) &&
        !db_is_aborted(db))
        report(reply, answer->request, error);
    if (answer_is_old(reply, &answer->plan))
        answer->digest = digest_of(reply->body->str, reply->body->len);
    reply_finish(reply, answer->request);
}

/* Only a 200 that is past the caller's index counts: anything else may be the replica's lag. */
static bool try_replica(const Application *application, Answer *answer, Databases *databases)
{
    if (!answer->plan.stale || !databases->replica ||
        clock_steady() < databases->shun_replica_until)
        return false;
    if (db_connect(databases->replica, NULL))
        run_on(application, answer, databases->replica);
    if (!db_is_connected(databases->replica))
        databases->shun_replica_until = clock_steady() + 5 * SECOND;
    const Reply *reply = answer->reply;
    return reply &&
           (reply->status == ERR_SLOW || (reply->status == 200 && reply->index_kind == INDEX_READ &&
                                          reply->index > answer->plan.index));
}

void answer_run(const Application *application, Answer *answer, Databases *databases)
{
    answer->is_from_replica = try_replica(application, answer, databases);
    if (!answer->is_from_replica)
        run_on(application, answer, databases->primary);
}

/* False if the transaction is known to have done nothing. */
static bool try_together(const Application *application, Answer **answers, size_t count, Db *db)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, &error);
    for (size_t i = 0; transaction && i < count && !db_is_aborted(db); i++)
        run_on(application, answers[i], db);
    if (db_is_aborted(db))
        return false;
    if (transaction && db_commit(transaction, &error))
        return true;
    for (size_t i = 0; i < count; i++) {
        g_clear_pointer(&answers[i]->reply, reply_unref);
        answers[i]->reply = answer_refusal(answers[i]->request, error);
    }
    return true;
}

void answer_together(const Application *application, Answer **answers, size_t count, Db *db)
{
    if (try_together(application, answers, count, db))
        return;
    /* Once the database is found busy, the rest would each wait as long to learn the same. */
    g_autoptr(GError) busy = NULL;
    for (size_t i = 0; i < count; i++) {
        g_clear_pointer(&answers[i]->reply, reply_unref);
        if (busy)
            answers[i]->reply = answer_refusal(answers[i]->request, busy);
        else
            run_on(application, answers[i], db);
        if (!busy && answers[i]->reply->status == ERR_UNAVAILABLE)
            fail(&busy, ERR_UNAVAILABLE, "database unavailable: it is busy");
    }
}

Reply *answer_refusal(const Request *request, const GError *error)
{
    Reply *reply = reply_new();
    report(reply, request, error);
    reply_finish(reply, request);
    return reply;
}
