/* The way to the cache. A consistent read may use what is kept only after a catch-up that began
 * after it arrived. If its reply is not there, but is being made for another, it waits for that.
 * On the loop. */
#pragma once
#include "worker/cache/cache.h"
#include "worker/cache/listener.h"

typedef struct Barrier Barrier;

/* A read's place. Its owner sets `request` and `link.data`, and zeroes the rest. */
typedef struct {
    const Request *request;
    GList link;
    GQueue *queue; /* that it waits in; NULL for none */
    int64_t round; /* the catch-up that it waits for */
    bool has_waited_for_another;
    char *making; /* the key of its reply, while others may wait for it */
    GQueue behind;
} Place;

/* Each read ends in one of these, with its `link.data`, unless it leaves. */
typedef struct {
    void (*on_hit)(void *read, Reply *reply, int64_t index);
    void (*on_miss)(void *read, bool is_caught_up);
} BarrierCallbacks;

Barrier *barrier_new(Cache *cache, Listener *listener, BarrierCallbacks callbacks);
void barrier_free(Barrier *barrier);

void barrier_enter(Barrier *barrier, Place *place, bool stale);

/* When the read is over, and its reply is in the cache if it will ever be. */
void barrier_leave(Barrier *barrier, Place *place);

/* What the listener's on_caught_up passes on. */
void barrier_lift(Barrier *barrier, int64_t round, bool succeeded);

/* Four times a second. */
void barrier_tick(Barrier *barrier);
