/* A new allocation, as Nomad would write it. Its resources go apart from its document, since they
 * are stored apart (sql/allocs/row.sql). */
#pragma once
#include "model/placement/plan.h"

/* Its small members, with a new id. */
Json *draft_document(const Json *job, const Json *group, const Placement *placement);

/* The members that tell its resources, as far as all of the group's allocations agree in them. */
Json *draft_common(const Json *group);

/* Completes those for one allocation, in place of the last. `ports` are in the order of
 * Placement.first_port. */
void draft_set_network(Json *details, const Json *group, const char *address, const int *ports);
