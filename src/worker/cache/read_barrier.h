/* Decides when a read may be answered from the cache, and looks for it there. On the loop.
 *
 * A consistent read may use the cache only after a catch-up of the listener that began after the
 * read arrived: by then every earlier write has evicted what it changed. */
#pragma once
#include "worker/cache/cache.h"
#include "worker/cache/listener.h"

typedef struct ReadBarrier ReadBarrier;

/* A read at the barrier. Its owner sets `request`, `policy` and `link.data`, and zeroes the rest.
 */
typedef struct {
    const Request *request;
    const RequestPolicy *policy;
    GList link;
    int64_t round; /* the catch-up that it waits for; 0 unless it waits */
    bool has_result;
} PendingRead;

/* Each read gets one of these, with its `link.data`, unless it leaves first. `rights` are its
 * caller's; they are NULL for a public read, and for one that `is_caught_up` is false for. */
typedef struct {
    void (*on_hit)(void *read, Reply *reply, Rights *rights);
    void (*on_miss)(void *read, Rights *rights, bool is_caught_up);
    void (*on_confirmed)(void *read, bool succeeded); /* for barrier_confirm alone */
} BarrierCallbacks;

ReadBarrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks);
void barrier_free(ReadBarrier *barrier);

/* A read needs no catch-up if it is `stale`, or if it has been through one. A callback may come
 * before this returns. */
void barrier_enter(ReadBarrier *barrier, PendingRead *read, bool needs_catch_up);

/* Waits for a catch-up, and looks nothing up: the read has its result. */
void barrier_confirm(ReadBarrier *barrier, PendingRead *read);

/* Does nothing unless it waits. */
void barrier_leave(ReadBarrier *barrier, PendingRead *read);

/* For the listener's on_caught_up: lets through the reads that wait for that round or an earlier.
 */
void barrier_lift(ReadBarrier *barrier, int64_t round, bool succeeded);

/* Call it four times a second: reads that have waited for three ticks go on without the cache. */
void barrier_tick(ReadBarrier *barrier);
