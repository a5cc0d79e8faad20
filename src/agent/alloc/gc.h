/* Removing the directories of finished allocations, where the server allows it. The server keeps
 * their records. On the loop. */
#pragma once
#include "agent/context.h"

/* From then on it collects by itself: the oldest first, past a count or a share of the disk. */
void gc_start(Agent *agent);
void gc_close(Agent *agent);

/* After the loop has ended. */
void gc_free(Agent *agent);

/* The ids of those that have finished, to ask the server about: see link/inventory.h. */
char **gc_list(const Agent *agent);

/* Collects all that the server's answer allows. */
void gc_collect(Agent *agent, const Json *verdicts);

/* Whether files are being removed, or the server is yet to hear that an allocation has ended. */
bool gc_is_busy(const Agent *agent);
