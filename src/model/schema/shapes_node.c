/* A node, and what its agent reports. */
#include "model/schema/shape_table.h"

static const Shape driver =
    RECORD({"Attributes", MAP(STRING)}, {"Detected", BOOL}, {"HealthDescription", STRING},
           {"Healthy", BOOL}, {"UpdateTime", TIME, OPTIONAL});

static const Shape event = RECORD({"CreateIndex", UNSIGNED}, {"Details", MAP(STRING)},
                                  {"Message", STRING}, {"Subsystem", STRING}, {"Timestamp", TIME});

static const Shape cpu = RECORD({"CpuShares", INT}, {"TotalCpuCores", UNSIGNED_OF(16)});
static const Shape disk = RECORD({"DiskMB", INT});
static const Shape memory = RECORD({"MemoryMB", INT});

static const Shape node_resources =
    RECORD({"Cpu", &cpu}, {"Disk", &disk}, {"MaxDynamicPort", INT}, {"Memory", &memory},
           {"MinDynamicPort", INT}, {"Networks", LIST(&network_shape)});

static const Shape reserved = RECORD({"Cpu", &cpu}, {"Disk", &disk}, {"Memory", &memory});

const Shape node_shape =
    RECORD({"Attributes", MAP(STRING)}, {"CreateIndex", UNSIGNED}, {"Datacenter", STRING},
           {"Drain", BOOL}, {"DrainStrategy", ANY}, {"Drivers", MAP(&driver)},
           {"Events", LIST(&event)}, {"HTTPAddr", STRING}, {"HostVolumes", MAP(ANY)},
           {"ID", STRING}, {"LastDrain", ANY}, {"Links", MAP(STRING)}, {"Meta", MAP(STRING)},
           {"ModifyIndex", UNSIGNED}, {"Name", STRING}, {"NodeClass", STRING}, {"NodePool", STRING},
           {"NodeResources", &node_resources}, {"Reserved", &resources_shape},
           {"ReservedResources", &reserved}, {"Resources", &resources_shape},
           {"SchedulingEligibility", STRING}, {"SecretID", STRING}, {"Status", STRING},
           {"StatusDescription", STRING}, {"StatusUpdatedAt", INT}, {"TLSEnabled", BOOL});

const Shape node_request_shape = RECORD({"Address", STRING}, {"Node", &node_shape});

static const Shape health = RECORD({"Healthy", BOOL, OPTIONAL}, {"Timestamp", TIME, OPTIONAL});

static const Shape registration = RECORD({"Address", STRING}, {"ID", STRING}, {"Port", INT},
                                         {"ServiceName", STRING}, {"Tags", LIST(STRING)});

static const Shape network_status =
    RECORD({"Address", STRING}, {"AddressIPv6", STRING}, {"DNS", &dns_shape, OPTIONAL},
           {"InterfaceName", STRING});

static const Shape update =
    RECORD({"ClientDescription", STRING}, {"ClientStatus", STRING},
           {"DeploymentStatus", &health, OPTIONAL}, {"ID", STRING},
           {"NetworkStatus", &network_status, OPTIONAL}, {"Prepared", BOOL},
           {"Services", LIST(&registration)}, {"TaskStates", MAP(&task_state_shape)});

const Shape updates_request_shape = RECORD({"Allocs", LIST(&update)});
