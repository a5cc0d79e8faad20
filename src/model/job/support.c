/* What Nomad takes in a job and allocd lacks. A need is refused; a preference gets a warning. */
#include "base/clock.h"
#include "base/text.h"
#include "model/job/driver_rules.h"
#include "model/job/steps.h"

typedef struct {
    const char *member, *block; /* the second as a job file has it */
} Feature;

static bool is_used(const Json *value)
{
    switch (json_object_get_type(value)) {
    case json_type_object:
        return true;
    case json_type_array:
        return js_length(value) > 0;
    case json_type_string:
        return *js_as_string(value);
    default:
        return json_object_get_boolean(value);
    }
}

static void refuse(const JobPart *part, const Json *record, const Feature *features)
{
    for (; features->member; features++)
        if (is_used(js_member(record, features->member)))
            part_fault(part, "%s is not supported", features->block);
}

static void warn(const JobPart *part, const Json *record, const Feature *features)
{
    for (; features->member; features++)
        if (is_used(js_member(record, features->member)))
            part_fault(part, "%s has no effect", features->block);
}

#define FEATURES(...) ((const Feature[]){__VA_ARGS__, {0}})
#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

static void refuse_others(const JobPart *part, const char *what, const char *value,
                          const char *const *choices)
{
    g_autofree char *excerpt = text_excerpt(value);
    g_autofree char *list = g_strjoinv(", ", (char **)choices);
    if (*value && !g_strv_contains(choices, value))
        part_fault(part, "%s %s is not supported; allocd has: %s", what, excerpt, list);
}

static void refuse_in_services(const JobPart *part)
{
    JS_EACH_ITEM (js_member(part->self, "Services"), service) {
        if (!g_str_equal(js_string(service.value, "Provider"), "nomad"))
            part_fault(part, "a Consul service is not supported; set provider = \"nomad\"");
        refuse(part, service.value, FEATURES({"Connect", "connect"}));
        refuse_others(part, "address_mode", js_string(service.value, "AddressMode"),
                      CHOICES("auto", "host"));
        JS_EACH_ITEM (js_member(service.value, "Checks"), check) {
            refuse_others(part, "check type", js_string(check.value, "Type"),
                          CHOICES("http", "tcp"));
            refuse_others(part, "address_mode", js_string(check.value, "AddressMode"),
                          CHOICES("host"));
            refuse(part, js_member(check.value, "CheckRestart"),
                   FEATURES({"Limit", "check_restart"}));
            refuse(part, check.value,
                   FEATURES({"Expose", "a check's expose"}, {"TLSServerName", "tls_server_name"},
                            {"InitialStatus", "initial_status"},
                            {"SuccessBeforePassing", "success_before_passing"},
                            {"FailuresBeforeCritical", "failures_before_critical"},
                            {"FailuresBeforeWarning", "failures_before_warning"}));
        }
    }
}

static void refuse_in_networks(const JobPart *part)
{
    if (js_length(js_member(part->group, "Networks")) > 1)
        part_fault(part, "more than one network block is not supported");
    JS_EACH_ITEM (js_member(part->group, "Networks"), network) {
        refuse_others(part, "network mode", js_string(network.value, "Mode"), CHOICES("host"));
        refuse(part, network.value,
               FEATURES({"DNS", "a network's dns"}, {"CNI", "a network's cni"},
                        {"Hostname", "a network's hostname"}));
        JS_EACH_ITEM (js_member(network.value, "ReservedPorts"), port)
            refuse_others(part, "host_network", js_string(port.value, "HostNetwork"),
                          CHOICES("default"));
        JS_EACH_ITEM (js_member(network.value, "DynamicPorts"), port)
            refuse_others(part, "host_network", js_string(port.value, "HostNetwork"),
                          CHOICES("default"));
    }
}

static void refuse_in_task(const JobPart *part)
{
    g_auto(GStrv) drivers = driver_rules_names();
    refuse_others(part, "driver", js_string(part->task, "Driver"), (const char *const *)drivers);
    refuse(part, part->task,
           FEATURES({"Templates", "template"}, {"Artifacts", "artifact"},
                    {"VolumeMounts", "volume_mount"}, {"CSIPluginConfig", "csi_plugin"},
                    {"Schedule", "schedule"}, {"Kind", "kind"}));
    refuse(part, js_member(part->task, "Resources"),
           FEATURES({"Cores", "resources.cores"}, {"Devices", "device"}, {"NUMA", "numa"},
                    {"Networks", "a network inside resources"}));

    const DriverRules *driver = driver_rules_of_task(part->task);
    if (driver)
        JS_EACH_MEMBER (js_member(part->task, "Config"), option)
            refuse_others(part, "config option", option.name, driver->options);
}

static void refuse_in_group(const JobPart *part)
{
    const Json *update = js_member(part->group, "Update");
    refuse(part, part->group,
           FEATURES({"Volumes", "volume"}, {"Disconnect", "disconnect"},
                    {"MaxClientDisconnect", "max_client_disconnect"},
                    {"StopAfterClientDisconnect", "stop_after_client_disconnect"},
                    {"PreventRescheduleOnLost", "prevent_reschedule_on_lost"}));
    refuse(part, update,
           FEATURES({"Canary", "update.canary"}, {"AutoPromote", "update.auto_promote"},
                    {"AutoRevert", "update.auto_revert"}));
    refuse_others(part, "update.health_check", js_string(update, "HealthCheck"),
                  CHOICES("checks", "task_states"));
    refuse_in_networks(part);
}

static void refuse_needs(const JobPart *part)
{
    if (part->task) {
        refuse_in_task(part);
    } else if (part->group) {
        refuse_in_group(part);
    } else {
        refuse_others(part, "type", js_string(part->job, "Type"),
                      CHOICES("service", "batch", "system"));
        refuse(part, part->job,
               FEATURES({"Periodic", "periodic"}, {"Multiregion", "multiregion"},
                        {"AllAtOnce", "all_at_once"}));
    }
    refuse(part, js_member(part->self, "Consul"), FEATURES({"Partition", "consul.partition"}));
    refuse_others(part, "consul.cluster", js_string(js_member(part->self, "Consul"), "Cluster"),
                  CHOICES("default"));
    refuse_in_services(part);
}

static bool is_default_migrate(const Json *migrate)
{
    return js_int(migrate, "MaxParallel") == 1 && js_int(migrate, "MinHealthyTime") == 10 * SECOND;
}

static void warn_unless_default(const JobPart *part, const char *member, const char *name,
                                int64_t usual)
{
    const int64_t value = js_int(js_member(part->self, "Update"), member);
    if (part->group && value && value != usual)
        part_fault(part, "update.%s has no effect", name);
}

static void warn_of_preferences(const JobPart *part)
{
    warn(part, part->self,
         FEATURES({"Affinities", "affinity"}, {"Spreads", "spread"}, {"Scaling", "scaling"},
                  {"ScalingPolicies", "scaling"}, {"Actions", "action"}, {"UI", "ui"},
                  {"ConsulNamespace", "a Consul namespace"}));
    warn(part, js_member(part->task, "Resources"),
         FEATURES({"MemoryMaxMB", "resources.memory_max"}, {"SecretsMB", "resources.secrets"},
                  {"DiskMB", "resources.disk"}, {"IOPS", "resources.iops"}));
    JS_EACH_ITEM (js_member(part->self, "Networks"), network)
        warn(part, network.value, FEATURES({"MBits", "network.mbits"}));
    JS_EACH_ITEM (js_member(part->self, "Services"), service)
        warn(part, service.value,
             FEATURES({"Meta", "a service's meta"}, {"CanaryTags", "canary_tags"},
                      {"CanaryMeta", "canary_meta"}, {"Weights", "weights"},
                      {"TaggedAddresses", "tagged_addresses"}, {"Kind", "a service's kind"},
                      {"EnableTagOverride", "enable_tag_override"}));

    warn_unless_default(part, "Stagger", "stagger", 30 * SECOND);
    warn_unless_default(part, "ProgressDeadline", "progress_deadline", 10 * MINUTE);

    const Json *migrate = js_member(part->self, "Migrate");
    if (migrate && !is_default_migrate(migrate))
        part_fault(part, "migrate has no effect, since nodes are not drained");
    if (job_is(part->job, "system") && js_member(part->self, "ReschedulePolicy"))
        part_fault(part, "reschedule has no effect on a system job");
    const Json *vault = js_member(part->task, "Vault");
    if (vault && (js_bool(vault, "Env") || !js_bool(vault, "DisableFile")))
        part_fault(part, "vault serves secret blocks only, and the task gets no Vault token; set "
                         "env = false and disable_file = true to say so");
    warn(part, vault, FEATURES({"Policies", "vault.policies"}));
}

void job_check_support(Json *job, ValidationErrors *faults, ValidationErrors *warnings)
{
    job_walk(job, faults, refuse_needs);
    job_walk(job, warnings, warn_of_preferences);
}
