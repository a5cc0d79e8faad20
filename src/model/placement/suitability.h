/* Which nodes may run a group, whatever room they have: datacenters, the pool and constraints. */
#pragma once
#include "model/placement/fleet.h"

/* The functions below fill an array with an item for each node of the fleet. The item is NULL if
 * the node suits, "" if it is not ready or is in another datacenter or pool, and otherwise the
 * constraint that it fails, which is kept in `texts`. */

void suitability_for_job(const Fleet *fleet, const Json *job, const char **unsuitable,
                         GStringChunk *texts);

/* Narrows what suitability_for_job gave. */
void suitability_for_group(const Fleet *fleet, const Json *group, const char **unsuitable,
                           GStringChunk *texts);

/* `pool` is a job's NodePool. */
bool node_is_in_pool(const FleetNode *node, const char *pool);

/* Of a job or a group. */
bool wants_distinct_hosts(const Json *owner);
