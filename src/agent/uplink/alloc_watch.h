/* Following the node's allocations: a thread that lives as long as the agent, and hands what it
 * hears to the roster. */
#pragma once
#include "agent/context.h"

void watch_start(Agent *agent);
