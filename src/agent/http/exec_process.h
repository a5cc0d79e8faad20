/* The command of an exec: run as its task is, under a supervisor that ends its whole process tree.
 * It ends with the thread that started it. */
#pragma once
#include "base/json/tree.h"
#include "base/os/file.h"

typedef struct {
    pid_t supervisor;
    Fd brief;
    Fd input, outputs[2]; /* they do not block; -1 once closed. A terminal has one output */
    bool has_terminal;
} ExecProcess;

/* `task` and `run` name the supervisor of the task. */
G_GNUC_WARN_UNUSED_RESULT
ExecProcess *exec_process_start(pid_t task, int64_t run, Json *words, bool with_terminal,
                                GError **error);

void exec_process_resize(const ExecProcess *process, int height, int width);

/* For when its outputs have closed. */
void exec_process_wait(ExecProcess *process);

/* After that: its exit code, or -1 with the reason why it never started. */
int exec_process_exit_code(const ExecProcess *process, GError **error);

/* Ends it, if need be. */
void exec_process_free(ExecProcess *process);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ExecProcess, exec_process_free)
