/* Learns from the server which signing keys it has removed, whether the agent was running then or
 * not. */
#pragma once
#include "agent/core/context.h"

/* Both run on the loop. A set of keys is an object, by their ids. */
typedef struct {
    void (*add_held)(void *data, Json *keys);         /* those that signed the agent's tokens */
    void (*on_checked)(void *data, const Json *gone); /* those of them that the server lacks */
    void *data;
} KeyWatchPorts;

/* It runs until the agent stops. */
void key_watch_start(const Agent *agent, KeyWatchPorts ports);
