#include "cli/dev/process_manager.h"

#include "base/clock.h"
#include "base/log.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define FIRST_DELAY (50 * MILLISECOND)
#define LONGEST_DELAY (3 * SECOND)
#define HEALTHY_LIFE (2 * SECOND)

enum { MOST_FAILED_STARTS = 7, LOG_TAIL_BYTES = 1000 };

typedef struct {
    const ChildKind *kind;
    Launch *launch;
    bool kept;  /* to be started again */
    pid_t pid;  /* 0 while it is not running */
    int status; /* of its last end */
    int short_lives;
    int64_t started, due;
} Child;

struct ProcessManager {
    char *log_directory;
    GPtrArray *children;
    sigset_t signals;
    bool asked_to_stop;
};

static void child_free(void *data)
{
    Child *child = data;
    G_GNUC_UNUSED g_auto(Fd) output = child->launch->output;
    G_GNUC_UNUSED g_auto(Fd) passed = child->launch->passed;
    launch_free(child->launch);
    g_free(child);
}

ProcessManager *process_manager_new(const char *log_directory)
{
    ProcessManager *manager = g_new0(ProcessManager, 1);
    manager->log_directory = g_strdup(log_directory);
    manager->children = g_ptr_array_new_with_free_func(child_free);

    sigemptyset(&manager->signals);
    sigaddset(&manager->signals, SIGINT);
    sigaddset(&manager->signals, SIGTERM);
    sigaddset(&manager->signals, SIGCHLD);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* nohup */
        sigaddset(&manager->signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &manager->signals, NULL);
    (void)signal(SIGCHLD, SIG_DFL);

    /* PostgreSQL's backends leave its process group; adopting them is the way to find them. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return manager;
}

static bool start(Child *child, GError **error)
{
    child->started = clock_steady();
    child->pid = process_start(child->launch, child->kind->orphan_signal, error);
    return child->pid != 0;
}

static void schedule_restart(Child *child, const char *cause)
{
    const int64_t now = clock_steady();
    child->short_lives = now - child->started < HEALTHY_LIFE ? child->short_lives + 1 : 0;
    const int64_t delay = MIN(FIRST_DELAY << CLAMP(child->short_lives - 1, 0, 16), LONGEST_DELAY);
    child->due = now + delay;

    g_autofree char *after = duration_format(delay);
    log_warn("a child ended and will restart", "child", child->kind->name, "cause", cause, "after",
             after, "log", child->kind->log);
}

static void note_end(Child *child, int status)
{
    kill(-child->pid, SIGKILL);
    if (child->kind->leftovers)
        process_kill_children(child->kind->leftovers);
    child->pid = 0;
    child->status = status;

    g_autofree char *cause = process_describe_end(status);
    if (child->kept)
        schedule_restart(child, cause);
}

static void reap(ProcessManager *manager)
{
    int status = 0;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        for (guint i = 0; i < manager->children->len; i++) {
            Child *child = manager->children->pdata[i];
            if (child->pid == pid)
                note_end(child, status);
        }
    }
}

/* Sleeps until a signal comes or the time is up. */
static void await_event(ProcessManager *manager, int64_t until)
{
    const int64_t left = MAX(until - clock_steady(), 0);
    const struct timespec timeout = {left / SECOND, left % SECOND};
    const int number = sigtimedwait(&manager->signals, NULL, &timeout);
    if (number > 0 && number != SIGCHLD)
        manager->asked_to_stop = true;
    reap(manager);
}

static void look_after(ProcessManager *manager, int64_t duration)
{
    int64_t until = clock_steady() + duration;
    for (guint i = 0; i < manager->children->len; i++) {
        Child *child = manager->children->pdata[i];
        g_autoptr(GError) error = NULL;
        if (child->kept && !child->pid && child->due <= clock_steady() && !start(child, &error))
            schedule_restart(child, error->message);
        if (child->kept && !child->pid)
            until = MIN(until, child->due);
    }
    await_event(manager, until);
}

static bool fail_child(const ProcessManager *manager, const Child *child, GError **error)
{
    g_autofree char *cause = process_describe_end(child->status);
    if (!child->kind->log)
        return fail(error, ERR_INTERNAL, "%s failed with %s", child->kind->name, cause);

    char tail[LOG_TAIL_BYTES + 1] = "";
    const Fd log = child->launch->output;
    const off_t from = lseek(log, 0, SEEK_END) - LOG_TAIL_BYTES;
    const bool readable = pread(log, tail, LOG_TAIL_BYTES, MAX(from, 0)) > 0;
    return fail(error, ERR_INTERNAL, "%s failed with %s; the end of %s/%s:\n%s", child->kind->name,
                cause, manager->log_directory, child->kind->log,
                readable ? g_strchomp(tail) : "(nothing)");
}

bool process_manager_tend(ProcessManager *manager, int64_t duration, GError **error)
{
    look_after(manager, duration);
    for (guint i = 0; i < manager->children->len; i++) {
        const Child *child = manager->children->pdata[i];
        if (child->short_lives >= MOST_FAILED_STARTS)
            return fail_child(manager, child, error);
    }
    return !manager->asked_to_stop || fail(error, ERR_CONFLICT, "asked to stop");
}

void process_manager_run(ProcessManager *manager)
{
    while (!manager->asked_to_stop)
        look_after(manager, HOUR);
}

bool process_manager_was_asked_to_stop(const ProcessManager *manager)
{
    return manager->asked_to_stop;
}

static Child *add(ProcessManager *manager, const ChildKind *kind, Launch *launch, GError **error)
{
    Child *child = g_new(Child, 1);
    *child = (Child){.kind = kind, .launch = launch};
    g_ptr_array_add(manager->children, child);

    if (kind->log) {
        g_autofree char *path = g_build_filename(manager->log_directory, kind->log, NULL);
        launch->output = open(path, O_RDWR | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0600);
        if (launch->output < 0) {
            fail_errno(error, "cannot write %s", path);
            return NULL;
        }
    }
    return start(child, error) ? child : NULL;
}

bool process_manager_keep(ProcessManager *manager, const ChildKind *kind, Launch *launch,
                          GError **error)
{
    Child *child = add(manager, kind, launch, error);
    if (child)
        child->kept = true;
    return child != NULL;
}

bool process_manager_complete(ProcessManager *manager, const ChildKind *kind, Launch *launch,
                              GError **error)
{
    const Child *child = add(manager, kind, launch, error);
    while (child && child->pid)
        if (!process_manager_tend(manager, HOUR, error))
            return false;
    return child && (child->status == 0 || fail_child(manager, child, error));
}

/* Signal 0 only asks whether any is running. */
static bool signal_kind(const ProcessManager *manager, const ChildKind *kind, int number)
{
    bool any = false;
    for (guint i = 0; i < manager->children->len; i++) {
        const Child *child = manager->children->pdata[i];
        if (child->kind == kind && child->pid)
            any |= kill(child->pid, number) == 0;
    }
    return any;
}

static void stop_kind(ProcessManager *manager, const ChildKind *kind)
{
    const int64_t deadline = clock_steady() + kind->grace;
    signal_kind(manager, kind, kind->stop_signal);
    while (signal_kind(manager, kind, 0) && clock_steady() < deadline)
        await_event(manager, deadline);
    while (signal_kind(manager, kind, SIGKILL))
        await_event(manager, clock_steady() + SECOND);
}

void process_manager_free(ProcessManager *manager)
{
    Child *const *children = (Child *const *)manager->children->pdata;
    for (guint i = 0; i < manager->children->len; i++)
        children[i]->kept = false;
    for (guint i = manager->children->len; i-- > 0;)
        stop_kind(manager, children[i]->kind);

    g_ptr_array_unref(manager->children);
    g_free(manager->log_directory);
    g_free(manager);
}
