/* Keeps child processes running, and ends them in order. A process has one manager, which takes
 * over SIGINT, SIGTERM, SIGHUP and SIGCHLD for good. */
#pragma once
#include "base/os/process.h"

#include <stdint.h>

/* How to treat one kind of child. */
typedef struct {
    const char *name;
    int stop_signal;
    int64_t grace;         /* between that signal and SIGKILL */
    int orphan_signal;     /* what it gets if the manager is killed */
    const char *leftovers; /* the command name of its own children, killed once it ends; or NULL */
    const char *log;       /* the file that takes its output; NULL for ours */
} ChildKind;

typedef struct ProcessManager ProcessManager;

/* Logs go to the directory, and start empty. */
ProcessManager *process_manager_new(const char *log_directory);

/* Stops the children, a kind at a time and the newest first. */
void process_manager_free(ProcessManager *manager);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ProcessManager, process_manager_free)

/* Starts a child, and again whenever it ends. Takes the launch and the descriptor that it passes.
 */
G_GNUC_WARN_UNUSED_RESULT
bool process_manager_keep(ProcessManager *manager, const ChildKind *kind, Launch *launch,
                          GError **error);

/* As process_manager_keep, for a child that runs once. Waits, and fails unless it succeeds. */
G_GNUC_WARN_UNUSED_RESULT
bool process_manager_complete(ProcessManager *manager, const ChildKind *kind, Launch *launch,
                              GError **error);

/* For start-up: looks after the children for at most this long. Fails if a child keeps ending, or
 * a signal asks to stop. */
G_GNUC_WARN_UNUSED_RESULT
bool process_manager_tend(ProcessManager *manager, int64_t duration, GError **error);

/* Looks after the children, never giving up on one, until a signal asks to stop. */
void process_manager_run(ProcessManager *manager);

bool process_manager_was_asked_to_stop(const ProcessManager *manager);
