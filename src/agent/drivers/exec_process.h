/* The command of an exec. It runs inside its task, as the task's driver arranges, under a
 * supervisor of its own. These block, and the command ends with the thread that started it. */
#pragma once
#include "agent/drivers/driver.h"
#include "base/os/file.h"

typedef struct {
    pid_t supervisor;
    Fd status; /* holds the launch spec at first; the supervisor writes its status over it */
    Fd input, outputs[2]; /* they do not block; -1 once closed. A terminal has one output */
    bool has_terminal;
} ExecProcess;

/* `words` are the program and its arguments, and must not be empty. */
G_GNUC_WARN_UNUSED_RESULT
ExecProcess *exec_process_start(const TaskRun *run, const Json *words, bool with_terminal,
                                GError **error);

void exec_process_resize(const ExecProcess *process, int height, int width);

/* Waits for its end. Call this once its outputs have closed. */
void exec_process_wait(ExecProcess *process);

/* After exec_process_wait: its exit code, or -1 with the reason why it never started. */
int exec_process_exit_code(const ExecProcess *process, GError **error);

/* Ends it, if need be. */
void exec_process_free(ExecProcess *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExecProcess, exec_process_free)
