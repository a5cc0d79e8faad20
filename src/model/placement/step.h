/* A plan as api.plan_apply takes it (sql/scheduler/plans.sql): a few actions at a time, and then
 * the outcome. */
#pragma once
#include "model/placement/plan.h"

typedef struct {
    const char *eval_id; /* the evaluation that new allocations name */
    int64_t job_copy;    /* the stored copy of the job; 0 if that is not known */
    guint most_rows;     /* of allocations, changed or placed */
    size_t most_bytes;   /* the step ends with the action that takes it past this */
} StepOptions;

/* The JSON of a step with the actions from `*next` on, at least one, and moves `*next` past them.
 * The caller frees it. */
char *step_encode(const Plan *plan, guint *next, const StepOptions *options);

/* What the evaluations and the queue are told once all steps are applied. The caller owns it. */
Json *step_outcome(const Plan *plan);
