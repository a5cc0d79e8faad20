/* What a supervisor records about its task, for whichever agent runs at the time. The encoded form,
 * JSON, is a stored format: members may be added, but none may change. */
#pragma once
#include "base/json/tree.h"

#include <sys/types.h>

/* Each member is zero until it is known. */
typedef struct {
    /* From before the task starts. */
    int64_t run;
    pid_t pid; /* the supervisor's; only the drivers use it */

    /* Then one of these. */
    int64_t started_at;
    char *error; /* why the task could not start */

    /* From the first order to stop. */
    bool is_interrupted; /* the task is to run again */
    int stop_reason;     /* the agent's own number, from ORDER_STOP */

    /* Once the task's whole process tree has ended. */
    int64_t finished_at;
    int exit_code, signal;
} SupervisorStatus;

void supervisor_status_clear(SupervisorStatus *status);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(SupervisorStatus, supervisor_status_clear)

Json *supervisor_status_encode(const SupervisorStatus *status);

/* All zero for NULL. The caller clears it. */
SupervisorStatus supervisor_status_decode(const Json *json);
