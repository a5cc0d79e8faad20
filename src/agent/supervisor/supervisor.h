/* `allocd supervise`: the parent of one task. It holds the task's logs and exit status while the
 * agent comes and goes, and when the task ends it ends the task's whole process tree.
 *
 * A supervisor outlives upgrades of its agent, so all of this is a stored format.
 *
 * Descriptor 3 has its brief, as JSON:
 *     Arguments, Environment, Directory, Account (Uid, Gid, Groups; may be null)
 *     WorkDir             if not empty, entered after Directory, with the account's rights
 *     Command             as the job has it, for errors
 *     IdentityFiles       paths within Directory, which it removes when the task has ended
 *     KillSignal, KillTimeout
 *     StatusFile, Run     where it keeps its status, which repeats Run
 *     Logs                Root, Name, MaxFiles, MaxBytes; null to drop the output
 *     Attached, Terminal  for an exec: the command gets the supervisor's own standard streams,
 *                         and the status takes the place of the brief
 *
 * The status has Supervisor (its pid) from before the task starts; then StartedAt, or Error; from a
 * stop on, Interrupted and Motive; then FinishedAt, ExitCode and Signal. It is written in place, so
 * a disk that fills up later loses none of it. Standard output, a FIFO, gets a byte once the task
 * has started, and closes when all is over. Standard input, another, takes orders of two bytes. */
#pragma once
#include "base/json/tree.h"
#include "base/os/process.h"

enum { SUPERVISOR_BRIEF_FD = 3 };

typedef enum {
    ORDER_SIGNAL = 's', /* the second byte is the signal */
    ORDER_STOP = 'k',   /* KillSignal, and after KillTimeout SIGKILL. The second byte is Motive */
    ORDER_INTERRUPT = 'i', /* the same, for a task that is to run again. So does SIGTERM */
} Order;

/* A launch of a supervisor. The caller closes its `passed`, which holds the brief. */
G_GNUC_WARN_UNUSED_RESULT Launch *supervisor_launch(Json *brief, GError **error);

/* What a process has at that descriptor; NULL if it is gone. */
Json *supervisor_read_brief(pid_t holder, Fd descriptor);

/* The exit status. */
int supervisor_main(void);
