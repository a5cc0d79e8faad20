#include "model/placement/usage.h"

/* For a node that runs nothing, SQL's sums are null. */
const Member usage_members[] = {
    {"CPU", FIELD(Usage, cpu), MAY_BE_NULL},
    {"MemoryMB", FIELD(Usage, memory_mb), MAY_BE_NULL},
    {"Ports", LIST_FIELD(Usage, ports, int64_t), MAY_BE_NULL},
    {0},
};
