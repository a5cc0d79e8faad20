/* Decides when a read may be answered from the cache. On the loop.
 *
 * A consistent read may use the cache only after a catch-up of the listener that began after the
 * read arrived: by then every earlier write has evicted what it changed. The first read to miss on
 * a key becomes its leader and runs the handler. Reads of that key that miss meanwhile follow it:
 * they wait until it leaves, and look again. */
#pragma once
#include "worker/cache/cache.h"
#include "worker/cache/listener.h"

typedef struct ReadBarrier ReadBarrier;

/* A read at the barrier. Its owner sets `request` and `link.data`, and zeroes the rest. */
typedef struct {
    const Request *request;
    GList link;
    GQueue *queue; /* the barrier's, or its leader's `followers`; NULL unless it waits */
    int64_t round; /* the catch-up that it waits for */
    bool has_followed;
    char *leads; /* the cache key of which it is the leader, or NULL */
    GQueue followers;
} PendingRead;

/* Each read gets one of these, with its `link.data`, unless it leaves first. `is_caught_up` tells
 * whether its handler may use the cached rights. */
typedef struct {
    void (*on_hit)(void *read, Reply *reply, int64_t index);
    void (*on_miss)(void *read, bool is_caught_up);
} BarrierCallbacks;

ReadBarrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks);
void barrier_free(ReadBarrier *barrier);

/* A `stale` read waits for no catch-up. A callback may come before this returns. */
void barrier_enter(ReadBarrier *barrier, PendingRead *read, bool stale);

/* Call it when the read is over, after its reply has been offered to the cache. */
void barrier_leave(ReadBarrier *barrier, PendingRead *read);

/* For the listener's on_caught_up: lets through the reads that wait for that round or an earlier.
 */
void barrier_lift(ReadBarrier *barrier, int64_t round, bool succeeded);

/* Call it four times a second: reads that have waited for three ticks go on without the cache. */
void barrier_tick(ReadBarrier *barrier);
