/* All of the agent's allocations: it creates them from the disk and from what the server says,
 * advances them, and closes them. On the loop. */
#pragma once
#include "agent/alloc/allocation.h"

typedef struct AllocSet AllocSet;

AllocSet *alloc_set_new(const Agent *agent);

/* Takes up the allocations of alloc_state_read_all, and their running tasks. It removes what is
 * left of the incomplete ones on a thread, and then calls `done`. */
void alloc_set_restore(AllocSet *set, const GPtrArray *states, Callback done, void *data);

/* From now on it follows the server's list of the node's allocations. */
void alloc_set_follow_server(AllocSet *set);

/* Reports every allocation again, since the server may have lost what it was told. */
void alloc_set_repeat_reports(const AllocSet *set);

/* NULL if the node has no such allocation. */
Allocation *alloc_set_find(const AllocSet *set, const char *id);

/* Of Allocation. The caller frees the list. */
GList *alloc_set_all(const AllocSet *set);

/* Whether an allocation has changes that the server is yet to hear, and has not refused. */
bool alloc_set_is_reporting(const AllocSet *set, const Allocation *allocation);

/* Discards a finished allocation that the server still lists. */
void alloc_set_collect(AllocSet *set, Allocation *allocation);

/* Saves and closes them all, and leaves their tasks running. */
void alloc_set_close(AllocSet *set);

/* After the loop has ended. */
void alloc_set_free(AllocSet *set);
