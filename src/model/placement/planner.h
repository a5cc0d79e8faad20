/* Adds stops, placements and follow-ups to a plan. placement.c decides which are due. */
#pragma once
#include "model/placement/fleet.h"
#include "model/placement/plan.h"

typedef struct {
    const PlacementInput *input;
    const Json *group;    /* the current one */
    const Json *full_for; /* a group that no node had room for, so none is asked again */
    Fleet *fleet;
    GRand *chance;
    Plan plan;
} Planner;

/* A place for one allocation: a number below the group's count, or for a system job a node. */
typedef struct {
    int64_t number;
    Host *host;             /* of a system job */
    const InputAlloc *last; /* the allocation that holds it, or held it last; may be NULL */
} Slot;

void planner_stop(Planner *planner, const Json *alloc, const char *why);

/* Lets the allocation go on running, under the job's current version. */
void planner_refresh(Planner *planner, const Json *alloc);

/* Sets ForceReschedule, so that a later plan knows that the allocation is to be replaced. */
void planner_owe_successor(Planner *planner, const Json *alloc);

/* Has the job evaluated again at that time, for this allocation's sake. */
void planner_follow_up(Planner *planner, const Json *alloc, int64_t time);

/* Fills the slot, as the successor of its last allocation if `linked`. It may use what that one
 * holds, since a node ends an allocation before it starts the successor. Returns the new document,
 * borrowed; or NULL, with the reason in the plan. */
Json *planner_place(Planner *planner, const Slot *slot, bool linked);

/* Records why no node suits the group. */
void planner_fail(Planner *planner);
