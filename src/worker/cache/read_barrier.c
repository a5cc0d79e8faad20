#include "worker/cache/read_barrier.h"

#include "base/metrics.h"

struct ReadBarrier {
    Cache *cache;
    Listener *listener;
    BarrierCallbacks callbacks;
    GQueue waiting; /* in the order of their rounds */
    int ticks;      /* since it was last lifted */
};

ReadBarrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks)
{
    ReadBarrier *barrier = g_new(ReadBarrier, 1);
    *barrier = (ReadBarrier){cache, listener, callbacks};
    return barrier;
}

void barrier_free(ReadBarrier *barrier)
{
    g_free(barrier);
}

static PendingRead *first_waiting(const ReadBarrier *barrier)
{
    const GList *link = barrier->waiting.head;
    return link ? (PendingRead *)((char *)link - offsetof(PendingRead, link)) : NULL;
}

static void miss(const ReadBarrier *barrier, const PendingRead *read, Rights *rights,
                 bool is_caught_up)
{
    metric_add(METRIC_CACHE_MISSES, 1);
    barrier->callbacks.on_miss(read->link.data, rights, is_caught_up);
}

/* Replies are keyed by rights, so a token with no cached rights always misses. */
static bool find_rights(const ReadBarrier *barrier, const PendingRead *read, Rights **rights)
{
    if (read->policy->audience == AUDIENCE_ANYONE)
        return true;
    return (*rights = cache_find_rights(barrier->cache, read->request->token)) != NULL;
}

static void look_up(const ReadBarrier *barrier, const PendingRead *read)
{
    Rights *rights = NULL;
    if (!find_rights(barrier, read, &rights)) {
        miss(barrier, read, NULL, false);
        return;
    }
    g_autofree char *key = cache_key(rights, read->request, read->policy);
    Reply *reply = cache_find_reply(barrier->cache, key);
    if (!reply) {
        miss(barrier, read, rights, true);
        return;
    }
    g_autoptr(Reply) held = reply_ref(reply);
    metric_add(METRIC_CACHE_HITS, 1);
    barrier->callbacks.on_hit(read->link.data, held, rights);
}

static void await_catch_up(ReadBarrier *barrier, PendingRead *read, bool has_result)
{
    read->has_result = has_result;
    read->round = listener_catch_up(barrier->listener);
    g_queue_push_tail_link(&barrier->waiting, &read->link);
}

void barrier_confirm(ReadBarrier *barrier, PendingRead *read)
{
    if (listener_is_hearing(barrier->listener))
        await_catch_up(barrier, read, true);
    else
        barrier->callbacks.on_confirmed(read->link.data, false);
}

void barrier_enter(ReadBarrier *barrier, PendingRead *read, bool needs_catch_up)
{
    if (!listener_is_hearing(barrier->listener)) {
        miss(barrier, read, NULL, false);
    } else if (needs_catch_up && find_rights(barrier, read, &(Rights *){NULL})) {
        await_catch_up(barrier, read, false);
    } else {
        look_up(barrier, read);
    }
}

void barrier_leave(ReadBarrier *barrier, PendingRead *read)
{
    if (read->round)
        g_queue_unlink(&barrier->waiting, &read->link);
    read->round = 0;
}

void barrier_lift(ReadBarrier *barrier, int64_t round, bool succeeded)
{
    barrier->ticks = 0;
    for (PendingRead *next; (next = first_waiting(barrier)) && next->round <= round;) {
        barrier_leave(barrier, next);
        if (next->has_result)
            barrier->callbacks.on_confirmed(next->link.data, succeeded);
        else if (succeeded)
            look_up(barrier, next);
        else
            miss(barrier, next, NULL, false);
    }
}

/* A listener whose connection has frozen is slow to find out, and reads need not wait for that. */
void barrier_tick(ReadBarrier *barrier)
{
    if (barrier->waiting.length && ++barrier->ticks > 2)
        barrier_lift(barrier, INT64_MAX, false);
}
