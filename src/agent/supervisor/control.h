/* The agent's side of a supervisor: starting one, finding it again, and giving it orders. All of it
 * may block, so none of it is for the loop.
 *
 * A task's supervisor is known by a path prefix, to which its two FIFOs and its status file add a
 * suffix. It holds the FIFOs open from before it is forked until it ends, so they tell whether it
 * lives; a saved process id could be another process's by now. */
#pragma once
#include "agent/supervisor/launch_spec.h"
#include "agent/supervisor/status.h"
#include "agent/supervisor/supervisor.h"

/* How to start a supervisor. The caller sets its streams, and closes its `passed`, which holds the
 * spec. */
G_GNUC_WARN_UNUSED_RESULT Launch *supervisor_launch(const LaunchSpec *spec, GError **error);

/* Starts a task's supervisor, unless an earlier one with that prefix lives. Sets the spec's status
 * file, and `events` as by supervisor_open_events. The caller reaps it. 0 on failure. */
G_GNUC_WARN_UNUSED_RESULT
pid_t supervisor_start(const char *path_prefix, LaunchSpec *spec, Fd *events, GError **error);

/* A descriptor that is readable when the status has changed, or the supervisor has ended. -1 if
 * none was ever started. */
Fd supervisor_open_events(const char *path_prefix);

/* Also takes the pending events. Ask this before reading the status, which is final only once the
 * supervisor is gone. */
bool supervisor_is_alive(Fd events);

/* All zero if that run has written none. The caller clears it. */
SupervisorStatus supervisor_read_status(const char *path_prefix, int64_t run);

/* The process id of that run's supervisor; 0 unless it lives. */
pid_t supervisor_find(const char *path_prefix, int64_t run);

/* The spec that it was started with; NULL unless it lives. */
LaunchSpec *supervisor_read_spec(const char *path_prefix, int64_t run);

/* Does nothing if no supervisor lives. False if the order could not be written, and has to be given
 * again. */
bool supervisor_order(const char *path_prefix, Order order, int detail);

/* Interrupts every supervisor whose path prefix is in one of those directories, and waits until all
 * have ended. The list ends with NULL. */
void supervisor_interrupt_all(char *const *directories);
