/* A job, its task groups and their tasks. */
#include "model/schema/shape_table.h"

static const Shape action = RECORD({"Args", LIST(STRING)}, {"Command", STRING}, {"Name", STRING});

static const Shape artifact =
    RECORD({"Chown", BOOL}, {"GetterHeaders", MAP(STRING)}, {"GetterInsecure", BOOL},
           {"GetterMode", STRING}, {"GetterOptions", MAP(STRING)}, {"GetterSource", STRING},
           {"RelativeDest", STRING});

static const Shape csi_plugin =
    RECORD({"HealthTimeout", DURATION}, {"ID", STRING}, {"MountDir", STRING},
           {"StagePublishBaseDir", STRING}, {"Type", STRING});

static const Shape consul =
    RECORD({"Cluster", STRING}, {"Namespace", STRING}, {"Partition", STRING});

static const Shape dispatch_payload = RECORD({"File", STRING});

const Shape identity_shape =
    RECORD({"Audience", LIST(STRING)}, {"ChangeMode", STRING}, {"ChangeSignal", STRING},
           {"Env", BOOL}, {"File", BOOL}, {"Filepath", STRING}, {"Name", STRING},
           {"ServiceName", STRING}, {"TTL", DURATION});

static const Shape lifecycle = RECORD({"Hook", STRING}, {"Sidecar", BOOL});

const Shape log_config_shape =
    RECORD({"Disabled", BOOL}, {"MaxFileSizeMB", INT}, {"MaxFiles", INT});

static const Shape restart_policy =
    RECORD({"Attempts", INT}, {"Delay", DURATION}, {"Interval", DURATION}, {"Mode", STRING},
           {"RenderTemplates", BOOL});

static const Shape scaling = RECORD(
    {"CreateIndex", UNSIGNED}, {"Enabled", BOOL}, {"ID", STRING}, {"Max", INT}, {"Min", INT},
    {"ModifyIndex", UNSIGNED}, {"Policy", MAP(ANY)}, {"Target", MAP(STRING)}, {"Type", STRING});

static const Shape cron = RECORD({"End", STRING}, {"Start", STRING}, {"Timezone", STRING});

static const Shape schedule = RECORD({"Cron", &cron, OPTIONAL});

static const Shape secret = RECORD({"Config", MAP(ANY)}, {"Env", MAP(STRING)}, {"Name", STRING},
                                   {"Path", STRING}, {"Provider", STRING});

static const Shape change_script = RECORD({"Args", LIST(STRING)}, {"Command", STRING},
                                          {"FailOnError", BOOL}, {"Timeout", DURATION});

static const Shape template_wait = RECORD({"Max", DURATION, OPTIONAL}, {"Min", DURATION, OPTIONAL});

static const Shape task_template = RECORD(
    {"ChangeMode", STRING}, {"ChangeScript", &change_script, OPTIONAL}, {"ChangeSignal", STRING},
    {"DestPath", STRING}, {"EmbeddedTmpl", STRING}, {"Envvars", BOOL}, {"ErrMissingKey", BOOL},
    {"Gid", INT, OPTIONAL}, {"LeftDelim", STRING}, {"Once", BOOL}, {"Perms", STRING},
    {"RightDelim", STRING}, {"SourcePath", STRING}, {"Splay", DURATION}, {"Uid", INT, OPTIONAL},
    {"VaultGrace", DURATION}, {"Wait", &template_wait, OPTIONAL});

static const Shape vault =
    RECORD({"AllowTokenExpiration", BOOL}, {"ChangeMode", STRING}, {"ChangeSignal", STRING},
           {"Cluster", STRING}, {"DisableFile", BOOL}, {"Env", BOOL}, {"Namespace", STRING},
           {"Policies", LIST(STRING)}, {"Role", STRING});

const Shape volume_mount_shape =
    RECORD({"Destination", STRING}, {"PropagationMode", STRING}, {"ReadOnly", BOOL},
           {"SELinuxLabel", STRING}, {"Volume", STRING});

static const Shape task = RECORD(
    {"Actions", LIST(&action)}, {"Affinities", LIST(&affinity_shape)},
    {"Artifacts", LIST(&artifact)}, {"CSIPluginConfig", &csi_plugin, OPTIONAL},
    {"Config", MAP(ANY)}, {"Constraints", LIST(&constraint_shape)}, {"Consul", &consul, OPTIONAL},
    {"DispatchPayload", &dispatch_payload, OPTIONAL}, {"Driver", STRING}, {"Env", MAP(STRING)},
    {"Identities", LIST(&identity_shape)}, {"Identity", &identity_shape, OPTIONAL},
    {"KillSignal", STRING}, {"KillTimeout", DURATION}, {"Kind", STRING}, {"Leader", BOOL},
    {"Lifecycle", &lifecycle, OPTIONAL}, {"LogConfig", &log_config_shape, OPTIONAL},
    {"Meta", MAP(STRING)}, {"Name", STRING}, {"Resources", &resources_shape, OPTIONAL},
    {"RestartPolicy", &restart_policy, OPTIONAL}, {"ScalingPolicies", LIST(&scaling)},
    {"Schedule", &schedule, OPTIONAL}, {"Secrets", LIST(&secret)},
    {"Services", LIST(&job_service_shape)}, {"ShutdownDelay", DURATION},
    {"Templates", LIST(&task_template)}, {"User", STRING}, {"Vault", &vault, OPTIONAL},
    {"VolumeMounts", LIST(&volume_mount_shape)});

static const Shape disconnect =
    RECORD({"LostAfter", DURATION}, {"Reconcile", STRING}, {"Replace", BOOL, OPTIONAL},
           {"StopOnClientAfter", DURATION, OPTIONAL});

static const Shape ephemeral_disk = RECORD({"Migrate", BOOL}, {"SizeMB", INT}, {"Sticky", BOOL});

static const Shape migrate = RECORD({"HealthCheck", STRING}, {"HealthyDeadline", DURATION},
                                    {"MaxParallel", INT}, {"MinHealthyTime", DURATION});

static const Shape reschedule_policy =
    RECORD({"Attempts", INT}, {"Delay", DURATION}, {"DelayFunction", STRING},
           {"Interval", DURATION}, {"MaxDelay", DURATION}, {"Unlimited", BOOL});

static const Shape spread_target = RECORD({"Percent", UNSIGNED_OF(8)}, {"Value", STRING});

static const Shape spread =
    RECORD({"Attribute", STRING}, {"SpreadTarget", LIST(&spread_target)}, {"Weight", INT_OF(8)});

static const Shape update =
    RECORD({"AutoPromote", BOOL}, {"AutoRevert", BOOL}, {"Canary", INT}, {"HealthCheck", STRING},
           {"HealthyDeadline", DURATION}, {"MaxParallel", INT}, {"MinHealthyTime", DURATION},
           {"ProgressDeadline", DURATION}, {"Stagger", DURATION});

static const Shape mount_options = RECORD({"FSType", STRING}, {"MountFlags", LIST(STRING)});

static const Shape volume =
    RECORD({"AccessMode", STRING}, {"AttachmentMode", STRING},
           {"MountOptions", &mount_options, OPTIONAL}, {"Name", STRING}, {"PerAlloc", BOOL},
           {"ReadOnly", BOOL}, {"Source", STRING}, {"Sticky", BOOL}, {"Type", STRING});

static const Shape task_group =
    RECORD({"Affinities", LIST(&affinity_shape)}, {"Constraints", LIST(&constraint_shape)},
           {"Consul", &consul, OPTIONAL}, {"Count", INT}, {"Disconnect", &disconnect, OPTIONAL},
           {"EphemeralDisk", &ephemeral_disk, OPTIONAL},
           {"MaxClientDisconnect", DURATION, OPTIONAL}, {"Meta", MAP(STRING)},
           {"Migrate", &migrate, OPTIONAL}, {"Name", STRING}, {"Networks", LIST(&network_shape)},
           {"PreventRescheduleOnLost", BOOL}, {"ReschedulePolicy", &reschedule_policy, OPTIONAL},
           {"RestartPolicy", &restart_policy, OPTIONAL}, {"Scaling", &scaling, OPTIONAL},
           {"Services", LIST(&job_service_shape)}, {"ShutdownDelay", DURATION, OPTIONAL},
           {"Spreads", LIST(&spread)}, {"StopAfterClientDisconnect", DURATION, OPTIONAL},
           {"Tasks", LIST(&task)}, {"Update", &update, OPTIONAL}, {"Volumes", MAP(&volume)});

static const Shape region = RECORD({"Count", INT}, {"Datacenters", LIST(STRING)},
                                   {"Meta", MAP(STRING)}, {"Name", STRING}, {"NodePool", STRING});

static const Shape region_strategy = RECORD({"MaxParallel", INT}, {"OnFailure", STRING});

static const Shape multiregion =
    RECORD({"Regions", LIST(&region)}, {"Strategy", &region_strategy, OPTIONAL});

static const Shape parameterized =
    RECORD({"MetaOptional", LIST(STRING)}, {"MetaRequired", LIST(STRING)}, {"Payload", STRING});

static const Shape periodic =
    RECORD({"Enabled", BOOL}, {"ProhibitOverlap", BOOL}, {"Spec", STRING}, {"SpecType", STRING},
           {"Specs", LIST(STRING)}, {"TimeZone", STRING});

static const Shape ui_link = RECORD({"Label", STRING}, {"Url", STRING});

static const Shape ui = RECORD({"Description", STRING}, {"Links", LIST(&ui_link)});

static const Shape version_tag =
    RECORD({"Description", STRING}, {"Name", STRING}, {"TaggedTime", INT});

const Shape job_shape = RECORD(
    {"Affinities", LIST(&affinity_shape)}, {"AllAtOnce", BOOL},
    {"Constraints", LIST(&constraint_shape)}, {"ConsulNamespace", STRING},
    {"CreateIndex", UNSIGNED}, {"Datacenters", LIST(STRING)}, {"DispatchIdempotencyToken", STRING},
    {"Dispatched", BOOL}, {"ID", STRING}, {"JobModifyIndex", UNSIGNED}, {"Meta", MAP(STRING)},
    {"ModifyIndex", UNSIGNED}, {"Multiregion", &multiregion, OPTIONAL}, {"Name", STRING},
    {"Namespace", STRING}, {"NodePool", STRING}, {"NomadTokenID", STRING},
    {"ParameterizedJob", &parameterized, OPTIONAL}, {"ParentID", STRING}, {"Payload", BYTES},
    {"Periodic", &periodic, OPTIONAL}, {"Priority", INT}, {"Region", STRING},
    {"Spreads", LIST(&spread)}, {"Stable", BOOL}, {"Status", STRING}, {"StatusDescription", STRING},
    {"Stop", BOOL}, {"SubmitTime", INT}, {"TaskGroups", LIST(&task_group)}, {"Type", STRING},
    {"UI", &ui, OPTIONAL}, {"Update", &update}, {"VaultNamespace", STRING}, {"Version", UNSIGNED},
    {"VersionTag", &version_tag, OPTIONAL});

const Shape job_request_shape =
    RECORD({"Migrate", &migrate, OPTIONAL}, {"Reschedule", &reschedule_policy, OPTIONAL});

const Shape job_source_shape = RECORD({"Format", STRING}, {"Source", STRING},
                                      {"VariableFlags", MAP(STRING)}, {"Variables", STRING});

const Shape register_request_shape =
    RECORD({"EnforceIndex", BOOL}, {"EvalPriority", INT}, {"Job", MAP(ANY)},
           {"JobModifyIndex", UNSIGNED}, {"Namespace", STRING}, {"PreserveCounts", BOOL},
           {"PreserveResources", BOOL}, {"Submission", &job_source_shape, OPTIONAL});

const Shape dispatch_request_shape =
    RECORD({"IdPrefixTemplate", STRING}, {"JobID", STRING}, {"Meta", MAP(STRING)},
           {"Payload", BYTES}, {"Priority", INT});
