/* Removing the directories of finished allocations. The server keeps their records. On the loop. */
#pragma once
#include "agent/context.h"

/* From then on it collects by itself: the oldest first, past a count or a share of the disk. */
void collector_start(Agent *agent);
void collector_close(Agent *agent);

/* That allocation, or for "" all that have finished. False if it is here and has not. */
bool collector_collect(Agent *agent, const char *id);

/* Whether files are being removed. */
bool collector_is_busy(const Agent *agent);
