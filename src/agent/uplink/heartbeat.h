/* Registering the node, and its heartbeats: a thread that lives as long as the agent. */
#pragma once
#include "agent/context.h"

/* Called once, on the loop: with NULL when the node is registered, or with the server's refusal. */
typedef void (*Registered)(void *data, const GError *refusal);

void heartbeat_start(Agent *agent, Registered registered, void *data);
