/* A plan: what the scheduler has decided for one job. It does not point into its input, so it can
 * be applied while the fleet and the roster move on. step.h turns it into records, a step at a
 * time. */
#pragma once
#include "base/id.h"
#include "base/json/tree.h"

/* A node, as much as a new allocation tells of it. */
typedef struct {
    const char *id, *name, *address;
    int64_t index; /* of its record, when it was found to suit */
} PlanNode;

/* An evaluation to be made now and run later. */
typedef struct {
    Id id;
    int64_t time;
} Followup;

typedef struct {
    const PlanNode *node;
    int group, number;
    guint first_port;    /* in Plan.ports: the group's static ports, then its dynamic ones */
    bool is_successor;   /* of the action's allocation */
    const char *metrics; /* JSON */
    const char *tracker; /* its RescheduleTracker as JSON; may be NULL */

    /* What it takes over from the allocation that it succeeds on the same node. */
    int64_t shared_cpu, shared_memory_mb;
    guint first_shared_port, shared_port_count;
} Placement;

/* What is done about one slot, all at once or not at all. */
typedef struct {
    /* The allocation that it rests on, if any. */
    Id alloc;
    int64_t standing;

    bool stops;
    bool owes_successor; /* it gets ForceReschedule, so that a later plan replaces it */
    const char *why;     /* it stops; may be NULL */
    int64_t old_copy;    /* unless 0, it goes on running, under the job's current version */
    int64_t followup_at; /* unless 0, the job is to be evaluated again then, for its sake */
    guint followup;      /* in Plan.followups */

    int node_number;      /* what the actions are ordered by */
    Placement *placement; /* may be NULL */
} Action;

typedef struct {
    Json *job;
    GArray *actions;   /* of Action, grouped by node */
    GArray *followups; /* of Followup */

    Json *failed; /* FailedTGAllocs: by group, the metrics that say why no node was found */
    Json *queued; /* QueuedAllocations: by group, how many found none */
    Json *wants;  /* for each group that failed, a row of state.room_wanted */

    bool is_partial;       /* there is more to do than one plan may hold */
    bool is_rolling;       /* max_parallel holds some replacements back */
    bool awaits_heartbeat; /* a silent node might have served a group that failed */

    /* What the actions point to. */
    GStringChunk *texts;
    GPtrArray *nodes; /* of PlanNode */
    GArray *ports;    /* of int */
} Plan;

/* One that changes nothing. It shares the job, which may be NULL. */
Plan *plan_new(Json *job);

void plan_free(Plan *plan);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Plan, plan_free)

/* For when all actions are in: orders them by node, and makes the follow-ups. */
void plan_arrange(Plan *plan);
