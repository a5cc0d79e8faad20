/* The way to the cache. A consistent read may use what is kept only after a catch-up that began
 * after it arrived. If its reply is not there, but is being made for another, it waits for that.
 * On the loop. */
#pragma once
#include "worker/cache/cache.h"
#include "worker/cache/listener.h"

typedef struct ReadBarrier ReadBarrier;

/* A read's place. Its owner sets `request` and `link.data`, and zeroes the rest. */
typedef struct {
    const Request *request;
    GList link;
    GQueue *queue; /* that it waits in; NULL for none */
    int64_t round; /* the catch-up that it waits for */
    bool has_followed;
    char *leads; /* the key of its reply, while others may wait for it */
    GQueue followers;
} PendingRead;

/* Each read ends in one of these, with its `link.data`, unless it leaves. */
typedef struct {
    void (*on_hit)(void *read, Reply *reply, int64_t index);
    void (*on_miss)(void *read, bool is_caught_up);
} BarrierCallbacks;

ReadBarrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks);
void barrier_free(ReadBarrier *barrier);

void barrier_enter(ReadBarrier *barrier, PendingRead *read, bool stale);

/* When the read is over, and its reply is in the cache if it will ever be. */
void barrier_leave(ReadBarrier *barrier, PendingRead *read);

/* What the listener's on_caught_up passes on. */
void barrier_lift(ReadBarrier *barrier, int64_t round, bool succeeded);

/* Four times a second. */
void barrier_tick(ReadBarrier *barrier);
