/* The steps of job_from_request, in their order. */
#pragma once
#include "model/job/walk.h"

bool has_control(const char *text);

/* False, with a fault, for a list that is too long to look into. */
bool job_check_size(Json *job, ValidationErrors *faults);

/* ERR_TOO_LARGE for a checked job that the next steps would make too large. */
G_GNUC_WARN_UNUSED_RESULT bool job_check_cost(const Json *job, GError **error);

/* Takes a checked job as it was sent, in which null means "not given". */
void job_apply_defaults(Json *job);

/* These take a complete job. */
void job_add_implied_constraints(Json *job);
void job_check_support(Json *job, ValidationErrors *faults, ValidationErrors *warnings);
void job_validate(Json *job, ValidationErrors *faults);
void job_validate_services(const JobPart *part);
void job_validate_identities(const JobPart *part);
