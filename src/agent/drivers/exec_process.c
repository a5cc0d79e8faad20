#include "agent/drivers/exec_process.h"

#include "agent/supervisor/control.h"
#include "base/clock.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>

enum { PIPE_SIZE = 256 << 10 };

static LaunchSpec *spec_in_task(const TaskRun *run, const Json *words, bool with_terminal,
                                GError **error)
{
    g_autoptr(LaunchSpec) spec = supervisor_read_spec(run->path_prefix, run->number);
    if (!spec) {
        fail(error, ERR_CONFLICT, "the task has just ended");
        return NULL;
    }
    g_strfreev(spec->arguments);
    g_free(spec->command);
    spec->arguments = launch_spec_list(words);
    spec->command = g_strdup(spec->arguments[0]);
    spec->kill_signal = SIGHUP;
    spec->kill_timeout = SECOND;
    spec->is_attached = true;
    spec->has_terminal = with_terminal;
    if (with_terminal && !js_has(spec->environment, "TERM"))
        js_set_string(spec->environment, "TERM", "xterm");
    return run->driver->exec(run, spec, error) ? g_steal_pointer(&spec) : NULL;
}

/* This and open_pipes put the agent's ends in `process`, and the command's in `theirs`. */
static bool open_terminal(ExecProcess *process, Fd theirs[3])
{
    const Fd master = process->outputs[0] =
        posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    if (master < 0 || unlockpt(master) != 0)
        return false;
    process->input = fcntl(master, F_DUPFD_CLOEXEC, 0);
    for (int i = 0; i < 3; i++)
        theirs[i] = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC);
    exec_process_resize(process, 24, 80);
    return process->input >= 0 && theirs[2] >= 0;
}

static bool open_pipes(ExecProcess *process, Fd theirs[3])
{
    for (int i = 0; i < 3; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return false;
        const Fd ours = *(i ? &process->outputs[i - 1] : &process->input) = ends[i == 0];
        theirs[i] = ends[i != 0];
        fcntl(ours, F_SETFL, O_NONBLOCK);
        fcntl(ours, F_SETPIPE_SZ, PIPE_SIZE);
    }
    return true;
}

ExecProcess *exec_process_start(const TaskRun *run, const Json *words, bool with_terminal,
                                GError **error)
{
    g_autoptr(LaunchSpec) spec = spec_in_task(run, words, with_terminal, error);
    g_autoptr(Launch) launch = spec ? supervisor_launch(spec, error) : NULL;
    if (!launch)
        return NULL;

    g_autoptr(ExecProcess) process = g_new(ExecProcess, 1);
    *process = (ExecProcess){0, launch->passed, -1, {-1, -1}, with_terminal};
    Fd theirs[3] = {-1, -1, -1};
    const bool opened = (with_terminal ? open_terminal : open_pipes)(process, theirs);
    G_GNUC_UNUSED g_auto(Fd) input = launch->input = theirs[0];
    G_GNUC_UNUSED g_auto(Fd) output = launch->output = theirs[1];
    G_GNUC_UNUSED g_auto(Fd) errors = launch->errors = theirs[2];
    if (!opened)
        fail_errno(error, "cannot connect the command");
    else
        process->supervisor = process_start(launch, SIGTERM, error);
    return process->supervisor ? g_steal_pointer(&process) : NULL;
}

void exec_process_resize(const ExecProcess *process, int height, int width)
{
    if (process->has_terminal)
        ioctl(process->outputs[0], TIOCSWINSZ, &(struct winsize){height, width});
}

void exec_process_wait(ExecProcess *process)
{
    if (process->supervisor)
        waitpid(process->supervisor, NULL, 0);
    process->supervisor = 0;
}

int exec_process_exit_code(const ExecProcess *process, GError **error)
{
    g_autoptr(Json) json = supervisor_read_descriptor(getpid(), process->status);
    g_auto(SupervisorStatus) status = supervisor_status_decode(json);
    if (status.finished_at)
        return status.exit_code;
    fail(error, ERR_INTERNAL, "failed to start command: %s",
         status.error ? status.error : "its supervisor was killed");
    return -1;
}

void exec_process_free(ExecProcess *process)
{
    const Fd owned[] = {process->status, process->input, process->outputs[0], process->outputs[1]};
    if (process->supervisor)
        kill(process->supervisor, SIGTERM);
    for (size_t i = 0; i < G_N_ELEMENTS(owned); i++)
        if (owned[i] >= 0)
            close(owned[i]);
    exec_process_wait(process);
    g_free(process);
}
