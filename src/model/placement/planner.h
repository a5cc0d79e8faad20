/* Adds stops, placements and follow-ups to a plan. placement.c decides which are due. */
#pragma once
#include "model/placement/input.h"
#include "model/placement/plan.h"
#include "model/placement/ranking.h"

/* What a group's slots that found no room have in common. */
typedef struct {
    int64_t failures, queued;
    int64_t shared_cpu, shared_memory_mb; /* the most that one could take over from its last */
    bool may_share;
    GPtrArray *hosts; /* of a system job: where they failed */
} Shortfall;

typedef struct {
    const PlacementInput *input;
    const Json *job;
    GRand *chance;
    Plan *plan;

    /* These have an item for each node of the fleet. */
    Host *hosts;
    PlanNode **plan_nodes;
    const char **unsuitable_for_job; /* see suitability.h. NULL until it is needed */

    /* For the current group. */
    int group_position;
    const Json *group;
    Needs needs;
    const char **unsuitable; /* NULL until it is needed, as is the ranking */
    Ranking *ranking;
    Shortfall shortfall;
} Planner;

/* A place for one allocation: a number below the group's count, or for a system job a node. */
typedef struct {
    int number;
    Host *host;              /* of a system job */
    const RosterAlloc *last; /* the allocation that holds it, or held it last; may be NULL */
} Slot;

Planner planner_new(const PlacementInput *input, GRand *chance);

/* Frees the planner, and gives its plan. */
Plan *planner_finish(Planner *planner);

/* Makes a group the current one, until planner_end_group. `allocs`, of RosterAlloc, are its own. */
void planner_begin_group(Planner *planner, int position, const GPtrArray *allocs);
void planner_end_group(Planner *planner);

/* Whether the node is ready, and may run the current group. */
bool planner_suits(Planner *planner, int node);

/* Whether the node runs more of the job's allocations than distinct_hosts allows. */
bool planner_is_crowded(const Planner *planner, int node);

/* `why` is a constant, or NULL. */
void planner_stop(Planner *planner, const RosterAlloc *alloc, const char *why);

/* Lets the allocation go on running, under the job's current version. */
void planner_refresh(Planner *planner, const RosterAlloc *alloc);

/* Sets ForceReschedule, so that a later plan knows that the allocation is to be replaced. */
void planner_owe_successor(Planner *planner, const RosterAlloc *alloc);

/* Has the job evaluated again at that time, for this allocation's sake. */
void planner_follow_up(Planner *planner, const RosterAlloc *alloc, int64_t time);

/* Fills the slot, as the successor of its last allocation if `linked`. It may use what that one
 * holds, since a node ends an allocation before it starts the successor. The result is borrowed; or
 * NULL, with the reason in the plan. */
Placement *planner_place(Planner *planner, const Slot *slot, bool linked);

/* Records why no node suits the group. */
void planner_fail(Planner *planner);
