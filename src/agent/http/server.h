/* The agent's HTTP server, on libmicrohttpd. It serves only requests that carry a grant. */
#pragma once
#include "agent/alloc/alloc_set.h"

/* Listens, and serves until the agent stops. Gives the address at which nginx can reach it. */
G_GNUC_WARN_UNUSED_RESULT char *agent_server_start(Agent *agent, AllocSet *allocations,
                                                   GError **error);
