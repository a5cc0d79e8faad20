/* Work that no request asks for. A chore runs on the pool, on a timer, and never beside itself. */
#pragma once
#include "app/application.h"
#include "worker/cache/changes.h"
#include "worker/thread_pool.h"

typedef struct Periodic Periodic;

Periodic *periodic_new(uv_loop_t *loop, const Application *application, Pool *pool);

/* Starts those whose topic changed. */
void periodic_wake(Periodic *periodic, const Changes *changes);

/* Lets the loop end. */
void periodic_close(Periodic *periodic);

/* After the loop has ended. */
void periodic_free(Periodic *periodic);
