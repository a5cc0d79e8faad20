/* The life of a request, on the loop: queue it, run it, then answer or park it.
 *
 * A parked read runs again when one of its topics changes, and once more at its deadline. Equal
 * reads that queue together share one run; since it starts after each of them arrived, it sees
 * every write that they could know of. */
#pragma once
#include "server/application.h"
#include "server/changes.h"
#include "server/fastcgi.h"
#include "server/pool.h"

typedef struct Dispatcher Dispatcher;

Dispatcher *dispatcher_new(uv_loop_t *loop, const Application *application, Pool *pool);
void dispatcher_free(Dispatcher *dispatcher);

GatewayCallbacks dispatcher_callbacks(Dispatcher *dispatcher);

void dispatcher_wake(Dispatcher *dispatcher, Changes *changes);

/* From now on nothing waits: parked reads get their ordinary answer at once. */
void dispatcher_hurry(Dispatcher *dispatcher);
