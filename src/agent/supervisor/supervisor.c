#include "agent/supervisor/supervisor.h"

#include "agent/core/data_dir.h"
#include "agent/supervisor/log_file.h"
#include "agent/supervisor/status.h"
#include "base/clock.h"
#include "base/os/process_table.h"
#include "base/os/safe_path.h"
#include "base/text.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { MAX_SPEC_BYTES = 64 << 20, SIGNALLED = 128, SAVE_AGAIN_MILLISECONDS = 500 };
enum { STDOUT, STDERR, SIGNALS, ORDERS, SOURCES };

typedef struct {
    const LaunchSpec *spec;
    SupervisorStatus status;
    pid_t task;
    bool ended;
    bool is_unsaved; /* its status has changed */
    int64_t kill_at; /* 0 unless it is being stopped */
    struct pollfd sources[SOURCES];
    LogFile *logs[2];
} Supervisor;

Json *supervisor_read_descriptor(pid_t holder, Fd descriptor)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", holder, descriptor);
    g_autoptr(Secret) text = file_read_text(path, MAX_SPEC_BYTES, NULL);
    return text ? js_parse(text) : NULL;
}

static bool save_status(const Supervisor *supervisor)
{
    g_autoptr(Json) status = supervisor_status_encode(&supervisor->status);
    const char *text = js_text(status);
    if (supervisor->spec->is_attached)
        return ftruncate(SUPERVISOR_SPEC_FD, 0) == 0 &&
               pwrite(SUPERVISOR_SPEC_FD, text, strlen(text), 0) > 0;
    return state_overwrite(supervisor->spec->status_file, status);
}

/* A full file system that copies on write can refuse even a write in place. The agent must not take
 * a task that has ended for a lost one, so the supervisor tries for as long as the file exists. */
static bool save_last_status(const Supervisor *supervisor)
{
    while (!save_status(supervisor)) {
        if (supervisor->spec->is_attached || access(supervisor->spec->status_file, W_OK) != 0)
            return false;
        poll(NULL, 0, SAVE_AGAIN_MILLISECONDS);
    }
    return true;
}

static void publish_status(Supervisor *supervisor)
{
    supervisor->is_unsaved = !save_status(supervisor);
    if (!supervisor->is_unsaved && !supervisor->spec->is_attached)
        fd_write_all(STDOUT_FILENO, "", 1);
}

static Launch *describe_task(const LaunchSpec *spec)
{
    Launch *launch = launch_new(NULL, NULL);
    g_strfreev(launch->arguments);
    launch->arguments = g_strdupv(spec->arguments);
    JS_EACH_MEMBER (spec->environment, variable)
        if (*variable.name)
            launch_setenv(launch, variable.name, js_as_string(variable.value));
    launch->account = spec->account;
    launch->directory = ".";
    launch->takes_terminal = spec->has_terminal;
    return launch;
}

static Fd open_directory(const LaunchSpec *spec)
{
    return open(spec->directory, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* The work_dir is entered with the task's rights. With root's, a job could start its task inside
 * any other allocation. */
static bool enter_directory(const LaunchSpec *spec)
{
    const Account *account = spec->account;
    g_auto(Fd) own = open_directory(spec);
    if (own < 0 || fchdir(own) != 0)
        return false;
    if (!spec->work_dir || !account)
        return !spec->work_dir || chdir(spec->work_dir) == 0;

    /* A change of user clears the parent's death signal, and hides the spec in /proc. */
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    const gid_t group = getegid();
    const bool entered = setgroups(account->group_count, account->groups) == 0 &&
                         setegid(account->gid) == 0 && seteuid(account->uid) == 0 &&
                         chdir(spec->work_dir) == 0;
    return seteuid(0) == 0 && setegid(group) == 0 && prctl(PR_SET_PDEATHSIG, death_signal) == 0 &&
           prctl(PR_SET_DUMPABLE, 1) == 0 && entered;
}

/* Gives the descriptor that the task is to have as that stream. */
static Fd open_output(Supervisor *supervisor, int stream, GError **error)
{
    const LogSpec *logs = supervisor->spec->logs;
    int ends[2] = {-1, -1};
    if (supervisor->spec->is_attached)
        return fcntl(stream == STDOUT ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (logs && !(supervisor->logs[stream] =
                      log_file_open(logs, stream == STDOUT ? "stdout" : "stderr", error)))
        return -1;
    if (pipe2(ends, O_CLOEXEC) != 0 || fcntl(ends[0], F_SETFL, O_NONBLOCK) != 0) {
        fail_errno(error, "cannot make a pipe");
        return -1;
    }
    supervisor->sources[stream] = (struct pollfd){ends[0], POLLIN};
    return ends[1];
}

/* Hands standard input over to an exec's command. The supervisor keeps no copy, so that the writer
 * gets an error once the command has closed it. */
static Fd take_input(void)
{
    const Fd input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    g_auto(Fd) nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    return input;
}

static bool start_task(Supervisor *supervisor, GError **error)
{
    const LaunchSpec *spec = supervisor->spec;
    g_autoptr(Launch) launch = describe_task(spec);
    g_auto(Fd) input = launch->input = spec->is_attached ? take_input() : -1;
    g_auto(Fd) output = launch->output = open_output(supervisor, STDOUT, error);
    g_auto(Fd) errors = launch->errors = output < 0 ? -1 : open_output(supervisor, STDERR, error);
    if (errors < 0)
        return false;

    /* The task must own its streams to open them again as /dev/stdout and the like. */
    const Fd streams[] = {input, output, errors};
    for (size_t i = 0; i < G_N_ELEMENTS(streams) && spec->account; i++)
        if (streams[i] >= 0 && fchown(streams[i], spec->account->uid, (gid_t)-1) != 0)
            return fail_errno(error, "cannot hand the task its streams");

    g_autofree char *program = text_excerpt(spec->command);
    if (!enter_directory(spec))
        return fail_errno(error, "binary %s could not be started in its directory", program);

    g_autoptr(GError) cause = NULL;
    if ((supervisor->task = process_start(launch, SIGKILL, &cause)))
        return true;
    if (g_error_matches(cause, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
        return fail(error, ERR_INVALID, "binary %s could not be found", program);

    /* GLib's message quotes the program, which may hold a secret, and ends in "(<strerror>)". */
    const char *reason = strrchr(cause->message, '(');
    return fail(error, ERR_INVALID, "binary %s could not be started %s", program,
                reason ? reason : "");
}

static void stop(Supervisor *supervisor, bool interrupted)
{
    if (supervisor->kill_at)
        return;
    supervisor->status.is_interrupted = interrupted;
    supervisor->kill_at = clock_steady() + supervisor->spec->kill_timeout;
    kill(supervisor->task, supervisor->spec->kill_signal);
}

static void take_orders(Supervisor *supervisor)
{
    for (unsigned char order[2]; read(STDIN_FILENO, order, sizeof order) == sizeof order;) {
        if (order[0] == ORDER_STOP) {
            supervisor->status.stop_reason = order[1];
            supervisor->is_unsaved = true;
        }
        if (order[0] == ORDER_SIGNAL)
            kill(supervisor->task, order[1]);
        else if (order[0] == ORDER_STOP || order[0] == ORDER_INTERRUPT)
            stop(supervisor, order[0] == ORDER_INTERRUPT);
    }
}

/* Reaps the task, and also its orphans, since the supervisor is their subreaper. */
static void take_signals(Supervisor *supervisor)
{
    for (struct signalfd_siginfo info;
         read(supervisor->sources[SIGNALS].fd, &info, sizeof info) > 0;)
        if (info.ssi_signo != SIGCHLD)
            stop(supervisor, true);

    int how = 0;
    for (pid_t pid; (pid = waitpid(-1, &how, WNOHANG)) > 0;) {
        if (pid != supervisor->task)
            continue;
        const int signal = WIFSIGNALED(how) ? WTERMSIG(how) : 0;
        supervisor->status.signal = signal;
        supervisor->status.exit_code = signal ? SIGNALLED + signal : WEXITSTATUS(how);
        supervisor->ended = true;
    }
}

/* False once there is nothing more to read for now. */
static bool copy_output(Supervisor *supervisor, int stream)
{
    static char block[1 << 16];
    struct pollfd *source = &supervisor->sources[stream];
    const ssize_t size = source->fd < 0 ? -1 : read(source->fd, block, sizeof block);
    if (size > 0 && supervisor->logs[stream])
        log_file_write(supervisor->logs[stream], block, (size_t)size);
    if (size == 0)
        close(fd_steal(&source->fd));
    return size > 0;
}

static void wait_for_task(Supervisor *supervisor)
{
    while (!supervisor->ended) {
        if (supervisor->is_unsaved)
            publish_status(supervisor);
        const int64_t left = supervisor->kill_at - clock_steady();
        if (supervisor->kill_at && left <= 0)
            kill(supervisor->task, SIGKILL);
        const int64_t most = supervisor->is_unsaved ? SAVE_AGAIN_MILLISECONDS : INT_MAX;
        poll(supervisor->sources, SOURCES,
             (int)(supervisor->kill_at && left > 0 ? MIN(left / MILLISECOND + 1, most) : most));
        for (int stream = STDOUT; stream <= STDERR; stream++)
            if (supervisor->sources[stream].revents)
                copy_output(supervisor, stream);
        if (supervisor->sources[ORDERS].revents)
            take_orders(supervisor);
        if (supervisor->sources[SIGNALS].revents)
            take_signals(supervisor);
    }
}

/* Kills the task's whole process tree. A killed process leaves its children to the supervisor, so
 * this repeats until the supervisor has no child. */
static void end_descendants(void)
{
    while (waitpid(-1, NULL, WNOHANG) >= 0) {
        g_autoptr(GArray) table = process_table_read();
        g_autoptr(GArray) family = process_table_family(table, getpid());
        guint killed = 0;
        for (guint i = 1; i < family->len; i++)
            killed += kill(g_array_index(family, ProcessInfo, i).pid, SIGKILL) == 0;
        if (!killed && family->len > 1)
            return;
        g_usleep(1000);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
    }
}

/* The supervisor removes the tokens, since no agent may be running when the task ends. The rest of
 * secrets/ stays, in case the task restarts. */
static void remove_identity_files(const LaunchSpec *spec)
{
    g_auto(Fd) own = open_directory(spec);
    for (char **path = spec->identity_files; *path; path++)
        safe_path_remove(own, *path);
}

static Fd catch_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    sigaddset(&set, SIGTERM);
    sigaddset(&set, SIGINT);
    sigaddset(&set, SIGHUP);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
}

static bool supervise(Supervisor *supervisor)
{
    supervisor->status.run = supervisor->spec->run;
    supervisor->status.pid = getpid();
    if (!save_status(supervisor))
        return false;

    g_autoptr(GError) error = NULL;
    if (!start_task(supervisor, &error)) {
        g_assert(error);
        supervisor->status.error = g_utf8_make_valid(error->message, -1);
        return save_last_status(supervisor);
    }
    supervisor->status.started_at = clock_now();
    publish_status(supervisor);

    wait_for_task(supervisor);
    end_descendants();
    if (!supervisor->spec->is_attached)
        remove_identity_files(supervisor->spec);
    for (int stream = STDOUT; stream <= STDERR; stream++)
        while (copy_output(supervisor, stream))
            continue;
    supervisor->status.finished_at = clock_now();
    return save_last_status(supervisor);
}

int supervisor_main(void)
{
    Json *encoded = supervisor_read_descriptor(getpid(), SUPERVISOR_SPEC_FD);
    g_autoptr(LaunchSpec) spec = launch_spec_decode(encoded);
    json_object_put(encoded);
    if (!spec)
        return EXIT_FAILURE;

    /* The agent has raised the limit on descriptors, which breaks a task that uses select(). */
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = MIN(descriptors.rlim_cur, (rlim_t)FD_SETSIZE);
    setrlimit(RLIMIT_NOFILE, &descriptors);
    prctl(PR_SET_NAME, "allocd-task");
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    Supervisor supervisor = {spec, .sources = {{-1},
                                               {-1},
                                               {catch_signals(), POLLIN},
                                               {spec->is_attached ? -1 : STDIN_FILENO, POLLIN}}};
    const bool done = supervise(&supervisor);
    for (int stream = STDOUT; stream <= STDERR; stream++)
        g_clear_pointer(&supervisor.logs[stream], log_file_close);
    supervisor_status_clear(&supervisor.status);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
