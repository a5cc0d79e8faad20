/* Following the server's list of the node's allocations, on a thread that lives as long as the
 * agent. */
#pragma once
#include "agent/core/context.h"

/* These are called on the loop. `listed` is an object whose members are ids. */
typedef struct {
    /* Takes the records that have changed, and all that the server lists for the node. */
    void (*update)(void *data, const Json *changed, const Json *listed);

    /* Takes an array of the ids that the server has removed. The node need not hold them. */
    void (*discard)(void *data, const Json *removed);

    /* The ids of the allocations that the node holds. */
    char **(*list_held)(void *data);

    /* Deals with those that are held, but neither listed nor discarded. True if there is one, and
     * that is news: the server has then lost its record. */
    bool (*settle_unlisted)(void *data, const Json *listed);

    /* The server has lost writes, and every record is about to be fetched again. */
    Callback on_lost_writes;
    void *data;
} AllocWatchPorts;

void alloc_watch_start(const Agent *agent, AllocWatchPorts ports);
