/* The raw_exec driver: a task is a plain process of the node, with no isolation. */
#include "agent/drivers/driver.h"
#include "agent/supervisor/control.h"
#include "base/crypto/secret.h"
#include "base/os/process_table.h"
#include "model/task/task_config.h"

#include <signal.h>

static DriverHealth fingerprint(void)
{
    return (DriverHealth){.is_detected = true, .is_healthy = true, .description = "Healthy"};
}

/* As in Nomad, a command is looked for among the task's own files before PATH. */
static char *locate(const char *task_directory, const char *command)
{
    static const char *const places[] = {"local", ""};
    for (size_t i = 0; i < G_N_ELEMENTS(places) && *command != '/'; i++) {
        g_autofree char *path = g_build_filename(task_directory, places[i], command, NULL);
        if (g_file_test(path, G_FILE_TEST_IS_REGULAR) && access(path, X_OK) == 0)
            return g_steal_pointer(&path);
    }
    return g_strdup(command);
}

static bool start(const Json *config, const Names *names, LaunchSpec *spec,
                  G_GNUC_UNUSED GError **error)
{
    const Json *args = js_member(config, "args");
    g_autoptr(Secret) command = task_config_expand(names, js_string(config, "command"));
    g_autofree char *work_dir = task_config_expand(names, js_string(config, "work_dir"));
    spec->command = g_strdup(js_string(config, "command"));
    spec->work_dir = *work_dir ? g_steal_pointer(&work_dir) : NULL;

    char **next = spec->arguments = g_new0(char *, js_length(args) + 2);
    *next++ = locate(spec->directory, command);
    JS_EACH_ITEM (args, arg)
        *next++ = task_config_expand(names, json_object_get_string(arg.value));
    return true;
}

/* Kills the processes that were started with all of those variables. False if there was none. */
static bool kill_by_environment(const char *const *variables)
{
    bool found = false;
    g_autoptr(GArray) table = process_table_read();
    for (guint i = 0; i < table->len; i++) {
        const pid_t pid = g_array_index(table, ProcessInfo, i).pid;
        found |= process_has_environment(pid, variables) && kill(pid, SIGKILL) == 0;
    }
    return found;
}

/* With the supervisor gone, only their environment marks the task's processes. It takes several
 * rounds, since one may fork between being listed and being killed. */
static void recover(const TaskRun *run)
{
    enum { MOST_ROUNDS = 20 };
    g_autofree char *id = g_strconcat("NOMAD_ALLOC_ID=", run->alloc_id, NULL);
    g_autofree char *name = g_strconcat("NOMAD_TASK_NAME=", run->task_name, NULL);
    for (int round = 0; round < MOST_ROUNDS; round++)
        if (!kill_by_environment((const char *[]){id, name, NULL}))
            return;
}

static bool send_signal(const TaskRun *run, int signal)
{
    return supervisor_order(run->path_prefix, ORDER_SIGNAL, signal);
}

static bool stop(const TaskRun *run, int reason)
{
    return supervisor_order(run->path_prefix, ORDER_STOP, reason);
}

/* There is nothing to enter: the spec has the task's account, directory and environment. */
static bool exec(G_GNUC_UNUSED const TaskRun *run, G_GNUC_UNUSED LaunchSpec *spec,
                 G_GNUC_UNUSED GError **error)
{
    return true;
}

/* A process that ends leaves its CPU time to its parent, so the supervisor's time counts as the
 * task's. Its memory does not. */
static TaskUsage stats(const TaskRun *run, const GArray *process_table)
{
    const pid_t supervisor = supervisor_find(run->path_prefix, run->number);
    TaskUsage usage = {.processes = process_table_family(process_table, supervisor)};
    for (guint i = 0; i < usage.processes->len; i++) {
        const ProcessInfo *info = &g_array_index(usage.processes, ProcessInfo, i);
        usage.user_time += info->user_time;
        usage.system_time += info->system_time;
        usage.resident += i > 0 ? info->resident : 0;
    }
    if (usage.processes->len)
        g_array_remove_index(usage.processes, 0);
    return usage;
}

const Driver raw_exec_driver = {.name = "raw_exec",
                                .fingerprint = fingerprint,
                                .start = start,
                                .recover = recover,
                                .signal = send_signal,
                                .stop = stop,
                                .exec = exec,
                                .stats = stats};
