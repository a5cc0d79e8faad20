/* The life of a request, on the loop: the way to the cache, a run of its handler, and
 * waiting or streaming. It does these once, for every route. */
#pragma once
#include "app/application.h"
#include "worker/cache/listener.h"
#include "worker/fastcgi/connection.h"
#include "worker/thread_pool.h"

typedef struct Dispatcher Dispatcher;

typedef struct {
    size_t cache_bytes;
    int most_waiters; /* of one token */
} DispatchLimits;

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool,
                           DispatchLimits limits);

/* After the loop has ended. */
void dispatcher_free(Dispatcher *dispatcher);

FastcgiCallbacks dispatcher_callbacks(Dispatcher *dispatcher);

/* The one that it asks for catch-ups. */
void dispatcher_set_listener(Dispatcher *dispatcher, Listener *listener);

/* What the listener's callbacks pass on. */
void dispatcher_wake(Dispatcher *dispatcher, Changes *changes);
void dispatcher_caught_up(Dispatcher *dispatcher, int64_t round, bool succeeded);

/* From now on nothing waits: each parked request gets its ordinary answer, and each stream ends. */
void dispatcher_drain(Dispatcher *dispatcher);
