/* One task of an allocation: a state machine that the allocation drives. On the loop. */
#pragma once
#include "agent/drivers/handle.h"
#include "agent/task/alloc_context.h"
#include "model/task/restart.h"

/* task.c has the table of the transitions between them. */
typedef enum {
    PHASE_WAITING,   /* for its turn, or for a restart's delay to pass */
    PHASE_PREPARING, /* its hooks are running */
    PHASE_LAUNCHING, /* it has a supervisor */
    PHASE_RUNNING,
    PHASE_DRAINING, /* its services are withdrawn, and its shutdown_delay is passing */
    PHASE_STOPPING, /* it has had its kill signal */
    PHASE_DEAD,
} Phase;

/* A stop order carries it as its reason, so the numbers are a stored format. */
typedef enum { INTENT_RUN, INTENT_RESTART, INTENT_KILL } Intent;

typedef struct {
    AllocContext *context;
    Json *spec; /* from the job */
    const char *name;
    char *path_prefix; /* see supervisor/control.h */

    /* These are saved. */
    Phase phase;
    Intent intent;
    int64_t run;          /* counts its launches */
    int64_t due;          /* when waiting or draining ends */
    int64_t restarted_at; /* when its last restart began */
    RestartWindow window;
    Json *state;

    Json *secrets;        /* read once, and kept in memory only */
    Setup *setup;         /* the hooks' thread has it */
    DriverHandle *handle; /* from launching to stopping */
    bool has_news;        /* from the driver */
    bool inherited;       /* an earlier agent launched this run */
    bool is_reattaching;  /* to that run, so its phase may be out of date */

    /* A launch that waits for this revision of the allocation to be on disk. */
    LaunchSpec *launch_spec;
    int64_t launch_revision;
} Task;

/* `saved` is from task_save, or NULL for a new task. */
Task *task_new(AllocContext *context, Json *spec, size_t position, Json *saved);

/* A copy, which a thread may have. */
Json *task_save(const Task *task);

/* Stops following its run, which goes on, and cancels its hooks. */
void task_close(Task *task);
void task_free(Task *task);

/* Takes the steps that are due. `may_start` says that it is the task's turn. Gives the time of the
 * next step, or INT64_MAX. */
int64_t task_advance(Task *task, bool may_start, int64_t now);

/* Ends it for good. */
void task_kill(Task *task);

/* Runs it again, whatever its restart policy says. It must be running, or dead. */
void task_restart(Task *task, const char *reason);

/* It must be running. `reason` may be NULL. */
void task_signal(Task *task, const char *signal, const char *reason);

/* NULL if none of the tasks has that name. */
Task *task_find(const GPtrArray *tasks, const char *name);

/* Whether that is its lifecycle hook, which is "" for a main task. */
bool task_has_hook(const Task *task, const char *hook);
bool task_is_sidecar(const Task *task);
