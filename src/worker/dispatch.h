/* Takes each request through its states (see request_state.h): the read barrier and the cache, a
 * run of its handler, and waiting or streaming. It is the same for every route. On the loop. */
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

/* Sets the listener that reads ask for catch-ups. Call it before the first request. */
void dispatcher_set_listener(Dispatcher *dispatcher, Listener *listener);

/* For the listener's callbacks. */
void dispatcher_hear_mirror(Dispatcher *dispatcher, const Notification *answer);
void dispatcher_wake(Dispatcher *dispatcher, Changes *changes);
void dispatcher_caught_up(Dispatcher *dispatcher, int64_t round, bool succeeded);

/* From now on nothing waits: each parked request gets its ordinary answer, and each stream ends. */
void dispatcher_drain(Dispatcher *dispatcher);
