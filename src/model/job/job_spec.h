/* From a job as a client submits it to the job that is stored. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"
#include "model/schema/validation_errors.h"

/* The job with Nomad's defaults and all of its members, in that namespace and region. What allocd
 * would ignore goes to `warnings`. ERR_INVALID lists what is wrong with it, or what allocd lacks.
 */
G_GNUC_WARN_UNUSED_RESULT
Json *job_from_request(Json *given, const char *namespace, const char *region,
                       ValidationErrors *warnings, GError **error);

/* ERR_INVALID if it uses what the namespace's Capabilities do not allow. */
G_GNUC_WARN_UNUSED_RESULT
bool job_suits_namespace(const Json *job, const Json *namespace, GError **error);

/* The child that a dispatch request makes of a parameterized job. */
G_GNUC_WARN_UNUSED_RESULT
Json *job_dispatch(Json *parent, const Json *request, int64_t now, GError **error);
