/* The CPU and memory that each task's process tree uses. */
#include "agent/alloc/allocation.h"
#include "agent/fingerprint.h"
#include "agent/http/routes/routes.h"
#include "base/os/process_table.h"

typedef struct {
    double user, system; /* in percent of one core */
    int64_t resident;
} Usage;

typedef struct {
    const char *wanted; /* "" for all */
    Json *supervisors;  /* task to pid */
} Query;

static bool find_supervisors(Allocation *allocation, void *data, G_GNUC_UNUSED GError **error)
{
    const Query *query = data;
    for (guint i = 0; i < allocation->tasks->len; i++) {
        const Task *task = allocation->tasks->pdata[i];
        if (task->supervisor && (!*query->wanted || g_str_equal(query->wanted, task->name)))
            js_set_int(query->supervisors, task->name, task->supervisor);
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

/* A process that ends leaves its time to its parent, so a family's sum only grows. The first is the
 * supervisor, whose memory is not the task's. */
static ProcessInfo sum_of(const GArray *family)
{
    ProcessInfo sum = {0};
    for (guint i = 0; i < family->len; i++) {
        const ProcessInfo *info = &g_array_index(family, ProcessInfo, i);
        sum.user_time += info->user_time;
        sum.system_time += info->system_time;
        sum.resident += i > 0 ? info->resident : 0;
    }
    return sum;
}

static Usage usage_between(const ProcessInfo *before, const ProcessInfo *after, int64_t span)
{
    return (Usage){100.0 * (double)MAX(after->user_time - before->user_time, 0) / (double)span,
                   100.0 * (double)MAX(after->system_time - before->system_time, 0) / (double)span,
                   after->resident};
}

typedef struct {
    GArray *before, *after;
    int64_t span;
    double megahertz;
} Samples;

static Json *describe_processes(const GArray *before, const GArray *after, const Samples *samples)
{
    g_autoptr(GHashTable) earlier = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < before->len; i++)
        g_hash_table_insert(earlier, GINT_TO_POINTER(g_array_index(before, ProcessInfo, i).pid),
                            &g_array_index(before, ProcessInfo, i));
    Json *pids = json_object_new_object();
    for (guint i = 1; i < after->len; i++) {
        const ProcessInfo *now = &g_array_index(after, ProcessInfo, i);
        const ProcessInfo *then = g_hash_table_lookup(earlier, GINT_TO_POINTER(now->pid));
        g_autofree char *pid = g_strdup_printf("%d", now->pid);
        js_set(pids, pid,
               describe(usage_between(then ? then : &(ProcessInfo){0}, now, samples->span),
                        samples->megahertz, true));
    }
    return pids;
}

static Json *describe_task(pid_t supervisor, const Samples *samples, Usage *total)
{
    g_autoptr(GArray) before = process_table_family(samples->before, supervisor);
    g_autoptr(GArray) after = process_table_family(samples->after, supervisor);
    const ProcessInfo first = sum_of(before), last = sum_of(after);
    const Usage usage = usage_between(&first, &last, samples->span);
    *total = (Usage){total->user + usage.user, total->system + usage.system,
                     total->resident + usage.resident};

    Json *task = json_object_new_object();
    js_set(task, "Pids", describe_processes(before, after, samples));
    js_set(task, "ResourceUsage", describe(usage, samples->megahertz, true));
    js_set_int(task, "Timestamp", clock_now());
    return task;
}

static Json *measure(const Agent *agent, const Json *supervisors)
{
    const bool is_measured = js_length(supervisors) > 0;
    const int64_t began = clock_steady();
    g_autoptr(GArray) before = process_table_read();
    cancel_pause(agent->stopping, is_measured ? STATS_WINDOW : 0);
    const int64_t span = MAX(clock_steady() - began, 1);
    g_autoptr(GArray) after = process_table_read();
    const Samples samples = {before, after, span, fingerprint_core_megahertz()};

    Json *stats = json_object_new_object();
    Json *tasks = js_set(stats, "Tasks", json_object_new_object());
    Usage total = {0};
    JS_EACH_MEMBER (supervisors, task)
        js_set(tasks, task.name,
               describe_task((pid_t)js_int(supervisors, task.name), &samples, &total));
    js_set(stats, "ResourceUsage", describe(total, samples.megahertz, is_measured));
    js_set_int(stats, "Timestamp", is_measured ? clock_now() : 0);
    return stats;
}

bool serve_stats(AgentRequest *request, GError **error)
{
    const bool of_host = !*js_string(request->terms, "AllocID");
    g_autoptr(Json) supervisors = json_object_new_object();
    Query query = {request_text(request->http, "task", ""), supervisors};
    if (!of_host && !agent_request_on_loop(request, find_supervisors, &query, error))
        return false;
    g_autoptr(Json) stats =
        of_host ? host_stats(request->agent) : measure(request->agent, supervisors);
    agent_request_reply_json(request, stats);
    return true;
}
