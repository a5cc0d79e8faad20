/* Finding the jobs of the allocations in events, which have none. It blocks. */
#pragma once
#include "ingest/mirror/copy.h"

/* Sets the Job of each allocation in these events that a plan has given one, or that is stored
 * without. */
G_GNUC_WARN_UNUSED_RESULT bool plans_add_jobs(Copy *copy, const GPtrArray *events, GError **error);
