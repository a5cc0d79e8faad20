/* Work that no request asks for. A chore runs on the pool, on a timer, and never beside itself. */
#pragma once
#include "app/application.h"
#include "worker/cache/changes.h"
#include "worker/thread_pool.h"

typedef struct Chores Chores;

Chores *chores_new(uv_loop_t *loop, const Application *application, Pool *pool);

/* Starts those whose topic changed. */
void chores_wake(Chores *chores, const Changes *changes);

/* Lets the loop end. */
void chores_close(Chores *chores);

/* After the loop has ended. */
void chores_free(Chores *chores);
