#include "agent/supervisor/supervisor.h"

#include "agent/data_dir.h"
#include "agent/supervisor/log_file.h"
#include "base/clock.h"
#include "base/os/process_table.h"
#include "base/os/safe_path.h"
#include "base/text.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

enum { MAX_BRIEF_BYTES = 64 << 20, SIGNALLED = 128, SAVE_AGAIN_MILLISECONDS = 500 };
enum { STDOUT, STDERR, SIGNALS, ORDERS, SOURCES };

typedef struct {
    Json *brief, *status;
    pid_t task;
    bool ended;
    bool is_unsaved; /* its status has changed */
    int64_t kill_at; /* 0 unless it is being stopped */
    struct pollfd sources[SOURCES];
    LogFile *logs[2];
} Supervisor;

Launch *supervisor_launch(Json *brief, GError **error)
{
    g_auto(Fd) file = memfd_create("brief", MFD_CLOEXEC);
    const char *text = js_text(brief);
    if (file < 0 || !fd_write_all(file, text, strlen(text))) {
        fail_errno(error, "cannot brief a supervisor");
        return NULL;
    }
    /* This very build, even after the file is replaced. */
    Launch *launch = launch_new("/proc/self/exe", "allocd", "supervise", NULL);
    launch->has_title = true;
    launch->passed = fd_steal(&file);
    g_strfreev(launch->environment);
    launch->environment = g_new0(char *, 1);
    return launch;
}

Json *supervisor_read_brief(pid_t holder, Fd descriptor)
{
    g_autofree char *path = g_strdup_printf("/proc/%d/fd/%d", holder, descriptor);
    g_autoptr(Secret) text = file_read_text(path, MAX_BRIEF_BYTES, NULL);
    return text ? js_parse(text) : NULL;
}

static bool is_attached(const Supervisor *supervisor)
{
    return js_bool(supervisor->brief, "Attached");
}

static bool save_status(const Supervisor *supervisor)
{
    const char *text = js_text(supervisor->status);
    if (is_attached(supervisor))
        return ftruncate(SUPERVISOR_BRIEF_FD, 0) == 0 &&
               pwrite(SUPERVISOR_BRIEF_FD, text, strlen(text), 0) > 0;
    return state_overwrite(js_string(supervisor->brief, "StatusFile"), supervisor->status);
}

/* A file system that copies on write can refuse even that when it is full. The agent must not take
 * a task that has ended for a lost one, so the supervisor stays for as long as room may come. */
static bool save_last_status(const Supervisor *supervisor)
{
    const char *path = js_string(supervisor->brief, "StatusFile");
    while (!save_status(supervisor)) {
        if (is_attached(supervisor) || access(path, W_OK) != 0)
            return false;
        poll(NULL, 0, SAVE_AGAIN_MILLISECONDS);
    }
    return true;
}

static void publish_status(Supervisor *supervisor)
{
    supervisor->is_unsaved = !save_status(supervisor);
    if (!supervisor->is_unsaved && !is_attached(supervisor))
        fd_write_all(STDOUT_FILENO, "", 1);
}

static Account read_account(const Json *given)
{
    Account account = {(uid_t)js_int(given, "Uid"), (gid_t)js_int(given, "Gid")};
    JS_EACH_ITEM (js_member(given, "Groups"), group)
        if (account.group_count < G_N_ELEMENTS(account.groups))
            account.groups[account.group_count++] = (gid_t)json_object_get_int64(group.value);
    return account;
}

static Launch *describe_task(const Json *brief)
{
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    JS_EACH_ITEM (js_member(brief, "Arguments"), word)
        g_strv_builder_add(arguments, js_as_string(word.value));

    Launch *launch = launch_new(NULL, NULL);
    g_strfreev(launch->arguments);
    launch->arguments = g_strv_builder_end(arguments);
    JS_EACH_MEMBER (js_member(brief, "Environment"), variable)
        if (*variable.name)
            launch_setenv(launch, variable.name, js_as_string(variable.value));
    launch->directory = ".";
    return launch;
}

static Fd open_directory(const Json *brief)
{
    return open(js_string(brief, "Directory"), O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Were root to enter the WorkDir, a job could start its task inside any other allocation. */
static bool enter_directory(const Json *brief, const Account *account)
{
    const char *chosen = js_string(brief, "WorkDir");
    g_auto(Fd) own = open_directory(brief);
    if (own < 0 || fchdir(own) != 0)
        return false;
    if (!*chosen || !account)
        return !*chosen || chdir(chosen) == 0;

    /* A change of user clears the parent's death signal, and hides the brief in /proc. */
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    const gid_t group = getegid();
    const bool entered = setgroups(account->group_count, account->groups) == 0 &&
                         setegid(account->gid) == 0 && seteuid(account->uid) == 0 &&
                         chdir(chosen) == 0;
    return seteuid(0) == 0 && setegid(group) == 0 && prctl(PR_SET_PDEATHSIG, death_signal) == 0 &&
           prctl(PR_SET_DUMPABLE, 1) == 0 && entered;
}

/* Gives the end that the task writes to. */
static Fd open_output(Supervisor *supervisor, int stream, GError **error)
{
    const Json *logs = js_member(supervisor->brief, "Logs");
    int ends[2] = {-1, -1};
    if (is_attached(supervisor))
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

/* With no reader left but the command, its caller learns when it stops reading. */
static Fd take_input(void)
{
    const Fd input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    g_auto(Fd) nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(nothing, STDIN_FILENO);
    return input;
}

static bool start_task(Supervisor *supervisor, GError **error)
{
    const Json *given = js_member(supervisor->brief, "Account");
    const Account account = read_account(given);
    g_autoptr(Launch) launch = describe_task(supervisor->brief);
    launch->account = given ? &account : NULL;

    launch->takes_terminal = js_bool(supervisor->brief, "Terminal");
    g_auto(Fd) input = launch->input = is_attached(supervisor) ? take_input() : -1;
    g_auto(Fd) output = launch->output = open_output(supervisor, STDOUT, error);
    g_auto(Fd) errors = launch->errors = output < 0 ? -1 : open_output(supervisor, STDERR, error);
    if (errors < 0)
        return false;

    /* So that it can open /dev/stdout and its like. */
    const Fd streams[] = {input, output, errors};
    for (size_t i = 0; i < G_N_ELEMENTS(streams) && given; i++)
        if (streams[i] >= 0 && fchown(streams[i], account.uid, (gid_t)-1) != 0)
            return fail_errno(error, "cannot hand the task its streams");

    /* The arguments and the directory may hold secrets, and GLib's message quotes them. */
    const char *written = js_string(supervisor->brief, "Command");
    g_autofree char *program =
        text_excerpt(is_attached(supervisor) ? launch->arguments[0] : written);
    if (!enter_directory(supervisor->brief, launch->account))
        return fail_errno(error, "binary %s could not be started in its directory", program);

    g_autoptr(GError) cause = NULL;
    if ((supervisor->task = process_start(launch, SIGKILL, &cause)))
        return true;
    const char *reason = strrchr(cause->message, '(');
    if (g_error_matches(cause, G_SPAWN_ERROR, G_SPAWN_ERROR_NOENT))
        return fail(error, ERR_INVALID, "binary %s could not be found", program);
    return fail(error, ERR_INVALID, "binary %s could not be started %s", program,
                reason ? reason : "");
}

static void stop(Supervisor *supervisor, bool interrupted)
{
    if (supervisor->kill_at)
        return;
    js_set_bool(supervisor->status, "Interrupted", interrupted);
    supervisor->kill_at = clock_steady() + js_int(supervisor->brief, "KillTimeout");
    kill(supervisor->task, (int)js_int(supervisor->brief, "KillSignal"));
}

static void take_orders(Supervisor *supervisor)
{
    for (unsigned char order[2]; read(STDIN_FILENO, order, sizeof order) == sizeof order;) {
        if (order[0] == ORDER_STOP) {
            js_set_int(supervisor->status, "Motive", order[1]);
            supervisor->is_unsaved = true;
        }
        if (order[0] == ORDER_SIGNAL)
            kill(supervisor->task, order[1]);
        else if (order[0] == ORDER_STOP || order[0] == ORDER_INTERRUPT)
            stop(supervisor, order[0] == ORDER_INTERRUPT);
    }
}

/* As a subreaper it also gets the task's orphans. */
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
        js_set_int(supervisor->status, "Signal", signal);
        js_set_int(supervisor->status, "ExitCode", signal ? SIGNALLED + signal : WEXITSTATUS(how));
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

static void attend(Supervisor *supervisor)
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

/* Whatever is killed leaves its children to us, so the rounds end only when all are gone. */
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

/* No agent may be there to do it. The rest of secrets/ must last if the task is to restart. */
static void remove_identity_files(const Json *brief)
{
    g_auto(Fd) own = open_directory(brief);
    JS_EACH_ITEM (js_member(brief, "IdentityFiles"), path)
        safe_path_remove(own, js_as_string(path.value));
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
    js_set_int(supervisor->status, "Run", js_int(supervisor->brief, "Run"));
    js_set_int(supervisor->status, "Supervisor", getpid());
    if (!save_status(supervisor))
        return false;

    g_autoptr(GError) error = NULL;
    if (!start_task(supervisor, &error)) {
        g_assert(error);
        g_autofree char *cause = g_utf8_make_valid(error->message, -1);
        js_set_string(supervisor->status, "Error", cause);
        return save_last_status(supervisor);
    }
    js_set_int(supervisor->status, "StartedAt", clock_now());
    publish_status(supervisor);

    attend(supervisor);
    end_descendants();
    if (!is_attached(supervisor))
        remove_identity_files(supervisor->brief);
    for (int stream = STDOUT; stream <= STDERR; stream++)
        while (copy_output(supervisor, stream))
            continue;
    js_set_int(supervisor->status, "FinishedAt", clock_now());
    return save_last_status(supervisor);
}

int supervisor_main(void)
{
    g_autoptr(Json) brief = supervisor_read_brief(getpid(), SUPERVISOR_BRIEF_FD);
    g_autoptr(Json) status = json_object_new_object();
    if (!brief)
        return EXIT_FAILURE;
    /* The agent raised it, which a program that uses select() cannot bear. */
    struct rlimit descriptors = {0};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = MIN(descriptors.rlim_cur, (rlim_t)FD_SETSIZE);
    setrlimit(RLIMIT_NOFILE, &descriptors);
    prctl(PR_SET_NAME, "allocd-task");
    prctl(PR_SET_CHILD_SUBREAPER, 1);

    Supervisor supervisor = {brief, status,
                             .sources = {{-1},
                                         {-1},
                                         {catch_signals(), POLLIN},
                                         {js_bool(brief, "Attached") ? -1 : STDIN_FILENO, POLLIN}}};
    const bool done = supervise(&supervisor);
    for (int stream = STDOUT; stream <= STDERR; stream++)
        g_clear_pointer(&supervisor.logs[stream], log_file_close);
    return done ? EXIT_SUCCESS : EXIT_FAILURE;
}
