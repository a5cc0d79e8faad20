/* Task drivers: the table of them, and what a row must do.
 *
 * Every driver's process is the child of a supervisor (agent/supervisor/), so logs, the exit status
 * and re-attaching after a restart are not a row's concern. Nor is validation, which the server
 * does: model/job/driver_rules.h has a row of the same name for it.
 *
 * A row's functions may block, and are never called on the loop. The loop uses handle.h. */
#pragma once
#include "agent/supervisor/launch_spec.h"
#include "model/task/task_env.h"

typedef struct Driver Driver;

/* Names one run of a task, from its launch to its end. It never changes, so threads may share it.
 */
typedef struct {
    const Driver *driver;
    char *alloc_id, *task_name;
    char *path_prefix; /* of its supervisor's files; see supervisor/control.h */
    int64_t number;    /* counts the task's launches */
} TaskRun;

typedef struct {
    bool is_detected, is_healthy;
    const char *description; /* a constant */
} DriverHealth;

/* What a run has used so far. */
typedef struct {
    int64_t user_time, system_time; /* in nanoseconds */
    int64_t resident;               /* bytes */
    GArray *processes;              /* of ProcessInfo; the caller frees it */
} TaskUsage;

struct Driver {
    const char *name;

    /* Whether this node can run the driver's tasks. Asked when the agent starts. */
    DriverHealth (*fingerprint)(void);

    /* Fills in the command that the supervisor is to start, from the task's `config`. The rest of
     * the spec is set already. An error that may pass is ERR_UNAVAILABLE. */
    bool (*start)(const Json *config, const Names *names, LaunchSpec *spec, GError **error);

    /* Ends what is left of a run whose supervisor has gone without recording the end, because it
     * was killed or the machine restarted. */
    void (*recover)(const TaskRun *run);

    /* These do not wait for the effect, and give false if they are to be tried again. The
     * supervisor must be told the reason for a stop, and keeps it for a later agent. */
    bool (*signal)(const TaskRun *run, int signal);
    bool (*stop)(const TaskRun *run, int reason);

    /* `spec` is the task's own, with the caller's command as its arguments. This changes it so that
     * the command runs inside the task. */
    bool (*exec)(const TaskRun *run, LaunchSpec *spec, GError **error);

    /* `process_table` is fresh from process_table_read, and serves all tasks of one request. */
    TaskUsage (*stats)(const TaskRun *run, const GArray *process_table);
};

/* The table. It ends with NULL. */
extern const Driver *const drivers[];

/* The driver that a job's task names. ERR_INVALID if this agent lacks it. Safe on the loop. */
const Driver *driver_of_task(const Json *task, GError **error);

/* Sets a node's Drivers, and its driver.<name> attributes. It blocks. */
void drivers_fingerprint(Json *node);

/* Safe on the loop, and on any thread. */
TaskRun *task_run_new(const Driver *driver, const char *alloc_id, const char *task_name,
                      const char *path_prefix, int64_t number);
TaskRun *task_run_ref(TaskRun *run);
void task_run_unref(TaskRun *run);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TaskRun, task_run_unref)
