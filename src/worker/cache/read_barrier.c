#include "worker/cache/read_barrier.h"

#include "base/metrics.h"

struct ReadBarrier {
    Cache *cache;
    Listener *listener;
    BarrierCallbacks callbacks;
    GQueue waiting;      /* in the order of their rounds */
    int ticks;           /* since it was last lifted */
    GHashTable *leaders; /* a cache key to the read whose handler is making that reply */
};

ReadBarrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks)
{
    ReadBarrier *barrier = g_new(ReadBarrier, 1);
    *barrier = (ReadBarrier){cache, listener, callbacks,
                             .leaders = g_hash_table_new(g_str_hash, g_str_equal)};
    return barrier;
}

void barrier_free(ReadBarrier *barrier)
{
    g_hash_table_unref(barrier->leaders);
    g_free(barrier);
}

static void enqueue(GQueue *queue, PendingRead *read)
{
    g_queue_push_tail_link(read->queue = queue, &read->link);
}

static PendingRead *first_of(const GQueue *queue)
{
    return queue->head ? (PendingRead *)((char *)queue->head - offsetof(PendingRead, link)) : NULL;
}

static void dequeue(PendingRead *read)
{
    if (read->queue)
        g_queue_unlink(g_steal_pointer(&read->queue), &read->link);
}

static void miss(const ReadBarrier *barrier, const PendingRead *read, bool is_caught_up)
{
    metric_add(METRIC_CACHE_MISSES, 1);
    barrier->callbacks.on_miss(read->link.data, is_caught_up);
}

/* A read follows a leader only once, or steady writes could keep it waiting for ever. */
static void look_up(ReadBarrier *barrier, PendingRead *read)
{
    const Rights *rights = cache_find_rights(barrier->cache, read->request->token);
    g_autofree char *key = rights ? cache_key(rights, read->request) : NULL;
    Reply *reply = key ? cache_find_reply(barrier->cache, key) : NULL;
    if (reply) {
        g_autoptr(Reply) held = reply_ref(reply);
        metric_add(METRIC_CACHE_HITS, 1);
        barrier->callbacks.on_hit(read->link.data, held, cache_index_of(barrier->cache, held));
        return;
    }

    PendingRead *leader = key ? g_hash_table_lookup(barrier->leaders, key) : NULL;
    if (leader && !read->has_followed) {
        read->has_followed = true;
        enqueue(&leader->followers, read);
        return;
    }
    if (key && !leader)
        g_hash_table_insert(barrier->leaders, read->leads = g_steal_pointer(&key), read);
    miss(barrier, read, rights != NULL);
}

/* Replies are keyed by rights, so a token with no cached rights always misses. */
void barrier_enter(ReadBarrier *barrier, PendingRead *read, bool stale)
{
    if (!listener_is_hearing(barrier->listener) ||
        !cache_find_rights(barrier->cache, read->request->token)) {
        miss(barrier, read, false);
    } else if (stale) {
        look_up(barrier, read);
    } else {
        read->round = listener_catch_up(barrier->listener);
        enqueue(&barrier->waiting, read);
    }
}

void barrier_leave(ReadBarrier *barrier, PendingRead *read)
{
    dequeue(read);
    if (read->leads)
        g_hash_table_remove(barrier->leaders, read->leads);
    g_clear_pointer(&read->leads, g_free);
    for (PendingRead *next; (next = first_of(&read->followers));) {
        dequeue(next);
        look_up(barrier, next);
    }
}

void barrier_lift(ReadBarrier *barrier, int64_t round, bool succeeded)
{
    barrier->ticks = 0;
    for (PendingRead *next; (next = first_of(&barrier->waiting)) && next->round <= round;) {
        dequeue(next);
        if (succeeded)
            look_up(barrier, next);
        else
            miss(barrier, next, false);
    }
}

/* A listener whose connection has frozen is slow to find out, and reads need not wait for that. */
void barrier_tick(ReadBarrier *barrier)
{
    if (barrier->waiting.length && ++barrier->ticks > 2)
        barrier_lift(barrier, INT64_MAX, false);
}
