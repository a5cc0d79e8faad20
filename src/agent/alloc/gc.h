/* Garbage collection: removing the directories of finished allocations, where the server allows it.
 * The server keeps their records. On the loop. */
#pragma once
#include "agent/alloc/alloc_set.h"

typedef struct Gc Gc;

/* Collects once a second: the oldest first, past a count or a share of the disk. */
Gc *gc_start(const Agent *agent, AllocSet *set);
void gc_close(Gc *gc);

/* After the loop has ended. */
void gc_free(Gc *gc);

/* The ids of the finished allocations, to ask the server about: see uplink/inventory.h. */
char **gc_list(const AllocSet *set);

/* Collects all that the server's answer allows. */
void gc_collect(AllocSet *set, const Json *verdicts);

/* Whether files are being removed, or the server is yet to hear that an allocation has ended. */
bool gc_is_busy(const AllocSet *set);
