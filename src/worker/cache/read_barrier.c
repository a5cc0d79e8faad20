#include "worker/cache/read_barrier.h"

#include "base/metrics.h"

struct Barrier {
    Cache *cache;
    Listener *listener;
    BarrierCallbacks callbacks;
    GQueue waiting;     /* in the order of their rounds */
    int ticks;          /* since it was last lifted */
    GHashTable *makers; /* the key of a reply to the place of the read that it is being made for */
};

Barrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks)
{
    Barrier *barrier = g_new(Barrier, 1);
    *barrier =
        (Barrier){cache, listener, callbacks, .makers = g_hash_table_new(g_str_hash, g_str_equal)};
    return barrier;
}

void barrier_free(Barrier *barrier)
{
    g_hash_table_unref(barrier->makers);
    g_free(barrier);
}

static void wait_in(GQueue *queue, Place *place)
{
    g_queue_push_tail_link(place->queue = queue, &place->link);
}

static Place *first_of(const GQueue *queue)
{
    return queue->head ? (Place *)((char *)queue->head - offsetof(Place, link)) : NULL;
}

static void step_out(Place *place)
{
    if (place->queue)
        g_queue_unlink(g_steal_pointer(&place->queue), &place->link);
}

static void miss(const Barrier *barrier, const Place *place, bool is_caught_up)
{
    metric_add(METRIC_CACHE_MISSES, 1);
    barrier->callbacks.on_miss(place->link.data, is_caught_up);
}

/* It waits for another only once, or steady writes could keep it waiting for ever. */
static void look(Barrier *barrier, Place *place)
{
    const Rights *rights = cache_find_rights(barrier->cache, place->request->token);
    g_autofree char *key = rights ? cache_key(rights, place->request) : NULL;
    Reply *reply = key ? cache_find_reply(barrier->cache, key) : NULL;
    if (reply) {
        g_autoptr(Reply) held = reply_ref(reply);
        metric_add(METRIC_CACHE_HITS, 1);
        barrier->callbacks.on_hit(place->link.data, held, cache_index_of(barrier->cache, held));
        return;
    }

    Place *maker = key ? g_hash_table_lookup(barrier->makers, key) : NULL;
    if (maker && !place->has_waited_for_another) {
        place->has_waited_for_another = true;
        wait_in(&maker->behind, place);
        return;
    }
    if (key && !maker)
        g_hash_table_insert(barrier->makers, place->making = g_steal_pointer(&key), place);
    miss(barrier, place, rights != NULL);
}

/* Without its rights in the cache, nothing there is of use to it. */
void barrier_enter(Barrier *barrier, Place *place, bool stale)
{
    if (!listener_is_hearing(barrier->listener) ||
        !cache_find_rights(barrier->cache, place->request->token)) {
        miss(barrier, place, false);
    } else if (stale) {
        look(barrier, place);
    } else {
        place->round = listener_catch_up(barrier->listener);
        wait_in(&barrier->waiting, place);
    }
}

void barrier_leave(Barrier *barrier, Place *place)
{
    step_out(place);
    if (place->making)
        g_hash_table_remove(barrier->makers, place->making);
    g_clear_pointer(&place->making, g_free);
    for (Place *next; (next = first_of(&place->behind));) {
        step_out(next);
        look(barrier, next);
    }
}

void barrier_lift(Barrier *barrier, int64_t round, bool succeeded)
{
    barrier->ticks = 0;
    for (Place *next; (next = first_of(&barrier->waiting)) && next->round <= round;) {
        step_out(next);
        if (succeeded)
            look(barrier, next);
        else
            miss(barrier, next, false);
    }
}

/* A listener whose connection has frozen is slow to find out, and reads need not wait for that. */
void barrier_tick(Barrier *barrier)
{
    if (barrier->waiting.length && ++barrier->ticks > 2)
        barrier_lift(barrier, INT64_MAX, false);
}
