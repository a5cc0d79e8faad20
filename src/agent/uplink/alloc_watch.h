/* Following the node's allocations: a thread that lives as long as the agent, and hands what it
 * hears to the agent's set of allocations. */
#pragma once
#include "agent/context.h"

void alloc_watch_start(Agent *agent);
