/* The steps of an allocation, from its arrival to the removal of its files. On the loop. */
#pragma once
#include "agent/alloc/allocation.h"
#include "agent/uplink/reporter.h"

/* What the steps depend on outside the allocation. */
typedef struct {
    const Allocation *predecessor; /* the one that it replaces, if that is on this node */
    int64_t no_launch_before;
    Reporter *reporter;
} AllocSurroundings;

/* Takes the steps that are due. Gives the time of the next, or INT64_MAX. */
int64_t state_machine_advance(Allocation *allocation, const AllocSurroundings *surroundings);
