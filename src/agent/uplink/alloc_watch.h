/* Following the server's list of the node's allocations, on a thread that lives as long as the
 * agent. */
#pragma once
#include "agent/core/context.h"

/* These are called on the loop. `listed` and `removed` are objects whose members are ids. */
typedef struct {
    /* Takes the records that have changed, and all that the server lists for the node. */
    void (*update)(void *data, const Json *changed, const Json *listed);

    /* The ids of the allocations that the node holds. */
    char **(*list_held)(void *data);

    /* Deals with those that are held but not listed. True if one of them is not among the removed
     * either, and that is news: the server has then lost its record. */
    bool (*settle_unlisted)(void *data, const Json *listed, const Json *removed);

    /* The server has lost writes, and every record is about to be fetched again. */
    Callback on_lost_writes;
    void *data;
} AllocWatchPorts;

void alloc_watch_start(const Agent *agent, AllocWatchPorts ports);
