/* The raw_exec driver: the agent's side of a supervisor (agent/supervisor/supervisor.h).
 *
 * A task's `stem` is a path, to which its FIFOs and its status file add a suffix. A supervisor
 * holds its FIFOs from before it exists, so they tell whether it lives, and no process id has to.
 */
#pragma once
#include "agent/supervisor/supervisor.h"

#include <uv.h>

typedef struct Driver Driver;
typedef void (*DriverCallback)(void *data);

/* These call back, on the loop, when the status may have changed. The first refuses while an
 * earlier supervisor of that stem lives. */
G_GNUC_WARN_UNUSED_RESULT
Driver *driver_launch(uv_loop_t *loop, const char *stem, Json *brief, DriverCallback changed,
                      void *data, GError **error);
Driver *driver_attach(uv_loop_t *loop, const char *stem, DriverCallback changed, void *data);

/* The supervisor goes on. */
void driver_free(Driver *driver);

/* Ask this before reading the status, which is final once the supervisor is gone. */
bool driver_is_alive(const Driver *driver);

/* NULL if that run has written none. */
Json *driver_status(const char *stem, int64_t run);

/* Does nothing if no supervisor lives. False if the order could not be written, and has to be given
 * again. */
bool driver_order(const char *stem, Order order, int detail);

/* Adds those in a directory of state. */
void driver_find_stems(const char *directory, GPtrArray *stems);

/* Blocks until no supervisor of that stem lives, and repeats ORDER_INTERRUPT meanwhile. */
void driver_await_end(const char *stem);

/* Kills what is left of a task whose supervisor was killed. */
void driver_kill_strays(const char *alloc_id, const char *task);
