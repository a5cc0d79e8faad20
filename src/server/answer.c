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

Reply *answer_run(const Application *application, const Request *request, const Plan *plan, Db *db,
                  Digest *digest)
{
    Reply *reply = reply_new();
    g_autoptr(GError) error = NULL;
    if (!application->run(application->data, request, plan, db, reply, &error))
        report(reply, request, error);
    if (answer_is_old(reply, plan))
        *digest = digest_of(reply->body->str, reply->body->len);
    reply_finish(reply, request);
    return reply;
}

Reply *answer_refusal(const Request *request, const GError *error)
{
    Reply *reply = reply_new();
    report(reply, request, error);
    reply_finish(reply, request);
    return reply;
}
