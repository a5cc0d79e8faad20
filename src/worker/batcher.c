#include "worker/batcher.h"

#include "worker/execute.h"
#include "worker/turns.h"

enum { MOST_QUEUED = 2048 };

/* How many writes of one kind were under way when the last batch of them ended. */
typedef struct {
    const void *route;
    size_t count;
} Crowd;

struct Batcher {
    const Application *application;
    Pool *pool;
    Cache *cache;
    void (*deliver)(void *exchange, const Result *result);
    GHashTable *shareable; /* the queued executions that an equal read may share */
    GHashTable *filling;   /* the first execution of each queued batch that has room */
    GQueue running;        /* of batches */
    Turns *turns;
    int queued[LANE_COUNT];
    Crowd crowds[LANE_COUNT];
};

struct Execution {
    Batcher *batcher;
    Attempt attempt;
    GQueue subscribers;
    struct Batch *batch;
};

/* The executions that one thread is given at once. Most batches have only one. */
typedef struct Batch {
    PoolWork work;
    Execution *members[MOST_IN_BATCH];
    size_t count;
    bool is_held;         /* kept from the pool while another of its kind runs */
    bool is_overdue;      /* it has run for too long for others to wait for it */
    GPtrArray *meanwhile; /* the changes heard since it started; NULL until then */
    GList link;
} Batch;

static const WorkItem *item_of(const void *execution)
{
    return &((const Execution *)execution)->attempt.item;
}

static guint hash_execution(const void *execution)
{
    return request_hash(item_of(execution)->request);
}

static gboolean equal_executions(const void *one, const void *other)
{
    const WorkItem *a = item_of(one), *b = item_of(other);
    return request_equal(a->request, b->request) && a->policy.cursor == b->policy.cursor &&
           a->policy.is_under_way == b->policy.is_under_way &&
           a->policy.is_idle == b->policy.is_idle &&
           a->policy.is_caught_up == b->policy.is_caught_up;
}

/* Executions are of one kind if they could be in one batch. */
static guint hash_kind(const void *execution)
{
    return g_direct_hash(item_of(execution)->policy.route);
}

static gboolean equal_kinds(const void *one, const void *other)
{
    const RequestPolicy *a = &item_of(one)->policy, *b = &item_of(other)->policy;
    return a->route == b->route && a->stale == b->stale;
}

/* A read is batched only if its rights are cached: the whole batch would wait for their lookup. */
static bool joins_batches(const RequestPolicy *policy)
{
    return policy->is_batched &&
           (!policy->read || (policy->is_caught_up && policy->lane == LANE_QUICK));
}

static void remove_if_there(GHashTable *table, const Execution *execution)
{
    if (g_hash_table_lookup(table, execution) == execution)
        g_hash_table_remove(table, execution);
}

static void leave_queue(const Batch *batch)
{
    Batcher *batcher = batch->members[0]->batcher;
    remove_if_there(batcher->filling, batch->members[0]);
    for (size_t i = 0; i < batch->count; i++)
        remove_if_there(batcher->shareable, batch->members[i]);
    batcher->queued[batch->work.lane] -= (int)batch->count;
}

static void free_execution(Execution *execution)
{
    request_unref(execution->attempt.item.request);
    execute_reset(&execution->attempt);
    g_free(execution);
}

/* Rights are read from the cache as the batch starts, so that `meanwhile` has every change since.
 */
static void on_start(PoolWork *work)
{
    Batch *batch = (Batch *)work;
    Batcher *batcher = batch->members[0]->batcher;
    leave_queue(batch);
    batch->meanwhile = g_ptr_array_new_with_free_func((GDestroyNotify)changes_unref);
    g_queue_push_tail_link(&batcher->running, &batch->link);
    for (size_t i = 0; i < batch->count; i++) {
        WorkItem *item = &batch->members[i]->attempt.item;
        if (!item->policy.is_caught_up)
            continue;
        Rights *known = cache_find_rights(batcher->cache, item->request->token);
        item->known = known ? rights_ref(known) : NULL;
    }
}

static void execute_batch(PoolWork *work, Databases *databases)
{
    const Batch *batch = (Batch *)work;
    Attempt *attempts[MOST_IN_BATCH];
    for (size_t i = 0; i < batch->count; i++)
        attempts[i] = &batch->members[i]->attempt;
    execute_attempts(batch->members[0]->batcher->application, attempts, batch->count, databases);
}

/* Whether one of the topics changed while the handler ran, so that its result may be out of date.
 */
static bool was_overtaken(const Execution *execution, const GPtrArray *topics)
{
    const GPtrArray *meanwhile = execution->batch->meanwhile;
    for (guint i = 0; meanwhile && i < meanwhile->len; i++)
        if (changes_touch(meanwhile->pdata[i], topics))
            return true;
    return false;
}

static bool may_be_cached(const Execution *execution)
{
    const WorkItem *item = item_of(execution);
    return item->policy.is_cacheable && item->rights && !execution->attempt.is_from_replica;
}

static void cache_rights(const Execution *execution)
{
    const WorkItem *item = item_of(execution);
    if (may_be_cached(execution) && item->rights != item->known &&
        !was_overtaken(execution, item->rights->topics))
        cache_add_rights(execution->batcher->cache, item->request->token, item->rights);
}

static void cache_reply(const Execution *execution, bool overtaken)
{
    const WorkItem *item = item_of(execution);
    if (!may_be_cached(execution) || item->reply->status != 200 || overtaken)
        return;
    g_autofree char *key = cache_key(item->rights, item->request);
    cache_add_reply(execution->batcher->cache, key, item->reply);
}

static void enqueue(Execution *execution);

/* Gives the reply to each subscriber. */
static void deliver_reply(Execution *execution)
{
    WorkItem *item = &execution->attempt.item;
    if (execution->attempt.outcome == OUTCOME_NOT_RUN) {
        fail(&item->error, ERR_UNAVAILABLE, "too busy: the request found no free thread in time");
        item->reply = execute_refusal(item->request, item->error);
    }
    const Result result = {item->reply, execution->attempt.digest,
                           was_overtaken(execution, item->reply->topics)};
    cache_reply(execution, result.overtaken);
    for (GList *link; (link = g_queue_pop_head_link(&execution->subscribers));) {
        ((Subscriber *)((char *)link - offsetof(Subscriber, link)))->execution = NULL;
        execution->batcher->deliver(link->data, &result);
    }
}

static void end_execution(Execution *execution)
{
    cache_rights(execution);
    g_clear_pointer(&execution->attempt.item.known, rights_unref);
    if (execution->attempt.outcome != OUTCOME_NEEDS_SLOW_LANE) {
        deliver_reply(execution);
    } else if (execution->subscribers.length) {
        execute_reset(&execution->attempt);
        execution->attempt.item.policy.lane = LANE_SLOW;
        enqueue(execution);
        return;
    }
    const WorkItem *item = item_of(execution);
    Execution *next = item->policy.takes_turns
                          ? turns_end(execution->batcher->turns, item->request->token)
                          : NULL;
    if (next)
        enqueue(next);
    free_execution(execution);
}

/* A transaction costs as much as several of the writes in it, and a caller that has just been
 * answered often writes again at once. So the next batch waits a moment, until it is as large as
 * the crowd was. A lone caller never waits. */
static bool expects_more(const Batch *batch)
{
    const Crowd *crowd = &batch->members[0]->batcher->crowds[batch->work.lane];
    return crowd->route == item_of(batch->members[0])->policy.route &&
           batch->count < MIN(crowd->count, MOST_IN_BATCH);
}

static void note_crowd(const Batch *ended)
{
    const Execution *first = ended->members[0];
    const Execution *next = g_hash_table_lookup(first->batcher->filling, first);
    const RequestPolicy *policy = &item_of(first)->policy;
    if (policy->is_batched && !policy->read)
        first->batcher->crowds[ended->work.lane] =
            (Crowd){policy->route, ended->count + (next ? next->batch->count : 0)};
}

static void release(Batch *batch)
{
    Pool *pool = batch->members[0]->batcher->pool;
    if (batch->is_held && expects_more(batch))
        pool_linger(pool, &batch->work);
    else if (batch->is_held)
        pool_submit(pool, &batch->work);
    batch->is_held = false;
}

static void release_next_of_kind(const Batch *batch)
{
    const Execution *next =
        g_hash_table_lookup(batch->members[0]->batcher->filling, batch->members[0]);
    if (next)
        release(next->batch);
}

static void on_end(PoolWork *work)
{
    Batch *batch = (Batch *)work;
    Batcher *batcher = batch->members[0]->batcher;
    if (batch->meanwhile) {
        g_queue_unlink(&batcher->running, &batch->link);
        note_crowd(batch);
    } else {
        leave_queue(batch);
    }
    release_next_of_kind(batch);
    for (size_t i = 0; i < batch->count; i++)
        end_execution(batch->members[i]);
    g_clear_pointer(&batch->meanwhile, g_ptr_array_unref);
    g_free(batch);
}

static bool is_its_kind_running(const Execution *execution)
{
    for (const GList *link = execution->batcher->running.head; link; link = link->next) {
        const Batch *batch = link->data;
        const Execution *other = batch->members[0];
        if (!batch->is_overdue && equal_kinds(execution, other) &&
            joins_batches(&item_of(other)->policy))
            return true;
    }
    return false;
}

/* A call costs the database more than a row does. So while one batch runs, the next of its
 * kind is held back and goes on filling, until it is full. */
static void enqueue(Execution *execution)
{
    Batcher *batcher = execution->batcher;
    const RequestPolicy *policy = &item_of(execution)->policy;
    if (policy->read && !g_hash_table_contains(batcher->shareable, execution))
        g_hash_table_add(batcher->shareable, execution);
    batcher->queued[policy->lane]++;

    const Execution *first =
        joins_batches(policy) ? g_hash_table_lookup(batcher->filling, execution) : NULL;
    Batch *batch = execution->batch = first ? first->batch : g_new0(Batch, 1);
    batch->members[batch->count++] = execution;
    if (batch->count == MOST_IN_BATCH) {
        g_hash_table_remove(batcher->filling, execution);
        release(batch);
    }
    if (first) {
        if (!expects_more(batch))
            pool_hasten(batcher->pool, &batch->work);
        return;
    }
    if (joins_batches(policy))
        g_hash_table_add(batcher->filling, execution);
    batch->work = (PoolWork){policy->lane, on_start, execute_batch, on_end};
    batch->link.data = batch;
    batch->is_held = true;
    if (!joins_batches(policy) || !is_its_kind_running(execution))
        release(batch);
}

bool batcher_subscribe(Batcher *batcher, Subscriber *subscriber, Request *request,
                       const RequestPolicy *policy, bool waited)
{
    const Execution wanted = {.batcher = batcher, .attempt.item = {request, *policy}};
    Execution *shared = policy->read ? g_hash_table_lookup(batcher->shareable, &wanted) : NULL;
    const int ahead =
        batcher->queued[policy->lane] + (policy->read ? batcher->queued[LANE_SLOW] : 0);
    if (!shared && !waited && ahead >= MOST_QUEUED)
        return false;
    if (policy->takes_turns && !turns_has_room(batcher->turns, request->token))
        return false;

    Execution *execution = subscriber->execution =
        shared ? shared : g_memdup2(&wanted, sizeof wanted);
    g_queue_push_tail_link(&execution->subscribers, &subscriber->link);
    if (!shared) {
        request_ref(request);
        if (!policy->takes_turns || turns_join(batcher->turns, request->token, execution))
            enqueue(execution);
    }
    return true;
}

void batcher_unsubscribe(Batcher *batcher, Subscriber *subscriber)
{
    Execution *execution = g_steal_pointer(&subscriber->execution);
    if (!execution)
        return;
    g_queue_unlink(&execution->subscribers, &subscriber->link);
    if (joins_batches(&item_of(execution)->policy) || execution->batch->meanwhile ||
        execution->subscribers.length)
        return;
    leave_queue(execution->batch);
    pool_cancel(batcher->pool, &execution->batch->work);
    g_free(execution->batch);
    free_execution(execution);
}

void batcher_hear(Batcher *batcher, Changes *changes)
{
    const Application *application = batcher->application;
    if (application->hear)
        application->hear(application->data, changes->index,
                          changes_include(changes, TOPIC_ALL, NULL));
    for (const GList *link = batcher->running.head; link; link = link->next)
        g_ptr_array_add(((Batch *)link->data)->meanwhile, changes_ref(changes));
}

/* A batch that is stuck on its connection must not keep the next from the threads that are idle. */
void batcher_tick(Batcher *batcher)
{
    for (const GList *link = batcher->running.head; link; link = link->next) {
        Batch *batch = link->data;
        batch->is_overdue = true;
        release_next_of_kind(batch);
    }
}

Batcher *batcher_new(const Application *application, Pool *pool, Cache *cache,
                     void (*deliver)(void *, const Result *))
{
    Batcher *batcher = g_new(Batcher, 1);
    *batcher = (Batcher){.application = application,
                         .pool = pool,
                         .cache = cache,
                         .deliver = deliver,
                         .shareable = g_hash_table_new(hash_execution, equal_executions),
                         .filling = g_hash_table_new(hash_kind, equal_kinds),
                         .turns = turns_new()};
    return batcher;
}

void batcher_free(Batcher *batcher)
{
    g_hash_table_unref(batcher->shareable);
    g_hash_table_unref(batcher->filling);
    turns_free(batcher->turns);
    g_free(batcher);
}
