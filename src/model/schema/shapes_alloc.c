/* An allocation. */
#include "model/schema/shape_table.h"

static const Shape cpu = RECORD({"CpuShares", INT}, {"ReservedCores", LIST(UNSIGNED_OF(16))});

static const Shape memory = RECORD({"MemoryMB", INT}, {"MemoryMaxMB", INT});

static const Shape device =
    RECORD({"DeviceIDs", LIST(STRING)}, {"Name", STRING}, {"Type", STRING}, {"Vendor", STRING});

static const Shape task_resources = RECORD({"Cpu", &cpu}, {"Devices", LIST(&device)},
                                           {"Memory", &memory}, {"Networks", LIST(&network_shape)});

static const Shape port_mapping = SPARSE_RECORD({"HostIP", STRING}, {"IgnoreCollision", BOOL},
                                                {"Label", STRING}, {"To", INT}, {"Value", INT});

static const Shape shared_resources =
    RECORD({"DiskMB", INT}, {"Networks", LIST(&network_shape)}, {"Ports", LIST(&port_mapping)});

static const Shape lifecycle = RECORD({"Hook", STRING}, {"Sidecar", BOOL});

static const Shape allocated_resources =
    RECORD({"Shared", &shared_resources}, {"TaskLifecycles", MAP(&lifecycle)},
           {"Tasks", MAP(&task_resources)});

static const Shape node_score =
    RECORD({"NodeID", STRING}, {"NormScore", FLOAT}, {"Scores", MAP(FLOAT)});

const Shape metrics_shape = RECORD(
    {"AllocationTime", DURATION}, {"ClassExhausted", MAP(INT)}, {"ClassFiltered", MAP(INT)},
    {"CoalescedFailures", INT}, {"ConstraintFiltered", MAP(INT)}, {"DimensionExhausted", MAP(INT)},
    {"NodePool", STRING}, {"NodesAvailable", MAP(INT)}, {"NodesEvaluated", INT},
    {"NodesExhausted", INT}, {"NodesFiltered", INT}, {"NodesInPool", INT},
    {"QuotaExhausted", LIST(STRING)}, {"ResourcesExhausted", MAP(&resources_shape)},
    {"ScoreMetaData", LIST(&node_score)}, {"Scores", MAP(FLOAT)});

const Shape task_event_shape = RECORD(
    {"Details", MAP(STRING)}, {"DiskLimit", INT}, {"DiskSize", INT}, {"DisplayMessage", STRING},
    {"DownloadError", STRING}, {"DriverError", STRING}, {"DriverMessage", STRING},
    {"ExitCode", INT}, {"FailedSibling", STRING}, {"FailsTask", BOOL}, {"GenericSource", STRING},
    {"KillError", STRING}, {"KillReason", STRING}, {"KillTimeout", DURATION}, {"Message", STRING},
    {"RestartReason", STRING}, {"SetupError", STRING}, {"Signal", INT}, {"StartDelay", DURATION},
    {"TaskSignal", STRING}, {"TaskSignalReason", STRING}, {"Time", INT}, {"Type", STRING},
    {"ValidationError", STRING}, {"VaultError", STRING});

const Shape task_state_shape =
    RECORD({"Events", LIST(&task_event_shape)}, {"Failed", BOOL}, {"FinishedAt", TIME},
           {"LastRestart", TIME}, {"Paused", STRING}, {"Restarts", UNSIGNED}, {"StartedAt", TIME},
           {"State", STRING});

static const Shape state_change =
    RECORD({"Field", UNSIGNED_OF(8)}, {"Time", TIME}, {"Value", STRING});

static const Shape deployment_status = RECORD({"Canary", BOOL}, {"Healthy", BOOL, OPTIONAL},
                                              {"ModifyIndex", UNSIGNED}, {"Timestamp", TIME});

static const Shape network_status =
    RECORD({"Address", STRING}, {"AddressIPv6", STRING}, {"DNS", &dns_shape, OPTIONAL},
           {"InterfaceName", STRING});

static const Shape reschedule_event = RECORD({"Delay", DURATION}, {"PrevAllocID", STRING},
                                             {"PrevNodeID", STRING}, {"RescheduleTime", INT});

static const Shape reschedule_tracker =
    RECORD({"Events", LIST(&reschedule_event)}, {"LastReschedule", STRING});

const Shape transition_shape =
    RECORD({"ForceReschedule", BOOL, OPTIONAL}, {"Migrate", BOOL, OPTIONAL},
           {"MigrateDisablePlacement", BOOL, OPTIONAL}, {"NoShutdownDelay", BOOL, OPTIONAL},
           {"Reschedule", BOOL, OPTIONAL});

#define ALLOC_MEMBERS                                                                              \
    {"AllocModifyIndex", UNSIGNED}, {"AllocStates", LIST(&state_change)},                          \
        {"AllocatedResources", &allocated_resources, OPTIONAL}, {"ClientDescription", STRING},     \
        {"ClientStatus", STRING}, {"CreateIndex", UNSIGNED}, {"CreateTime", INT},                  \
        {"DeploymentID", STRING}, {"DeploymentStatus", &deployment_status, OPTIONAL},              \
        {"DesiredDescription", STRING}, {"DesiredStatus", STRING},                                 \
        {"DesiredTransition", &transition_shape}, {"EvalID", STRING}, {"FollowupEvalID", STRING},  \
        {"ID", STRING}, {"Job", &job_shape, OPTIONAL}, {"JobID", STRING},                          \
        {"Metrics", &metrics_shape, OPTIONAL}, {"ModifyIndex", UNSIGNED}, {"ModifyTime", INT},     \
        {"Name", STRING}, {"Namespace", STRING}, {"NetworkStatus", &network_status, OPTIONAL},     \
        {"NextAllocation", STRING}, {"NodeID", STRING}, {"NodeName", STRING},                      \
        {"PreemptedAllocations", LIST(STRING)}, {"PreemptedByAllocation", STRING},                 \
        {"PreviousAllocation", STRING}, {"RescheduleTracker", &reschedule_tracker, OPTIONAL},      \
        {"Resources", &resources_shape, OPTIONAL},                                                 \
        {"SharedResources", &resources_shape, OPTIONAL}, {"SigningKeyID", STRING},                 \
        {"TaskGroup", STRING}, {"TaskResources", MAP(&resources_shape)},                           \
    {                                                                                              \
        "TaskStates", MAP(&task_state_shape)                                                       \
    }

const Shape alloc_shape = SPARSE_RECORD(ALLOC_MEMBERS);

const Shape alloc_filter_shape =
    SPARSE_RECORD(ALLOC_MEMBERS, {"JobType", STRING}, {"JobVersion", UNSIGNED});
