/* Deciding what a job's allocations should be. Pure: no I/O. */
#pragma once
#include "model/placement/input.h"
#include "model/placement/plan.h"

/* `chance` picks dynamic ports. The caller owns the plan. */
Plan *placement_plan(const PlacementInput *input, GRand *chance);
