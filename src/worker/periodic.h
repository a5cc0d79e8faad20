/* Runs the application's periodic work on the pool, each on its timer and never twice at once. */
#pragma once
#include "app/application.h"
#include "worker/cache/changes.h"
#include "worker/thread_pool.h"

typedef struct Periodic Periodic;

Periodic *periodic_new(uv_loop_t *loop, const Application *application, Pool *pool);

/* Starts the work whose topic changed, without waiting for its timer. */
void periodic_wake(Periodic *periodic, const Changes *changes);

/* Lets the loop end. */
void periodic_close(Periodic *periodic);

/* After the loop has ended. */
void periodic_free(Periodic *periodic);
