#include "server/runs.h"

#include "server/answer.h"

enum { MOST_QUEUED = 2048, MOST_IN_TRANSACTION = 32 };

struct Runs {
    const Application *application;
    Pool *pool;
    void (*deliver)(void *exchange, const Result *result);
    GHashTable *joinable; /* the queued runs that an equal read may share */
    GQueue running;
    Run *gathering; /* the queued write that others may follow into its transaction */
    int queued[LANE_COUNT];
};

struct Run {
    PoolJob job;
    Runs *runs;
    Answer answer;
    GQueue seats;
    GPtrArray *meanwhile; /* the changes heard since it started; NULL until then */
    GList link;
    Run *next; /* in the same transaction */
    int followers;
};

static guint hash_run(const void *run)
{
    return request_hash(((const Run *)run)->answer.request);
}

static gboolean equal_runs(const void *one, const void *other)
{
    const Answer *a = &((const Run *)one)->answer, *b = &((const Run *)other)->answer;
    return request_equal(a->request, b->request) && a->plan.cursor == b->plan.cursor &&
           a->plan.is_under_way == b->plan.is_under_way && a->plan.is_idle == b->plan.is_idle;
}

static void leave_queue(Run *run)
{
    Runs *runs = run->runs;
    if (g_hash_table_lookup(runs->joinable, run) == run)
        g_hash_table_remove(runs->joinable, run);
    if (runs->gathering == run)
        runs->gathering = NULL;
    runs->queued[run->job.lane] -= 1 + run->followers;
}

static void free_run(Run *run)
{
    request_unref(run->answer.request);
    g_clear_pointer(&run->meanwhile, g_ptr_array_unref);
    g_clear_pointer(&run->answer.reply, reply_unref);
    g_free(run);
}

static void on_start(PoolJob *job)
{
    Run *run = (Run *)job;
    leave_queue(run);
    run->meanwhile = g_ptr_array_new_with_free_func((GDestroyNotify)changes_unref);
    g_queue_push_tail_link(&run->runs->running, &run->link);
}

static void work(PoolJob *job, Databases *databases)
{
    Run *first = (Run *)job;
    Answer *answers[MOST_IN_TRANSACTION] = {&first->answer};
    size_t count = 1;
    for (Run *run = first->next; run; run = run->next)
        answers[count++] = &run->answer;
    if (count > 1)
        answer_together(first->runs->application, answers, count, databases->primary);
    else
        answer_run(first->runs->application, &first->answer, databases);
}

static void enqueue(Run *run)
{
    Runs *runs = run->runs;
    if (run->answer.plan.read && !g_hash_table_contains(runs->joinable, run))
        g_hash_table_add(runs->joinable, run);
    if (run->answer.plan.shares_transaction)
        runs->gathering = run;
    run->job.lane = run->answer.plan.lane;
    runs->queued[run->job.lane]++;
    pool_submit(runs->pool, &run->job);
}

/* A commit may have landed after the handler read, and been heard before its client is parked. */
static bool was_overtaken(const Run *run)
{
    for (guint i = 0; run->meanwhile && i < run->meanwhile->len; i++)
        if (changes_touch(run->meanwhile->pdata[i], run->answer.reply->topics))
            return true;
    return false;
}

static void hand_out(Run *run)
{
    Answer *answer = &run->answer;
    if (!answer->reply) {
        g_autoptr(GError) error = NULL;
        fail(&error, ERR_UNAVAILABLE, "too busy: the request found no free thread in time");
        answer->reply = answer_refusal(answer->request, error);
    }
    const bool overtaken = was_overtaken(run);
    Result result = {answer->request,
                     answer->reply,
                     answer->digest,
                     overtaken,
                     !overtaken && !answer->is_from_replica,
                     true};
    for (GList *link; (link = g_queue_pop_head_link(&run->seats)); result.is_first = false) {
        ((Seat *)((char *)link - offsetof(Seat, link)))->run = NULL;
        run->runs->deliver(link->data, &result);
    }
    free_run(run);
}

static void on_end(PoolJob *job)
{
    Run *run = (Run *)job;
    if (run->meanwhile)
        g_queue_unlink(&run->runs->running, &run->link);
    else
        leave_queue(run);

    if (run->answer.reply && run->answer.reply->status == ERR_SLOW && run->seats.length) {
        g_clear_pointer(&run->meanwhile, g_ptr_array_unref);
        g_clear_pointer(&run->answer.reply, reply_unref);
        run->answer.plan.lane = LANE_SLOW;
        enqueue(run);
        return;
    }
    for (Run *next; run; run = next) {
        next = run->next;
        hand_out(run);
    }
}

static void follow(Run *leader, Run *run)
{
    Run *last = leader;
    while (last->next)
        last = last->next;
    last->next = run;
    leader->runs->queued[LANE_WRITE]++;
    if (++leader->followers == MOST_IN_TRANSACTION - 1)
        leader->runs->gathering = NULL;
}

bool runs_join(Runs *runs, Seat *seat, Request *request, const Plan *plan, bool waited)
{
    const Run wanted = {.job = {.on_start = on_start, .work = work, .on_end = on_end},
                        .runs = runs,
                        .answer = {request, *plan}};
    Run *shared = plan->read ? g_hash_table_lookup(runs->joinable, &wanted) : NULL;
    const int ahead = runs->queued[plan->lane] + (plan->read ? runs->queued[LANE_SLOW] : 0);
    if (!shared && !waited && ahead >= MOST_QUEUED)
        return false;

    Run *run = seat->run = shared ? shared : g_memdup2(&wanted, sizeof wanted);
    g_queue_push_tail_link(&run->seats, &seat->link);
    if (shared)
        return true;
    request_ref(request);
    run->link.data = run;
    if (plan->shares_transaction && runs->gathering)
        follow(runs->gathering, run);
    else
        enqueue(run);
    return true;
}

/* A write that has been queued is made, whether or not anyone waits for its answer. */
void runs_leave(Runs *runs, Seat *seat)
{
    Run *run = g_steal_pointer(&seat->run);
    g_queue_unlink(&run->seats, &seat->link);
    if (run->meanwhile || run->seats.length || run->answer.plan.shares_transaction)
        return;
    leave_queue(run);
    pool_cancel(runs->pool, &run->job);
    free_run(run);
}

void runs_hear(Runs *runs, Changes *changes)
{
    for (const GList *link = runs->running.head; link; link = link->next)
        g_ptr_array_add(((Run *)link->data)->meanwhile, changes_ref(changes));
}

Runs *runs_new(const Application *application, Pool *pool, void (*deliver)(void *, const Result *))
{
    Runs *runs = g_new(Runs, 1);
    *runs = (Runs){application, pool, deliver, g_hash_table_new(hash_run, equal_runs)};
    return runs;
}

void runs_free(Runs *runs)
{
    g_hash_table_unref(runs->joinable);
    g_free(runs);
}
