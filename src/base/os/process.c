#include "base/os/process.h"

#include "base/os/blocking.h"
#include "base/os/process_table.h"

#include <grp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define PID_PLACEHOLDER "0000000000"

enum { PASSED_FD = 3, EXIT_NOT_STARTED = 126 };

typedef struct {
    const Account *account;
    int orphan_signal;
    pid_t parent;
    char *pid_digits; /* inside the child's environment, or NULL */
    bool takes_terminal;
} Setup;

Launch *launch_new(const char *program, ...)
{
    g_autoptr(GStrvBuilder) arguments = g_strv_builder_new();
    va_list rest;
    va_start(rest, program);
    for (const char *next = program; next; next = va_arg(rest, const char *))
        g_strv_builder_add(arguments, next);
    va_end(rest);

    Launch *launch = g_new(Launch, 1);
    *launch = (Launch){.arguments = g_strv_builder_end(arguments),
                       .environment = g_get_environ(),
                       .input = -1,
                       .output = -1,
                       .errors = -1,
                       .passed = -1};
    return launch;
}

void launch_setenv(Launch *launch, const char *name, const char *value)
{
    launch->environment = g_environ_setenv(launch->environment, name, value, TRUE);
}

void launch_free(Launch *launch)
{
    g_strfreev(launch->arguments);
    g_strfreev(launch->environment);
    g_free(launch);
}

static void reset_signals(void)
{
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

static bool become(const Account *account)
{
    return setgroups(account->group_count, account->groups) == 0 && setgid(account->gid) == 0 &&
           setuid(account->uid) == 0;
}

/* Between fork and exec, so it may not allocate. */
static void set_up_child(void *data)
{
    const Setup *setup = data;
    setsid();
    if (setup->takes_terminal)
        ioctl(STDIN_FILENO, TIOCSCTTY, 0);
    reset_signals();
    if (setup->pid_digits)
        for (pid_t left = getpid(), at = sizeof PID_PLACEHOLDER - 2; left; left /= 10)
            setup->pid_digits[at--] = (char)('0' + left % 10);

    /* A change of account clears the signal, and the parent may be gone before it is set. */
    if ((setup->account && !become(setup->account)) ||
        prctl(PR_SET_PDEATHSIG, setup->orphan_signal) != 0 ||
        (setup->orphan_signal && getppid() != setup->parent))
        _exit(EXIT_NOT_STARTED);
}

pid_t process_start(const Launch *launch, int orphan_signal, GError **error)
{
    blocking_assert_allowed();
    Setup setup = {.account = launch->account,
                   .orphan_signal = orphan_signal,
                   .parent = getpid(),
                   .takes_terminal = launch->takes_terminal};
    g_auto(GStrv) environment = g_strdupv(launch->environment);
    if (launch->passes_listener) {
        environment = g_environ_setenv(environment, "LISTEN_FDS", "1", TRUE);
        environment = g_environ_setenv(environment, "LISTEN_PID", PID_PLACEHOLDER, TRUE);
        setup.pid_digits = (char *)g_environ_getenv(environment, "LISTEN_PID");
    }

    const GSpawnFlags flags = G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_SEARCH_PATH_FROM_ENVP |
                              (launch->has_title ? G_SPAWN_FILE_AND_ARGV_ZERO : 0);
    const int target = PASSED_FD;
    GPid pid = 0;
    return g_spawn_async_with_pipes_and_fds(
               launch->directory ? launch->directory
               : launch->account ? "/"
                                 : NULL,
               (const char *const *)launch->arguments, (const char *const *)environment, flags,
               set_up_child, &setup, launch->input, launch->output,
               launch->errors >= 0 ? launch->errors : launch->output, &launch->passed, &target,
               launch->passed >= 0, &pid, NULL, NULL, NULL, error)
               ? pid
               : 0;
}

void process_kill_children(const char *name)
{
    g_autoptr(GArray) table = process_table_read();
    for (guint i = 0; i < table->len; i++) {
        const ProcessInfo *info = &g_array_index(table, ProcessInfo, i);
        if (info->parent == getpid() && g_str_equal(info->name, name) &&
            kill(info->pid, SIGKILL) == 0)
            waitpid(info->pid, NULL, 0);
    }
}

void process_raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

char *process_describe_end(int status)
{
    return WIFSIGNALED(status) ? g_strdup_printf("signal %d", WTERMSIG(status))
                               : g_strdup_printf("exit status %d", WEXITSTATUS(status));
}
