/* What is wrong with a job, its groups or its tasks. */
#include "base/clock.h"
#include "base/json/text.h"
#include "base/os/signals.h"
#include "base/text.h"
#include "model/job/constraint.h"
#include "model/job/driver_rules.h"
#include "model/job/job.h"
#include "model/job/steps.h"
#include "model/schema/keys.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_JOB_BYTES = 1 << 20, MAX_LIST = 256, MAX_COUNT = 50000, MAX_NAME = 200 };
enum { MAX_ID_BYTES = 1024, MAX_RESOURCE = 1000 * 1000 * 1000 };
#define MAX_DURATION (HOUR * 24 * 365 * 10)

/* Lists of records are compared item by item. A null in one is no record. */
static void check_lists(const char *name, const Json *value, ValidationErrors *faults)
{
    static const char *const free_form[] = {"Config", "Policy", "Env", "Meta", "Header", NULL};
    if (g_strv_contains(free_form, name))
        return;
    g_autofree char *excerpt = js_is_array(value) ? text_excerpt(name) : NULL;
    if (excerpt && js_length(value) > MAX_LIST)
        validation_errors_add(faults, "%s is over the limit of %d items", excerpt, MAX_LIST);
    JS_EACH_ITEM (value, item) {
        if (!item.value)
            validation_errors_add(faults, "%s has a null item", excerpt);
        check_lists(name, item.value, faults);
    }
    JS_EACH_MEMBER (value, member)
        check_lists(member.name, member.value, faults);
}

bool job_check_size(Json *job, ValidationErrors *faults)
{
    if (strlen(js_text(job)) > MAX_JOB_BYTES)
        validation_errors_add(faults, "the job is over the limit of 1 MiB");
    else
        check_lists("", job, faults);
    return faults->count == 0;
}

static void check_number(const JobPart *part, const Json *record, const char *member,
                         const char *what, int64_t least, int64_t most)
{
    const int64_t value = js_int(record, member);
    if (value < least || value > most)
        part_fault(part, "%s must be between %" PRId64 " and %" PRId64 "; got %" PRId64, what,
                   least, most, value);
}

static void check_duration(const JobPart *part, const Json *record, const char *member,
                           const char *what, int64_t least)
{
    const int64_t value = js_int(record, member);
    g_autofree char *shortest = duration_format(least);
    if (value < least || value > MAX_DURATION)
        part_fault(part, "%s must be between %s and ten years", what, shortest);
}

static void check_choice(const JobPart *part, const char *what, const char *value,
                         const char *choices)
{
    g_auto(GStrv) list = g_strsplit(choices, ", ", -1);
    g_autofree char *excerpt = text_excerpt(value);
    if (!g_strv_contains((const char *const *)list, value))
        part_fault(part, "%s %s is not one of: %s", what, excerpt, choices);
}

static void check_names(const JobPart *part, const Json *list, const char *what)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    if (!js_length(list))
        part_fault(part, "Missing %ss", what);
    JS_EACH_ITEM (list, item) {
        const char *name = js_string(item.value, "Name");
        g_autofree char *excerpt = text_excerpt(name);
        if (!*name || strlen(name) > MAX_NAME || strstr(name, JS_NUL_STAND_IN))
            part_fault(part, "%s %zu needs a name of 1 to %d bytes, without NUL", what,
                       item.position + 1, MAX_NAME);
        else if (!g_hash_table_add(seen, (char *)name))
            part_fault(part, "%s %s is defined twice", what, excerpt);
    }
}

/* As in Nomad, the rules that relate one member to another hold only for a group's policy. */
static void check_restart(const JobPart *part)
{
    const Json *policy = js_member(part->self, "RestartPolicy");
    if (part->task && json_object_equal((Json *)policy, js_member(part->group, "RestartPolicy")))
        return;
    const int64_t attempts = js_int(policy, "Attempts");
    check_choice(part, "restart.mode", js_string(policy, "Mode"), "fail, delay");
    check_duration(part, policy, "Delay", "restart.delay", 0);
    check_duration(part, policy, "Interval", "restart.interval", part->task ? 0 : 5 * SECOND);
    if (part->task)
        return;
    if (attempts > 0 && js_int(policy, "Delay") > js_int(policy, "Interval") / attempts)
        part_fault(part, "restart: %" PRId64 " attempts with that delay do not fit in the interval",
                   attempts);
    if (attempts == 0 && g_str_equal(js_string(policy, "Mode"), "delay"))
        part_fault(part, "restart: mode \"delay\" with 0 attempts is ambiguous");
}

static void check_reschedule(const JobPart *part, const Json *policy)
{
    if (!js_bool(policy, "Unlimited") && js_int(policy, "Attempts") <= 0)
        return;
    if (js_bool(policy, "Unlimited") && js_int(policy, "Attempts") > 0)
        part_fault(part, "reschedule: attempts is ambiguous unless unlimited = false");
    check_choice(part, "reschedule.delay_function", js_string(policy, "DelayFunction"),
                 "constant, exponential, fibonacci");
    check_duration(part, policy, "Delay", "reschedule.delay", SECOND);
    if (!g_str_equal(js_string(policy, "DelayFunction"), "constant"))
        check_duration(part, policy, "MaxDelay", "reschedule.max_delay", js_int(policy, "Delay"));
    if (!js_bool(policy, "Unlimited"))
        check_duration(part, policy, "Interval", "reschedule.interval", 15 * SECOND);
}

static void check_update(const JobPart *part, const Json *update)
{
    if (job_is(part->job, "batch")) {
        part_fault(part, "Job type \"batch\" does not allow update block");
        return;
    }
    check_number(part, update, "MaxParallel", "update.max_parallel", 0, INT32_MAX);
    check_duration(part, update, "MinHealthyTime", "update.min_healthy_time", 0);
    check_duration(part, update, "HealthyDeadline", "update.healthy_deadline", 0);
    if (js_int(update, "MinHealthyTime") >= js_int(update, "HealthyDeadline"))
        part_fault(part, "update.min_healthy_time must be less than healthy_deadline");
}

static void check_ports(const JobPart *part)
{
    static const char *const kinds[] = {"ReservedPorts", "DynamicPorts"};
    const Json *network = js_item(js_member(part->group, "Networks"), 0);
    g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    for (size_t kind = 0; kind < G_N_ELEMENTS(kinds); kind++) {
        JS_EACH_ITEM (js_member(network, kinds[kind]), port) {
            const char *label = js_string(port.value, "Label");
            g_autofree char *excerpt = text_excerpt(label);
            if (!*label || strlen(label) > MAX_NAME || !g_hash_table_add(labels, (char *)label))
                part_fault(part, "Port label %s is empty, too long or already in use", excerpt);
            check_number(part, port.value, "To", "a port's to", -1, UINT16_MAX);
            if (kind > 0)
                continue;
            check_number(part, port.value, "Value", "a static port", 1, UINT16_MAX);
            if (!js_bool(port.value, "IgnoreCollision") &&
                !g_hash_table_add(numbers, GINT_TO_POINTER(js_int(port.value, "Value"))))
                part_fault(part, "the static port of %s is already reserved", excerpt);
        }
    }
}

/* A group ends when its last such task has. Without one, it would end before it began. */
static bool carries_group(const Json *job, const Json *task)
{
    const Json *lifecycle = js_member(task, "Lifecycle");
    return !lifecycle || (job_is(job, "batch") && !js_bool(lifecycle, "Sidecar") &&
                          !g_str_equal(js_string(lifecycle, "Hook"), "poststop"));
}

static void check_group(const JobPart *part)
{
    const Json *group = part->group;
    check_number(part, group, "Count", "count", 0, job_is(part->job, "system") ? 1 : MAX_COUNT);
    check_number(part, js_member(group, "EphemeralDisk"), "SizeMB", "ephemeral_disk.size", 10,
                 MAX_RESOURCE);
    check_names(part, js_member(group, "Tasks"), "task");
    check_ports(part);
    if (js_member(group, "ReschedulePolicy"))
        check_reschedule(part, js_member(group, "ReschedulePolicy"));
    if (js_member(group, "Update"))
        check_update(part, js_member(group, "Update"));

    int leaders = 0, mains = 0;
    JS_EACH_ITEM (js_member(group, "Tasks"), task) {
        leaders += js_bool(task.value, "Leader");
        mains += carries_group(part->job, task.value);
    }
    if (leaders > 1)
        part_fault(part, "Only one task may be marked as leader");
    if (!mains && js_member(group, "Tasks"))
        part_fault(part, "it needs at least one task without a lifecycle block; in a batch job, a "
                         "prestart or poststart task that is no sidecar will do");
}

static void check_task(const JobPart *part)
{
    const Json *task = part->task, *logs = js_member(task, "LogConfig");
    const char *name = js_string(task, "Name"), *signal = js_string(task, "KillSignal");
    if (strpbrk(name, "/\\") || g_str_equal(name, ".") || g_str_equal(name, "..") ||
        !g_ascii_strcasecmp(name, "alloc"))
        part_fault(part, "a task's name is its directory's: it cannot be \"alloc\", \".\" or "
                         "\"..\", or include slashes");
    if (!*js_string(task, "Driver"))
        part_fault(part, "Missing task driver");
    const DriverRules *driver = driver_rules_of_task(task);
    if (driver)
        driver->validate(part);
    if (*signal && !signal_number(signal))
        part_fault(part, "kill_signal is not the name of a signal");
    if (js_member(task, "Lifecycle"))
        check_choice(part, "lifecycle.hook", js_string(js_member(task, "Lifecycle"), "Hook"),
                     "prestart, poststart, poststop");
    g_autofree char *payload = task_payload_path(task);
    if (payload && !path_stays_inside(payload))
        part_fault(part, "dispatch_payload.file must be a path inside the task's directory");

    check_duration(part, task, "KillTimeout", "kill_timeout", 0);
    check_number(part, js_member(task, "Resources"), "CPU", "resources.cpu", 1, MAX_RESOURCE);
    check_number(part, js_member(task, "Resources"), "MemoryMB", "resources.memory", 10,
                 MAX_RESOURCE);
    check_number(part, logs, "MaxFiles", "logs.max_files", 1, 100000);
    check_number(part, logs, "MaxFileSizeMB", "logs.max_file_size", 1, 1000000);
}

bool has_control(const char *text)
{
    while (*text && !g_ascii_iscntrl(*text))
        text++;
    return *text;
}

static void check_job(const JobPart *part)
{
    const Json *job = part->job, *parameters = js_member(job, "ParameterizedJob");
    const char *id = js_string(job, "ID");
    if (!*id)
        part_fault(part, "Missing job ID");
    if (strchr(id, ' '))
        part_fault(part, "Job ID contains a space");
    if (has_control(id)) /* a page's token is a header, and holds the id */
        part_fault(part, "Job ID contains a control character");
    if (strlen(id) > MAX_ID_BYTES || strstr(id, JS_NUL_STAND_IN))
        part_fault(part, "Job ID is over the limit of %d bytes, or contains NUL", MAX_ID_BYTES);
    if (js_bool(job, "Dispatched"))
        part_fault(part, "job can't be submitted with 'Dispatched' set");
    check_number(part, job, "Priority", "priority", 1, 100);
    check_names(part, js_member(job, "TaskGroups"), "task group");

    int64_t count = 0;
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        count += CLAMP(js_int(group.value, "Count"), 0, MAX_COUNT);
    if (count > MAX_COUNT)
        part_fault(part, "the groups' counts are over the limit of %d together", MAX_COUNT);
    if (job_is(job, "batch") && js_int(js_member(job, "Update"), "MaxParallel"))
        part_fault(part, "Job type \"batch\" does not allow update block");
    if (parameters && !job_is(job, "batch"))
        part_fault(part, "Parameterized job can only be used with \"batch\" scheduler");
    if (parameters)
        check_choice(part, "parameterized.payload", js_string(parameters, "Payload"),
                     "optional, required, forbidden");
}

static void check_part(const JobPart *part)
{
    (part->task ? check_task : part->group ? check_group : check_job)(part);
    JS_EACH_ITEM (js_member(part->self, "Constraints"), constraint) {
        g_autoptr(GError) error = NULL;
        if (!constraint_check(constraint.value, &error))
            part_fault(part, "constraint %zu: %s", constraint.position + 1, error->message);
        else if (part->task && constraint_wants_distinct_hosts(constraint.value))
            part_fault(part, "distinct_hosts belongs in a group or the job");
    }
    if (!part->group)
        return;
    check_restart(part);
    check_duration(part, part->self, "ShutdownDelay", "shutdown_delay", 0);
    job_validate_services(part);
    job_validate_identities(part);
}

void job_validate(Json *job, ValidationErrors *faults)
{
    job_walk(job, faults, check_part);
}
