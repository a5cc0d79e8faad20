/* The launch spec: all that a supervisor is told about the process that it is to run.
 *
 * A supervisor outlives upgrades of its agent, which reads the spec back for an exec. The encoded
 * form, JSON, is therefore a stored format: members may be added, but none may change. */
#pragma once
#include "base/json/tree.h"
#include "base/os/process.h"

typedef struct {
    char *alloc_directory, *task_name;
    int64_t max_files, max_bytes; /* the second is of one file */
} LogSpec;

/* It owns its members, and shares none, so it may be handed to another thread. */
typedef struct {
    /* The task's driver chooses these. */
    char **arguments; /* the first is the program */
    char *command;    /* as the job has it, for errors: `arguments` may hold secrets */
    char *work_dir;   /* entered after `directory`, with the account's rights; may be NULL */

    Json *environment;     /* an object of strings */
    char *directory;       /* the task's own */
    Account *account;      /* NULL for the agent's own */
    char **identity_files; /* within `directory`; removed when the task has ended */
    LogSpec *logs;         /* NULL to drop the output */
    int kill_signal;
    int64_t kill_timeout; /* from that signal to SIGKILL */

    char *status_file;
    int64_t run; /* the status repeats it */

    /* For an exec. The process gets the supervisor's own standard streams, and the status is
     * written over the spec. */
    bool is_attached, has_terminal;
} LaunchSpec;

void launch_spec_free(LaunchSpec *spec);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(LaunchSpec, launch_spec_free)

Json *launch_spec_encode(const LaunchSpec *spec);

/* NULL unless it names a program. */
LaunchSpec *launch_spec_decode(const Json *json);

/* A copy of a JSON array of strings, for the lists above. */
char **launch_spec_list(const Json *strings);
