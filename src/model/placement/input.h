/* The placement input: all that the scheduler knows when it plans one job. api.eval_claim writes
 * it. The job and each `document` are Nomad's records. */
#pragma once
#include "model/placement/usage.h"

/* Why an evaluation was made. Either may be NULL. */
typedef struct {
    const char *triggered_by, *node_id;
} EvalTrigger;

typedef struct {
    Json *document;
    const char *job_copy; /* its job's key in `old_jobs`; may be NULL */
    int64_t job_version;
    int64_t finished_at;  /* 0 until it has finished */
    bool awaits_followup; /* its follow-up evaluation is not yet due */
    Usage usage;
} InputAlloc;

typedef struct {
    Json *document;
    Usage used; /* by the unfinished allocations of every job */
} InputNode;

typedef struct {
    const char *eval_id; /* the evaluation that new allocations will name */
    int64_t now;
    GArray *triggers; /* of EvalTrigger, one for each evaluation that the plan answers */
    Json *job;        /* the current version */
    GArray *allocs; /* of InputAlloc: the job's that are unfinished or not replaced, oldest first */
    Json *old_jobs; /* the older versions that some of those run; may be NULL */
    GArray *nodes;  /* of InputNode: those that are ready */
} PlacementInput;

/* `input` starts zeroed. */
G_GNUC_WARN_UNUSED_RESULT
bool placement_input_decode(Json *json, PlacementInput *input, GError **error);

void placement_input_clear(PlacementInput *input);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(PlacementInput, placement_input_clear)
