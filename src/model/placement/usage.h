/* The CPU, memory and ports that allocations take on a node. */
#pragma once
#include "model/schema/contract.h"

typedef struct {
    int64_t cpu, memory_mb;
    GArray *ports; /* of int64_t */
} Usage;

extern const Member usage_members[];
