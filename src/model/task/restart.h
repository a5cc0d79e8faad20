/* Whether a task that has ended runs again, by its restart policy. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

/* The policy's current interval. It starts zeroed. */
typedef struct {
    int64_t start, count;
} RestartWindow;

typedef enum {
    END_SUCCESS,
    END_FAILURE,
    END_HOPELESS, /* it could not start, and trying again would not help */
} TaskEnd;

typedef struct {
    enum { RESTART_DONE, RESTART_AGAIN, RESTART_FAILED } verdict;
    int64_t delay;
    char reason[128];
} Restart;

/* `jitter` is from 0 to 1. */
Restart restart_decide(const Json *job, const Json *task, TaskEnd end, RestartWindow *window,
                       int64_t now, double jitter);

/* The delay of a restart, raised so that it comes at least a second after the one before, which
 * began at `previous`; that is 0 if there was none. */
int64_t restart_pace(int64_t delay, int64_t previous, int64_t now);
