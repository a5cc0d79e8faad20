#include "worker/batcher.h"

#include "worker/execute.h"

enum { MOST_QUEUED = 2048 };

struct Runs {
    const Application *application;
    Pool *pool;
    Cache *cache;
    void (*deliver)(void *exchange, const Result *result);
    GHashTable *joinable;  /* the queued runs that an equal read may share */
    GHashTable *gathering; /* the first run of each queued group that has room */
    GQueue running;        /* of groups */
    int queued[LANE_COUNT];
    Heard heard;
};

struct Run {
    Runs *runs;
    Answer answer;
    GQueue seats;
    struct Group *group;
};

/* What a thread is given. Most have one run. */
typedef struct Group {
    PoolJob job;
    Run *members[MOST_IN_BATCH];
    size_t count;
    bool is_held;         /* back from the pool */
    bool holds_none;      /* it has run for too long for others to wait for it */
    GPtrArray *meanwhile; /* the changes heard since it started; NULL until then */
    GList link;
} Group;

static const WorkItem *task_of(const void *run)
{
    return &((const Run *)run)->answer.item;
}

static guint hash_run(const void *run)
{
    return request_hash(task_of(run)->request);
}

static gboolean equal_runs(const void *one, const void *other)
{
    const WorkItem *a = task_of(one), *b = task_of(other);
    return request_equal(a->request, b->request) && a->policy.cursor == b->policy.cursor &&
           a->policy.is_under_way == b->policy.is_under_way &&
           a->policy.is_idle == b->policy.is_idle &&
           a->policy.is_caught_up == b->policy.is_caught_up;
}

static guint hash_kind(const void *run)
{
    return g_direct_hash(task_of(run)->policy.route);
}

static gboolean equal_kinds(const void *one, const void *other)
{
    const RequestPolicy *a = &task_of(one)->policy, *b = &task_of(other)->policy;
    return a->route == b->route && a->stale == b->stale;
}

/* A read whose caller is unknown would keep the others waiting for its gate. */
static bool gathers(const RequestPolicy *policy)
{
    return policy->gathers &&
           (!policy->read || (policy->is_caught_up && policy->lane == LANE_QUICK));
}

static void remove_if_there(GHashTable *table, const Run *run)
{
    if (g_hash_table_lookup(table, run) == run)
        g_hash_table_remove(table, run);
}

static void leave_queue(const Group *group)
{
    Runs *runs = group->members[0]->runs;
    remove_if_there(runs->gathering, group->members[0]);
    for (size_t i = 0; i < group->count; i++)
        remove_if_there(runs->joinable, group->members[i]);
    runs->queued[group->job.lane] -= (int)group->count;
}

static void free_run(Run *run)
{
    request_unref(run->answer.item.request);
    answer_forget(&run->answer);
    g_free(run);
}

/* The rights are taken only now, so that `meanwhile` has every change since. */
static void on_start(PoolJob *job)
{
    Group *group = (Group *)job;
    Runs *runs = group->members[0]->runs;
    leave_queue(group);
    group->meanwhile = g_ptr_array_new_with_free_func((GDestroyNotify)changes_unref);
    g_queue_push_tail_link(&runs->running, &group->link);
    for (size_t i = 0; i < group->count; i++) {
        WorkItem *item = &group->members[i]->answer.item;
        if (!item->policy.is_caught_up)
            continue;
        Rights *known = cache_find_rights(runs->cache, item->request->token);
        item->heard = runs->heard;
        item->known = known ? rights_ref(known) : NULL;
    }
}

static void work(PoolJob *job, Databases *databases)
{
    const Group *group = (Group *)job;
    Answer *answers[MOST_IN_BATCH];
    for (size_t i = 0; i < group->count; i++)
        answers[i] = &group->members[i]->answer;
    answer_run(group->members[0]->runs->application, answers, group->count, databases);
}

/* A commit may have landed after the handler read, and been heard before its client is parked. */
static bool was_overtaken(const Run *run, const GPtrArray *topics)
{
    const GPtrArray *meanwhile = run->group->meanwhile;
    for (guint i = 0; meanwhile && i < meanwhile->len; i++)
        if (changes_touch(meanwhile->pdata[i], topics))
            return true;
    return false;
}

static bool may_be_cached(const Run *run)
{
    const WorkItem *item = task_of(run);
    return item->policy.may_be_kept && item->rights && !run->answer.is_from_replica;
}

static void keep_rights(const Run *run)
{
    const WorkItem *item = task_of(run);
    if (may_be_cached(run) && item->rights != item->known &&
        !was_overtaken(run, item->rights->topics))
        cache_add_rights(run->runs->cache, item->request->token, item->rights);
}

static void keep_reply(const Run *run, bool overtaken)
{
    const WorkItem *item = task_of(run);
    if (!may_be_cached(run) || item->reply->status != 200 || overtaken)
        return;
    g_autofree char *key = cache_key(item->rights, item->request);
    cache_add_reply(run->runs->cache, key, item->reply);
}

static void enqueue(Run *run);

/* Gives the reply to each subscriber. */
static void deliver_reply(Run *run)
{
    WorkItem *item = &run->answer.item;
    if (run->answer.outcome == OUTCOME_NOT_RUN) {
        fail(&item->error, ERR_UNAVAILABLE, "too busy: the request found no free thread in time");
        item->reply = answer_refusal(item->request, item->error);
    }
    const Result result = {item->reply, run->answer.digest,
                           was_overtaken(run, item->reply->topics)};
    keep_reply(run, result.overtaken);
    for (GList *link; (link = g_queue_pop_head_link(&run->seats));) {
        ((Seat *)((char *)link - offsetof(Seat, link)))->run = NULL;
        run->runs->deliver(link->data, &result);
    }
}

static void end_run(Run *run)
{
    keep_rights(run);
    g_clear_pointer(&run->answer.item.known, rights_unref);
    if (run->answer.outcome != OUTCOME_NEEDS_SLOW_LANE) {
        deliver_reply(run);
    } else if (run->seats.length) {
        answer_forget(&run->answer);
        run->answer.item.policy.lane = LANE_SLOW;
        enqueue(run);
        return;
    }
    free_run(run);
}

static void release(Group *group)
{
    if (group->is_held)
        pool_submit(group->members[0]->runs->pool, &group->job);
    group->is_held = false;
}

static void release_next_of_kind(const Group *group)
{
    const Run *next = g_hash_table_lookup(group->members[0]->runs->gathering, group->members[0]);
    if (next)
        release(next->group);
}

static void on_end(PoolJob *job)
{
    Group *group = (Group *)job;
    Runs *runs = group->members[0]->runs;
    if (group->meanwhile)
        g_queue_unlink(&runs->running, &group->link);
    else
        leave_queue(group);
    release_next_of_kind(group);
    for (size_t i = 0; i < group->count; i++)
        end_run(group->members[i]);
    g_clear_pointer(&group->meanwhile, g_ptr_array_unref);
    g_free(group);
}

static bool is_its_kind_running(const Run *run)
{
    for (const GList *link = run->runs->running.head; link; link = link->next) {
        const Group *group = link->data;
        const Run *other = group->members[0];
        if (!group->holds_none && equal_kinds(run, other) && gathers(&task_of(other)->policy))
            return true;
    }
    return false;
}

/* A call costs the database more than a row does. So while one group runs, the next of its kind
 * goes on gathering, until it is full. */
static void enqueue(Run *run)
{
    Runs *runs = run->runs;
    const RequestPolicy *policy = &task_of(run)->policy;
    if (policy->read && !g_hash_table_contains(runs->joinable, run))
        g_hash_table_add(runs->joinable, run);
    runs->queued[policy->lane]++;

    const Run *first = gathers(policy) ? g_hash_table_lookup(runs->gathering, run) : NULL;
    Group *group = run->group = first ? first->group : g_new0(Group, 1);
    group->members[group->count++] = run;
    if (group->count == MOST_IN_BATCH) {
        g_hash_table_remove(runs->gathering, run);
        release(group);
    }
    if (first)
        return;
    if (gathers(policy))
        g_hash_table_add(runs->gathering, run);
    group->job = (PoolJob){policy->lane, on_start, work, on_end};
    group->link.data = group;
    group->is_held = policy->read && gathers(policy) && is_its_kind_running(run);
    if (!group->is_held)
        pool_submit(runs->pool, &group->job);
}

bool runs_join(Runs *runs, Seat *seat, Request *request, const RequestPolicy *policy, bool waited)
{
    const Run wanted = {.runs = runs, .answer.item = {request, *policy}};
    Run *shared = policy->read ? g_hash_table_lookup(runs->joinable, &wanted) : NULL;
    const int ahead = runs->queued[policy->lane] + (policy->read ? runs->queued[LANE_SLOW] : 0);
    if (!shared && !waited && ahead >= MOST_QUEUED)
        return false;

    Run *run = seat->run = shared ? shared : g_memdup2(&wanted, sizeof wanted);
    g_queue_push_tail_link(&run->seats, &seat->link);
    if (!shared) {
        request_ref(request);
        enqueue(run);
    }
    return true;
}

/* A run that gathers is made whether or not anyone waits for its answer. */
void runs_leave(Runs *runs, Seat *seat)
{
    Run *run = g_steal_pointer(&seat->run);
    g_queue_unlink(&run->seats, &seat->link);
    if (run->group->meanwhile || run->seats.length || gathers(&task_of(run)->policy))
        return;
    leave_queue(run->group);
    pool_cancel(runs->pool, &run->group->job);
    g_free(run->group);
    free_run(run);
}

void runs_hear(Runs *runs, Changes *changes)
{
    runs->heard =
        (Heard){changes->index, runs->heard.era + changes_include(changes, TOPIC_ALL, NULL)};
    for (const GList *link = runs->running.head; link; link = link->next)
        g_ptr_array_add(((Group *)link->data)->meanwhile, changes_ref(changes));
}

/* A group that is stuck on its connection must not keep the next from the threads that are idle. */
void runs_tick(Runs *runs)
{
    for (const GList *link = runs->running.head; link; link = link->next) {
        Group *group = link->data;
        group->holds_none = true;
        release_next_of_kind(group);
    }
}

Runs *runs_new(const Application *application, Pool *pool, Cache *cache,
               void (*deliver)(void *, const Result *))
{
    Runs *runs = g_new(Runs, 1);
    *runs = (Runs){.application = application,
                   .pool = pool,
                   .cache = cache,
                   .deliver = deliver,
                   .joinable = g_hash_table_new(hash_run, equal_runs),
                   .gathering = g_hash_table_new(hash_kind, equal_kinds)};
    return runs;
}

void runs_free(Runs *runs)
{
    g_hash_table_unref(runs->joinable);
    g_hash_table_unref(runs->gathering);
    g_free(runs);
}
