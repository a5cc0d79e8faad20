/* The loop's handle on one run of a task, whatever its driver. Every function here is for the loop,
 * and returns at once. The handle does what may block on a thread, in the order of the calls. */
#pragma once
#include "agent/core/mailbox.h"
#include "agent/drivers/driver.h"
#include "agent/supervisor/status.h"

typedef struct DriverHandle DriverHandle;

/* What is known of the run so far. */
typedef struct {
    SupervisorStatus status; /* its `run` is 0 while there is none */
    char *launch_error;      /* why no supervisor could be started; may be NULL */
    bool has_ended;          /* nothing of the run is left, and the rest is final */
} RunState;

/* Where a handle works, and whom it calls, on the loop, when the state may have changed. */
typedef struct {
    uv_loop_t *loop;
    Mailbox *mailbox;
    void (*changed)(void *data);
    void *data;
} RunOwner;

/* Starts a supervisor. Takes the run and the spec. */
DriverHandle *driver_handle_start(RunOwner owner, TaskRun *run, LaunchSpec *spec);

/* Re-attaches to a run that an earlier agent launched, which may have ended since. Takes the run.
 * If its driver is NULL, because only a newer agent has it, the run is ended. */
DriverHandle *driver_handle_recover(RunOwner owner, TaskRun *run);

/* The task goes on, and a launch or an order that is under way is completed. */
void driver_handle_free(DriverHandle *handle);

/* Borrowed, until the loop next turns. */
const RunState *driver_handle_state(const DriverHandle *handle);

/* A new reference, with which a thread can ask the driver for stats or an exec. NULL if the handle
 * is, or the task is known not to be running. */
TaskRun *driver_handle_live_run(const DriverHandle *handle);

/* Both are tried until they get through, or the run ends. `reason` is from 1 to 255, and comes back
 * in the status. Stopping again for the same reason does nothing. */
void driver_handle_signal(DriverHandle *handle, int signal);
void driver_handle_stop(DriverHandle *handle, int reason);
