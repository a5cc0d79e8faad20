/* A roster: one version of a job, and as much of each of its allocations as a plan rests on. A
 * worker keeps the roster of a large job between plans, and puts in only what has changed. */
#pragma once
#include "base/id.h"
#include "base/json/tree.h"

/* What a plan reads only of the allocations that it acts on. */
typedef struct {
    Id id;
    int64_t create_index;
    int64_t job_copy;
    int64_t standing;    /* a step checks that this is still so: see state.standing */
    int64_t finished_at; /* 0 until it has finished */
    int64_t cpu, memory_mb;
    int *ports;
    int port_count;
    char *followup_id; /* its FollowupEvalID; may be NULL */
    char *tracker;     /* its RescheduleTracker as JSON, if it has failed; may be NULL */
} AllocDetails;

typedef enum { ALLOC_UNFINISHED, ALLOC_COMPLETE, ALLOC_FAILED, ALLOC_LOST } AllocEnd;

/* Every plan goes through all of these, so they are small and lie side by side. */
typedef struct {
    AllocDetails *details;
    int node;   /* its number in the fleet */
    int number; /* at the end of its name */
    int group;  /* the position of its group in the job; -1 if the job has no such group */
    AllocEnd end : 2;
    bool is_wanted : 1;   /* its desired status is `run` */
    bool is_replaced : 1; /* it has a NextAllocation */
    bool is_healthy : 1;
    bool is_current : 1;    /* it has the job's version */
    bool predates_job : 1;  /* it was placed before that version */
    bool is_to_migrate : 1; /* this and the next two are its DesiredTransition */
    bool is_to_reschedule : 1;
    bool is_forced : 1;
} RosterAlloc;

typedef struct Roster Roster;

/* Takes the job. NULL stands for one that is gone. */
Roster *roster_new(Json *job);
void roster_free(Roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Roster, roster_free)

Json *roster_job(const Roster *roster);

/* The position of a group in the job, or -1. */
int roster_group(const Roster *roster, const char *name);

/* Of RosterAlloc, in no order. */
const GArray *roster_allocs(const Roster *roster);

/* Adds an allocation, or replaces the one with its id. It copies `details`, but takes what those
 * point to. */
void roster_put(Roster *roster, RosterAlloc alloc);

void roster_remove(Roster *roster, const char *id);

/* A copy of an older version that some allocation runs, and that roster_compare has not had yet.
 * 0 if there is none. */
int64_t roster_copy_to_compare(const Roster *roster);

/* Notes which groups of that copy run just what the current version would. `job` may be NULL. */
void roster_compare(Roster *roster, int64_t copy, const Json *job);

/* For a live allocation of an older version. */
bool roster_runs_the_same(const Roster *roster, const RosterAlloc *alloc);

/* About how many bytes it takes. */
size_t roster_cost(const Roster *roster);

/* Whether it is meant to run, and has not finished. */
static inline bool roster_alloc_is_live(const RosterAlloc *alloc)
{
    return alloc->is_wanted && alloc->end == ALLOC_UNFINISHED;
}

/* Whether it is live, and not asked to move. */
static inline bool roster_alloc_is_staying(const RosterAlloc *alloc)
{
    return roster_alloc_is_live(alloc) && !alloc->is_to_migrate;
}
