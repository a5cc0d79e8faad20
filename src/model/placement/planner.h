/* The moves that a plan is made of. reconcile.c decides which to make. */
#pragma once
#include "model/placement/fleet.h"

typedef struct {
    const Json *situation, *job;
    const Json *group;    /* the current one */
    const Json *full_for; /* a group that no node had room for, so none is asked again */
    int64_t now;
    Fleet *fleet;
    GRand *chance;
    Json *plan;
} Planner;

/* A place for one allocation: a number below the group's count, or for a system job a node. */
typedef struct {
    int64_t number;
    Host *host;       /* of a system job */
    const Json *last; /* the allocation that holds it, or held it last; may be NULL */
} Slot;

Json *plan_new(void);

void plan_stop(Planner *planner, const Json *alloc, const char *why);

/* It goes on running, under the job's current version. */
void plan_refresh(Planner *planner, const Json *alloc);

/* Sets ForceReschedule, so that a later plan knows that it is to be replaced. */
void plan_owe_successor(Planner *planner, const Json *alloc);

/* Has the job evaluated again at that time, for this allocation's sake. */
void plan_follow_up(Planner *planner, const Json *alloc, int64_t time);

/* Fills the slot, as the successor of its last allocation if `linked`. It may use what that one
 * holds, since a node ends an allocation before it starts the successor. Returns the new document,
 * borrowed; or NULL, with the reason in the plan. */
Json *plan_place(Planner *planner, const Slot *slot, bool linked);

/* Records why no node suits the group. */
void plan_fail(Planner *planner);
