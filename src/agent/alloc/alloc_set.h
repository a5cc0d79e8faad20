/* The agent's allocations as a whole. On the loop. */
#pragma once
#include "agent/context.h"

/* Takes up the allocations that are on disk, and their running tasks. */
G_GNUC_WARN_UNUSED_RESULT bool alloc_set_restore(Agent *agent, GError **error);

/* Takes what the server says: the allocations that changed, and an object of all the node's ids. */
void alloc_set_update(Agent *agent, const Json *changed, const Json *ids);

/* The ids of them all. */
char **alloc_set_list(const Agent *agent);

/* Of those that are not among the node's ids, discards the removed, and keeps the others' files.
 * True if any of those others is new. */
bool alloc_set_settle_unlisted(Agent *agent, const Json *ids, const Json *removed);

/* Lets go of them all, and leaves their tasks running. */
void alloc_set_close(Agent *agent);
