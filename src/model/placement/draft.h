/* A new allocation, as Nomad would write it. */
#pragma once
#include "model/placement/fleet.h"
#include "model/placement/plan.h"

/* One of the fleet's current group, on this host. Takes `metrics`. */
NewAlloc draft_allocation(const Fleet *fleet, const Host *host, const Json *job, const Json *group,
                          Json *metrics, GRand *chance);
