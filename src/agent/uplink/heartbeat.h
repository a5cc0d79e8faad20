/* Registering the node, and its heartbeats: a thread that lives as long as the agent. */
#pragma once
#include "agent/core/context.h"

/* These are called on the loop. */
typedef struct {
    /* Once: with NULL when the node is registered, or with the server's refusal. */
    void (*on_registration)(void *data, const GError *refusal);

    /* The server answers after a failure. It may have come back from a backup. */
    Callback on_reconnection;
    void *data;
} HeartbeatPorts;

void heartbeat_start(const Agent *agent, HeartbeatPorts ports);
