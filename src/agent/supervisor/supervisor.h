/* `allocd supervise`: the parent of one task, whatever its driver. It holds the task's logs and
 * exit status while the agent comes and goes, and when the task ends it ends the task's whole
 * process tree. control.h is the agent's side of it.
 *
 * A supervisor outlives upgrades of its agent, so this protocol must not change:
 *     descriptor 3      holds its launch spec (launch_spec.h) for as long as it lives
 *     standard input    is a FIFO of orders, two bytes each
 *     standard output   is a FIFO that gets a byte when the status changes, and closes at the end
 *     the status file   (status.h) is written in place, so a disk that fills up loses none of it */
#pragma once
#include "base/json/tree.h"
#include "base/os/process.h"

enum { SUPERVISOR_SPEC_FD = 3 };

typedef enum {
    ORDER_SIGNAL = 's',    /* the second byte is the signal */
    ORDER_STOP = 'k',      /* the kill signal, then SIGKILL; the second byte is the stop reason */
    ORDER_INTERRUPT = 'i', /* the same, for a task that is to run again; SIGTERM does this too */
} Order;

/* The JSON in a file that a process has open: a launch spec, or the status of an exec. NULL if the
 * process is gone. */
Json *supervisor_read_descriptor(pid_t holder, Fd descriptor);

/* Gives the exit status. */
int supervisor_main(void);
