/* A plan: what the scheduler has decided for one job. api.eval_apply stores it. */
#pragma once
#include "model/placement/usage.h"

typedef struct {
    Json *document; /* Nomad's record of the allocation */
    Usage usage;
} NewAlloc;

/* An evaluation to be made now and run later. */
typedef struct {
    const char *id, *wait_until;
} Followup;

/* It owns its fields. The JSON ones hold parts of Nomad's records. */
typedef struct {
    Json *changes;      /* by allocation id, the members to set in its record */
    GArray *refreshed;  /* of ids: allocations that go on running, under the current version */
    GArray *placed;     /* of NewAlloc */
    GArray *followups;  /* of Followup */
    Json *failed;       /* FailedTGAllocs: by group, the metrics that say why no node was found */
    Json *queued;       /* QueuedAllocations: by group, how many found none */
    bool is_unfinished; /* there is more to place than one plan may hold */
} Plan;

/* One that changes nothing. */
Plan plan_empty(void);

void plan_clear(Plan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

Json *plan_encode(const Plan *plan);
