/* Deciding, once, whether a new allocation is healthy: what a rolling update waits for. */
#pragma once
#include "agent/alloc/allocation.h"

/* Sets the allocation's `health` when that is known. Gives the time to look again, or INT64_MAX. */
int64_t health_advance(Allocation *allocation, int64_t now);
