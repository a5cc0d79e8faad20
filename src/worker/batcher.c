#include "worker/batcher.h"

#include "base/clock.h"
#include "worker/execute.h"
#include "worker/turns.h"

enum { MOST_QUEUED = 2048 };

/* How long a slow read may wait behind the others of its token. */
#define MOST_TIME_IN_LINE (10 * SECOND)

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
    GHashTable *shareable; /* the executions that an equal read may share */
    GHashTable *filling;   /* the first execution of each queued batch that has room */
    GQueue running;        /* of batches */
    Turns *write_turns, *slow_turns;
    int queued[LANE_COUNT];
    Crowd crowds[LANE_COUNT];
};

struct Execution {
    Batcher *batcher;
    Attempt attempt;
    char *key; /* in the cache, if it is a read that is caught up */
    GQueue subscribers;
    struct Batch *batch; /* NULL while it waits for its token's turn */
    Turns *turns;        /* where it has that turn, or waits for it; may be NULL */
    int64_t in_line_since;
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

static Subscriber *subscriber_of(GList *link)
{
    return (Subscriber *)((char *)link - offsetof(Subscriber, link));
}

static guint hash_execution(const void *execution)
{
    const char *key = ((const Execution *)execution)->key;
    return key ? g_str_hash(key) : request_hash(item_of(execution)->request);
}

static gboolean equal_executions(const void *one, const void *other)
{
    const char *key = ((const Execution *)one)->key, *other_key = ((const Execution *)other)->key;
    const WorkItem *a = item_of(one), *b = item_of(other);
    if (a->policy.stale != b->policy.stale)
        return false;
    if (key || other_key)
        return !g_strcmp0(key, other_key);
    return request_equal(a->request, b->request) && a->policy.audience == b->policy.audience &&
           a->policy.index == b->policy.index && a->policy.cursor == b->policy.cursor &&
           a->policy.is_under_way == b->policy.is_under_way &&
           a->policy.is_idle == b->policy.is_idle;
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
        if (!batch->members[i]->key)
            remove_if_there(batcher->shareable, batch->members[i]);
    batcher->queued[batch->work.lane] -= (int)batch->count;
}

static void free_execution(Execution *execution)
{
    remove_if_there(execution->batcher->shareable, execution);
    request_unref(execution->attempt.item.request);
    g_clear_pointer(&execution->attempt.item.known, rights_unref);
    execute_reset(&execution->attempt);
    g_free(execution->key);
    g_free(execution);
}

static void on_start(PoolWork *work)
{
    Batch *batch = (Batch *)work;
    leave_queue(batch);
    batch->meanwhile = g_ptr_array_new_with_free_func((GDestroyNotify)changes_unref);
    g_queue_push_tail_link(&batch->members[0]->batcher->running, &batch->link);
}

static void execute_batch(PoolWork *work, Databases *databases)
{
    const Batch *batch = (Batch *)work;
    Attempt *attempts[MOST_IN_BATCH];
    for (size_t i = 0; i < batch->count; i++)
        attempts[i] = &batch->members[i]->attempt;
    execute_attempts(batch->members[0]->batcher->application, attempts, batch->count, databases);
}

/* The changes that were heard since it started; NULL until then. */
static const GPtrArray *heard_by(const Execution *execution)
{
    return execution->batch ? execution->batch->meanwhile : NULL;
}

/* Whether one of the topics changed while the handler ran, so that its result may be out of date.
 */
static bool was_overtaken(const Execution *execution, const GPtrArray *topics)
{
    const GPtrArray *meanwhile = heard_by(execution);
    for (guint i = 0; meanwhile && i < meanwhile->len; i++)
        if (changes_touch(meanwhile->pdata[i], topics))
            return true;
    return false;
}

/* The rights that the handler looked up, or NULL. */
static Rights *found_rights(const Execution *execution)
{
    const WorkItem *item = item_of(execution);
    return item->known ? NULL : item->rights;
}

static bool may_be_cached(const Execution *execution)
{
    return item_of(execution)->policy.audience && !execution->attempt.is_from_replica;
}

static void cache_rights(const Execution *execution)
{
    Rights *rights = found_rights(execution);
    if (may_be_cached(execution) && rights && !was_overtaken(execution, rights->topics))
        cache_add_rights(execution->batcher->cache, item_of(execution)->request->token, rights);
}

static void cache_reply(const Execution *execution)
{
    const WorkItem *item = item_of(execution);
    if (!may_be_cached(execution) || item->reply->status != 200 ||
        item->reply->index_kind != INDEX_READ ||
        (!item->rights && item->policy.audience != AUDIENCE_ANYONE))
        return;
    g_autofree char *key = cache_key(item->rights, item->request, &item->policy);
    cache_add_reply(execution->batcher->cache, key, item->reply);
}

/* A list's index follows its table's only if the list is known to hold through all that was heard.
 */
static Result result_of(const Execution *execution, bool is_overtaken)
{
    Reply *reply = item_of(execution)->reply;
    Rights *rights = found_rights(execution);
    const bool holds = execution->key && !is_overtaken && !execution->attempt.is_from_replica;
    return (Result){reply, holds ? cache_index_of(execution->batcher->cache, reply) : reply->index,
                    rights, is_overtaken || (rights && was_overtaken(execution, rights->topics)),
                    execution->attempt.is_from_replica};
}

/* Gives the reply to each subscriber. A failure may not have watched all that it rests on, so one
 * that came late gets only a 200. */
static void deliver_reply(Execution *execution)
{
    WorkItem *item = &execution->attempt.item;
    if (execution->attempt.outcome != OUTCOME_REPLIED) {
        if (!execution->subscribers.length)
            return;
        execute_reset(&execution->attempt);
        fail(&item->error, ERR_UNAVAILABLE, "too busy: the request found no free thread in time");
        item->reply = execute_refusal(item->request, item->error);
    }
    const bool is_overtaken = was_overtaken(execution, item->reply->topics);
    const Result result = result_of(execution, is_overtaken), too_late = {0};
    if (!is_overtaken)
        cache_reply(execution);
    remove_if_there(execution->batcher->shareable, execution);
    for (GList *link; (link = g_queue_pop_head_link(&execution->subscribers));) {
        Subscriber *subscriber = subscriber_of(link);
        const bool serves = !subscriber->is_late || (!is_overtaken && item->reply->status == 200);
        subscriber->execution = NULL;
        execution->batcher->deliver(link->data, serves ? &result : &too_late);
    }
}

static void enqueue(Execution *execution);

/* Queues the token's next execution. Those that nobody wants, or that have waited too long, end. */
static void pass_turn(Turns *turns, const Secret *token)
{
    for (Execution *next; turns && (next = turns_end(turns, token));) {
        const bool is_slow = turns == next->batcher->slow_turns;
        if (!is_slow || (next->subscribers.length &&
                         clock_steady() - next->in_line_since < MOST_TIME_IN_LINE)) {
            enqueue(next);
            return;
        }
        deliver_reply(next);
        free_execution(next);
    }
}

static void enqueue_in_turn(Execution *execution, Turns *turns)
{
    execution->turns = turns;
    execution->in_line_since = clock_steady();
    if (item_of(execution)->policy.read)
        g_hash_table_add(execution->batcher->shareable, execution);
    if (!turns || turns_join(turns, item_of(execution)->request->token, execution))
        enqueue(execution);
}

/* Has those of other tokens ask again, so that none waits in this token's line. */
static void send_others_away(Execution *execution)
{
    for (GList *link = execution->subscribers.head, *next; link; link = next) {
        next = link->next;
        Subscriber *subscriber = subscriber_of(link);
        if (secret_equal(subscriber->token, item_of(execution)->request->token))
            continue;
        g_queue_unlink(&execution->subscribers, link);
        subscriber->execution = NULL;
        execution->batcher->deliver(link->data, &(Result){0});
    }
}

/* False if its token has too many slow reads waiting. */
static bool change_lane(Execution *execution)
{
    const WorkItem *item = item_of(execution);
    Turns *turns = item->policy.lane == LANE_SLOW ? execution->batcher->slow_turns : NULL;
    if (turns && !turns_has_room(turns, item->request->token)) {
        remove_if_there(execution->batcher->shareable, execution);
        send_others_away(execution);
        return false;
    }
    execute_reset(&execution->attempt);
    execution->batch = NULL;
    for (GList *link = execution->subscribers.head; link; link = link->next)
        subscriber_of(link)->is_late = false;
    enqueue_in_turn(execution, turns);
    if (!execution->batch)
        send_others_away(execution);
    return true;
}

static void end_execution(Execution *execution)
{
    cache_rights(execution);
    if (execution->attempt.outcome == OUTCOME_MOVED && execution->subscribers.length &&
        change_lane(execution))
        return;
    deliver_reply(execution);
    pass_turn(execution->turns, item_of(execution)->request->token);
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

/* An execution that is stuck in the quick lane, or that waits behind another token's slow reads,
 * must not hold up a newcomer. */
static Execution *find_equal(const Execution *wanted)
{
    Execution *equal = g_hash_table_lookup(wanted->batcher->shareable, wanted);
    if (!equal)
        return NULL;
    const Batch *batch = equal->batch;
    const bool holds_up =
        batch ? batch->is_overdue && batch->work.lane == LANE_QUICK
              : !secret_equal(item_of(equal)->request->token, item_of(wanted)->request->token);
    return holds_up ? NULL : equal;
}

static bool has_room(const Batcher *batcher, const Request *request, const RequestPolicy *policy)
{
    const int may_move = policy->lane == LANE_QUICK ? batcher->queued[LANE_INQUIRY] : 0;
    return batcher->queued[policy->lane] + may_move < MOST_QUEUED &&
           (!policy->takes_turns || turns_has_room(batcher->write_turns, request->token));
}

bool batcher_subscribe(Batcher *batcher, Subscriber *subscriber, Request *request,
                       const RequestPolicy *policy, Rights *known, bool waited)
{
    g_autofree char *key = policy->is_caught_up ? cache_key(known, request, policy) : NULL;
    Execution wanted = {batcher, .attempt.item = {request, *policy, known}, .key = key};
    if (policy->audience)
        wanted.attempt.item.policy.index = 0;
    Execution *equal = policy->read ? find_equal(&wanted) : NULL;
    if (!equal && !waited && !has_room(batcher, request, policy))
        return false;

    Execution *execution = subscriber->execution =
        equal ? equal : g_memdup2(&wanted, sizeof wanted);
    subscriber->token = request->token;
    subscriber->is_late = heard_by(execution) && heard_by(execution)->len;
    g_queue_push_tail_link(&execution->subscribers, &subscriber->link);
    if (equal)
        return true;

    execution->key = g_steal_pointer(&key);
    request_ref(request);
    if (known)
        rights_ref(known);
    enqueue_in_turn(execution, policy->takes_turns ? batcher->write_turns : NULL);
    return true;
}

void batcher_unsubscribe(Batcher *batcher, Subscriber *subscriber)
{
    Execution *execution = g_steal_pointer(&subscriber->execution);
    if (!execution)
        return;
    g_queue_unlink(&execution->subscribers, &subscriber->link);
    if (execution->subscribers.length || !execution->batch || heard_by(execution) ||
        joins_batches(&item_of(execution)->policy))
        return;
    leave_queue(execution->batch);
    pool_cancel(batcher->pool, &execution->batch->work);
    g_free(execution->batch);
    pass_turn(execution->turns, item_of(execution)->request->token);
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
                         .write_turns = turns_new(),
                         .slow_turns = turns_new()};
    return batcher;
}

void batcher_free(Batcher *batcher)
{
    g_hash_table_unref(batcher->shareable);
    g_hash_table_unref(batcher->filling);
    turns_free(batcher->write_turns);
    turns_free(batcher->slow_turns);
    g_free(batcher);
}
