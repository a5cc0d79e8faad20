/* Nomad's defaults for what a job leaves out, and the constraints that its blocks imply. */
#include "base/clock.h"
#include "base/text.h"
#include "model/identity/identity.h"
#include "model/job/steps.h"

#include <string.h>

/* Seconds, as the JSON of a duration. */
#define S(seconds) #seconds "000000000"

static bool is_unset(const Json *value)
{
    return !value || !g_strcmp0(js_as_string(value), "");
}

static void inherit(Json *record, Json *from)
{
    JS_EACH_MEMBER (from, member)
        if (is_unset(js_member(record, member.name)) && js_is_object(record))
            js_set(record, member.name, js_copy(member.value));
}

/* The defaults are JSON, with ' for ". */
static void fill(Json *record, const char *defaults)
{
    g_autofree char *text = g_strdelimit(g_strdup(defaults), "'", '"');
    g_autoptr(Json) parsed = js_parse(text);
    inherit(record, parsed);
}

static void fill_text(Json *record, const char *name, const char *value)
{
    if (is_unset(js_member(record, name)))
        js_set_string(record, name, value);
}

/* Makes the block if it is absent. */
static Json *block(Json *owner, const char *name, Json *outer, const char *defaults)
{
    Json *own = js_member(owner, name);
    own = own ? own : js_set(owner, name, json_object_new_object());
    inherit(own, outer);
    fill(own, defaults);
    return own;
}

static const char update_defaults[] = "{'MaxParallel':1,'HealthCheck':'checks','Stagger':" S(
    30) ",'MinHealthyTime':" S(10) ",'HealthyDeadline':" S(300) ",'ProgressDeadline':" S(600) "}";

static const char *restart_defaults(const Json *job)
{
    return job_is(job, "batch")
               ? "{'Attempts':3,'Mode':'fail','Delay':" S(15) ",'Interval':" S(86400) "}"
               : "{'Attempts':2,'Mode':'fail','Delay':" S(15) ",'Interval':" S(1800) "}";
}

static const char *reschedule_defaults(const Json *job)
{
    return job_is(job, "batch") ? "{'Attempts':1,'DelayFunction':'constant','Delay':" S(
                                      5) ",'Interval':" S(86400) "}"
                                : "{'Unlimited':true,'DelayFunction':'exponential','Delay':" S(
                                      30) ",'MaxDelay':" S(3600) "}";
}

static void default_checks(Json *service)
{
    g_autofree char *quoted = text_quote(js_string(service, "Name"));
    g_autofree char *name = g_strdup_printf("service: %s check", quoted);
    JS_EACH_ITEM (js_member(service, "Checks"), check) {
        fill_text(check.value, "Name", name);
        fill_text(check.value, "OnUpdate", js_string(service, "OnUpdate"));
        fill_text(check.value, "TaskName", js_string(service, "TaskName"));
        if (!js_member(check.value, "CheckRestart"))
            js_set(check.value, "CheckRestart", js_copy(js_member(service, "CheckRestart")));
    }
    js_remove(service, "CheckRestart");
}

static void name_service(const JobPart *part, Json *service)
{
    const char *job = js_string(part->job, "Name"), *group = js_string(part->group, "Name");
    const char *task = js_string(part->task, "Name");
    g_autofree char *base = g_strjoin("-", job, group, part->task ? task : NULL, NULL);
    fill_text(service, "Name", base);

    g_autoptr(GString) name = g_string_new(js_string(service, "Name"));
    g_string_replace(name, "${JOB}", job, 0);
    g_string_replace(name, "${TASKGROUP}", group, 0);
    g_string_replace(name, "${TASK}", task, 0);
    g_string_replace(name, "${BASE}", base, 0);
    js_set_string(service, "Name", name->str);
}

static void default_services(const JobPart *part)
{
    JS_EACH_ITEM (js_member(part->self, "Services"), service) {
        fill(service.value, "{'AddressMode':'auto','Cluster':'default','Provider':'consul',"
                            "'OnUpdate':'require_healthy'}");
        name_service(part, service.value);
        js_set_string(service.value, "Namespace", js_string(part->job, "Namespace"));
        if (part->task)
            js_set_string(service.value, "TaskName", js_string(part->task, "Name"));
        default_checks(service.value);
    }
}

static void default_identities(Json *task)
{
    Json *named = json_object_new_array();
    JS_EACH_ITEM (js_member(task, "Identities"), identity) {
        const char *name = js_string(identity.value, "Name");
        g_autofree char *signal = g_ascii_strup(js_string(identity.value, "ChangeSignal"), -1);
        js_set_string(identity.value, "ChangeSignal", signal);
        if ((!*name || g_str_equal(name, "default")) && !js_member(task, "Identity"))
            js_set(task, "Identity", json_object_get(identity.value));
        else
            js_append(named, json_object_get(identity.value));
    }
    js_set(task, "Identities", named);

    g_autofree char *for_vault = identity_vault_name(task);
    if (js_member(task, "Vault") && !identity_block(task, for_vault)) {
        Json *implied = js_append(named, json_object_new_object());
        js_set_string(implied, "Name", for_vault);
        fill(implied, "{'Audience':['vault.io'],'TTL':" S(3600) "}");
    }
    Json *own = block(task, "Identity", NULL, "{'Name':'default'}");
    js_set(own, "Audience", js_parse("[\"nomadproject.io\"]"));
}

static void default_task(const JobPart *part)
{
    Json *task = part->task;
    if (!js_int(task, "KillTimeout"))
        js_set_int(task, "KillTimeout", 5 * SECOND);
    block(task, "Resources", NULL, "{'CPU':100,'MemoryMB':300}");
    block(task, "RestartPolicy", js_member(part->group, "RestartPolicy"), "{}");

    /* Older clients say Enabled. */
    Json *logs = block(task, "LogConfig", NULL, "{'MaxFiles':10,'MaxFileSizeMB':10}");
    if (js_member(logs, "Enabled") && !js_member(logs, "Disabled"))
        js_set_bool(logs, "Disabled", !js_bool(logs, "Enabled"));
    js_remove(logs, "Enabled");

    if (js_member(task, "Lifecycle") && !*js_string(js_member(task, "Lifecycle"), "Hook"))
        js_remove(task, "Lifecycle");
    fill(js_member(task, "Vault"), "{'Cluster':'default','ChangeMode':'restart','Env':true}");
    default_identities(task);
}

static void default_group(const JobPart *part)
{
    Json *job = part->job, *group = part->group;
    fill(group, "{'Count':1}");
    block(group, "EphemeralDisk", NULL, "{'SizeMB':300}");
    block(group, "RestartPolicy", NULL, restart_defaults(job));
    if (!job_is(job, "system") || js_member(job, "Reschedule"))
        block(group, "ReschedulePolicy", js_member(job, "Reschedule"), reschedule_defaults(job));
    if (job_is(job, "service") || js_member(job, "Migrate"))
        block(group, "Migrate", js_member(job, "Migrate"),
              "{'MaxParallel':1,'HealthCheck':'checks','MinHealthyTime':" S(
                  10) ",'HealthyDeadline':" S(300) "}");
    if (!job_is(job, "batch"))
        block(group, "Update", js_member(job, "Update"), update_defaults);

    JS_EACH_ITEM (js_member(group, "Networks"), network) {
        JS_EACH_ITEM (js_member(network.value, "ReservedPorts"), port)
            fill_text(port.value, "HostNetwork", "default");
        JS_EACH_ITEM (js_member(network.value, "DynamicPorts"), port)
            fill_text(port.value, "HostNetwork", "default");
    }
}

/* A stored job's own Update has only these two, and zeros that its groups must not inherit. */
static void default_job_update(Json *job)
{
    Json *update = block(job, "Update", NULL, "{}");
    if (!*js_string(update, "HealthCheck") && js_member(update, "HealthyDeadline") &&
        !js_int(update, "HealthyDeadline")) {
        js_remove(update, "HealthyDeadline");
        js_remove(update, "MinHealthyTime");
        js_remove(update, "ProgressDeadline");
    }
    if (!job_is(job, "batch"))
        fill(update, update_defaults);
}

static void default_job(Json *job)
{
    /* Clients send back what they read, but these are the server's to set. */
    static const char *const owned[] = {"CreateIndex",
                                        "ModifyIndex",
                                        "JobModifyIndex",
                                        "Version",
                                        "VersionTag",
                                        "Stable",
                                        "Status",
                                        "SubmitTime",
                                        "StatusDescription",
                                        "NomadTokenID",
                                        "ParentID",
                                        "Payload",
                                        "DispatchIdempotencyToken"};
    for (size_t i = 0; i < G_N_ELEMENTS(owned); i++)
        js_remove(job, owned[i]);

    if (!js_int(job, "Priority"))
        js_remove(job, "Priority");
    if (!js_length(js_member(job, "Datacenters")))
        js_remove(job, "Datacenters");
    fill(job, "{'Type':'service','Priority':50,'Datacenters':['*'],'NodePool':'default'}");
    fill_text(job, "Name", js_string(job, "ID"));
    fill(js_member(job, "ParameterizedJob"), "{'Payload':'optional'}");
    default_job_update(job);
}

static void default_part(const JobPart *part)
{
    if (part->task)
        default_task(part);
    else if (part->group)
        default_group(part);
    else
        default_job(part->job);
    fill(js_member(part->self, "Consul"), "{'Cluster':'default'}");
    if (part->group)
        default_services(part);
}

void job_apply_defaults(Json *job)
{
    job_walk(job, NULL, default_part);

    const Json *given = js_member(job, "Update");
    Json *update = json_object_new_object();
    js_set_int(update, "MaxParallel", js_int(given, "MaxParallel"));
    js_set_int(update, "Stagger", js_int(given, "MaxParallel") ? js_int(given, "Stagger") : 0);
    js_set(job, "Update", update);
    js_remove(job, "Reschedule");
    js_remove(job, "Migrate");
}

static void require(Json *group, const char *left, const char *operand, const char *right)
{
    g_autoptr(Json) constraint = json_object_new_object();
    js_set_string(constraint, "LTarget", left);
    js_set_string(constraint, "Operand", operand);
    js_set_string(constraint, "RTarget", right);

    Json *list = js_member(group, "Constraints");
    JS_EACH_ITEM (list, item)
        if (json_object_equal(item.value, constraint))
            return;
    js_append(list ? list : js_set(group, "Constraints", json_object_new_array()),
              g_steal_pointer(&constraint));
}

static void imply_by_services(const JobPart *part)
{
    JS_EACH_ITEM (part->group ? js_member(part->self, "Services") : NULL, service) {
        require(part->group, "${attr.nomad.service_discovery}", "=", "true");
        if (js_member(service.value, "Checks"))
            require(part->group, "${attr.nomad.version}", "semver", ">= 1.4.0");
    }
}

static void imply_by_identities(const JobPart *part)
{
    if (js_member(part->task, "Identities"))
        require(part->group, "${attr.nomad.version}", "semver", ">= 1.7.0-a");
}

static void imply_by_secrets(const JobPart *part)
{
    const Json *vault = js_member(part->task, "Vault");
    g_autofree char *cluster =
        g_strconcat("${attr.vault.", js_string(vault, "Cluster"), ".address}", NULL);
    if (vault)
        require(part->group, cluster, "is_set", "");
    JS_EACH_ITEM (js_member(part->task, "Secrets"), secret) {
        g_autofree char *provider = g_strconcat(
            "${attr.plugins.secrets.", js_string(secret.value, "Provider"), ".version}", NULL);
        require(part->group, provider, "is_set", "");
    }
}

void job_add_implied_constraints(Json *job)
{
    job_walk(job, NULL, imply_by_secrets);
    job_walk(job, NULL, imply_by_services);
    job_walk(job, NULL, imply_by_identities);
}
