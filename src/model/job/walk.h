/* Visiting the parts of a job, for the steps that check each part and name it in their errors. */
#pragma once
#include "base/json/tree.h"
#include "model/schema/validation_errors.h"

/* Calls `visit` for the job, each group and each task. `place` is `group "web", task "app"`. */
typedef struct {
    Json *job, *group, *task; /* the last two may be NULL */
    Json *self;               /* the innermost of them */
    const char *place;
    ValidationErrors *faults;
} JobPart;
void job_walk(Json *job, ValidationErrors *faults, void (*visit)(const JobPart *part));

/* Adds a fault, after the part's place. */
void part_fault(const JobPart *part, const char *format, ...) G_GNUC_PRINTF(2, 3);

bool job_is(const Json *job, const char *type);
