/* A new allocation, as Nomad would write it. */
#pragma once
#include "model/placement/fleet.h"

/* An item of a plan's Placed, for one of the fleet's current group on this host. Takes `metrics`.
 */
Json *draft_allocation(const Fleet *fleet, const Host *host, const Json *job, const Json *group,
                       Json *metrics, GRand *chance);
