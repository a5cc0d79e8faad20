/* What a job asks of a node: resources, networks and placement rules. */
#include "model/schema/shape_table.h"

const Shape constraint_shape =
    RECORD({"LTarget", STRING}, {"Operand", STRING}, {"RTarget", STRING});

const Shape affinity_shape =
    RECORD({"LTarget", STRING}, {"Operand", STRING}, {"RTarget", STRING}, {"Weight", INT_OF(8)});

const Shape dns_shape =
    RECORD({"Options", LIST(STRING)}, {"Searches", LIST(STRING)}, {"Servers", LIST(STRING)});

static const Shape cni = RECORD({"Args", MAP(STRING)});

static const Shape port = SPARSE_RECORD({"HostNetwork", STRING}, {"IgnoreCollision", BOOL},
                                        {"Label", STRING}, {"To", INT}, {"Value", INT});

const Shape network_shape =
    SPARSE_RECORD({"CIDR", STRING}, {"CNI", &cni, OPTIONAL}, {"DNS", &dns_shape, OPTIONAL},
                  {"Device", STRING}, {"DynamicPorts", LIST(&port)}, {"Hostname", STRING},
                  {"IP", STRING}, {"MBits", INT}, {"Mode", STRING}, {"ReservedPorts", LIST(&port)});

static const Shape device =
    RECORD({"Affinities", LIST(&affinity_shape)}, {"Constraints", LIST(&constraint_shape)},
           {"Count", UNSIGNED}, {"Name", STRING});

static const Shape numa = RECORD({"Affinity", STRING}, {"Devices", LIST(STRING)});

const Shape resources_shape =
    RECORD({"CPU", INT}, {"Cores", INT}, {"Devices", LIST(&device)}, {"DiskMB", INT}, {"IOPS", INT},
           {"MemoryMB", INT}, {"MemoryMaxMB", INT}, {"NUMA", &numa, OPTIONAL},
           {"Networks", LIST(&network_shape)}, {"SecretsMB", INT});
