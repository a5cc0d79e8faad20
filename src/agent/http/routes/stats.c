/* The CPU and memory that an allocation's tasks use, from two samples of each by its driver. */
#include "agent/alloc/allocation.h"
#include "agent/http/routes/routes.h"
#include "agent/node/fingerprint.h"
#include "base/os/process_table.h"

typedef struct {
    double user, system; /* in percent of one core */
    int64_t resident;
} Usage;

typedef struct {
    const char *wanted; /* "" for all */
    GPtrArray *runs;    /* of TaskRun */
} Query;

static bool find_runs(Allocation *allocation, void *data, G_GNUC_UNUSED GError **error)
{
    const Query *query = data;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        g_autoptr(TaskRun) run = driver_handle_live_run(task->handle);
        if (run && (!*query->wanted || g_str_equal(query->wanted, task->name)))
            g_ptr_array_add(query->runs, g_steal_pointer(&run));
    }
    return true;
}

static Json *describe(Usage usage, double megahertz, bool is_measured)
{
    Json *json = js_parse("{\"CpuStats\":{\"Measured\":[\"System Mode\",\"User Mode\",\"Percent\"],"
                          "\"ThrottledPeriods\":0,\"ThrottledTime\":0},\"DeviceStats\":[],"
                          "\"MemoryStats\":{\"Cache\":0,"
                          "\"KernelMaxUsage\":0,\"KernelUsage\":0,\"MappedFile\":0,\"MaxUsage\":0,"
                          "\"Measured\":[\"RSS\"],\"Swap\":0,\"Usage\":0}}");
    Json *cpu = js_member(json, "CpuStats"), *memory = js_member(json, "MemoryStats");
    js_set_double(cpu, "UserMode", usage.user);
    js_set_double(cpu, "SystemMode", usage.system);
    js_set_double(cpu, "Percent", usage.user + usage.system);
    js_set_double(cpu, "TotalTicks", (usage.user + usage.system) / 100 * megahertz);
    js_set_int(memory, "RSS", usage.resident);
    if (!is_measured) {
        js_set(cpu, "Measured", NULL);
        js_set(memory, "Measured", NULL);
    }
    return json;
}

static void clear_sample(void *sample)
{
    g_array_unref(((TaskUsage *)sample)->processes);
}

/* A TaskUsage for each run. */
static GArray *take_samples(const GPtrArray *runs)
{
    g_autoptr(GArray) table = process_table_read();
    GArray *samples = g_array_new(FALSE, FALSE, sizeof(TaskUsage));
    g_array_set_clear_func(samples, clear_sample);
    for (guint i = 0; i < runs->len; i++) {
        const TaskRun *run = runs->pdata[i];
        const TaskUsage sample = run->driver->stats(run, table);
        g_array_append_val(samples, sample);
    }
    return samples;
}

/* What turns CPU time between two samples into a rate. */
typedef struct {
    int64_t span;
    double megahertz;
} Scale;

static double percent(int64_t before, int64_t after, Scale scale)
{
    return 100.0 * (double)MAX(after - before, 0) / (double)scale.span;
}

static Json *describe_processes(const GArray *before, const GArray *after, Scale scale)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < before->len; i++)
        g_hash_table_insert(earlier, GINT_TO_POINTER(g_array_index(before, ProcessInfo, i).pid),
                            &g_array_index(before, ProcessInfo, i));
    Json *pids = json_object_new_object();
    for (guint i = 0; i < after->len; i++) {
        const ProcessInfo *now = &g_array_index(after, ProcessInfo, i);
        const ProcessInfo *then = g_hash_table_lookup(earlier, GINT_TO_POINTER(now->pid));
        const Usage usage = {percent(then ? then->user_time : 0, now->user_time, scale),
                             percent(then ? then->system_time : 0, now->system_time, scale),
                             now->resident};
        g_autofree char *pid = g_strdup_printf("%d", now->pid);
        js_set(pids, pid, describe(usage, scale.megahertz, true));
    }
    return pids;
}

static Json *describe_task(const TaskUsage *before, const TaskUsage *after, Scale scale,
                           Usage *total)
{
    const Usage usage = {percent(before->user_time, after->user_time, scale),
                         percent(before->system_time, after->system_time, scale), after->resident};
    *total = (Usage){total->user + usage.user, total->system + usage.system,
                     total->resident + usage.resident};

    Json *task = json_object_new_object();
    js_set(task, "Pids", describe_processes(before->processes, after->processes, scale));
    js_set(task, "ResourceUsage", describe(usage, scale.megahertz, true));
    js_set_int(task, "Timestamp", clock_now());
    return task;
}

static Json *measure(const Agent *agent, const GPtrArray *runs)
{
    const bool is_measured = runs->len > 0;
    const int64_t began = clock_steady();
    g_autoptr(GArray) before = take_samples(runs);
    cancel_pause(agent->stopping, is_measured ? STATS_WINDOW : 0);
    const int64_t span = MAX(clock_steady() - began, 1);
    g_autoptr(GArray) after = take_samples(runs);
    const Scale scale = {span, fingerprint_core_megahertz()};

    Json *stats = json_object_new_object();
    Json *tasks = js_set(stats, "Tasks", json_object_new_object());
    Usage total = {0};
    for (guint i = 0; i < runs->len; i++)
        js_set(tasks, ((const TaskRun *)runs->pdata[i])->task_name,
               describe_task(&g_array_index(before, TaskUsage, i),
                             &g_array_index(after, TaskUsage, i), scale, &total));
    js_set(stats, "ResourceUsage", describe(total, scale.megahertz, is_measured));
    js_set_int(stats, "Timestamp", is_measured ? clock_now() : 0);
    return stats;
}

bool serve_stats(AgentRequest *request, GError **error)
{
    const bool of_host = !*request->grant->alloc_id;
    g_autoptr(GPtrArray) runs = g_ptr_array_new_with_free_func((GDestroyNotify)task_run_unref);
    Query query = {request_text(request->http, "task", ""), runs};
    if (!of_host && !agent_request_on_loop(request, find_runs, &query, error))
        return false;
    g_autoptr(Json) stats = of_host ? host_stats(request->agent) : measure(request->agent, runs);
    agent_request_reply_json(request, stats);
    return true;
}
