/* The placement input: all that the scheduler knows when it plans one job. It is all borrowed. */
#pragma once
#include "model/placement/fleet.h"
#include "model/placement/roster.h"

typedef struct {
    const Roster *roster;
    const Fleet *fleet;
    int64_t now;

    /* Sets of ids. Either may be NULL. */
    GHashTable *silent_nodes; /* ready, but their heartbeat has expired */
    GHashTable *later_evals;  /* the job's evaluations that are not yet due */

    /* What the evaluations tell: each gives a system job another try. */
    bool is_rerun;      /* the job was submitted again */
    int64_t node_index; /* the nodes written from this index on have come back; 0 for none */
} PlacementInput;
