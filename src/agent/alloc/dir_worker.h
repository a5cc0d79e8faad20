/* The blocking work on an allocation's directory, before its first task and after its last. Each
 * does nothing while other groundwork is under way. */
#pragma once
#include "agent/alloc/allocation.h"

/* Ends with `is_prepared`, or with the tasks failed. */
void groundwork_prepare(Allocation *allocation);

/* Ends with the allocation closed. */
void groundwork_remove(Allocation *allocation);

void groundwork_cancel(const Allocation *allocation);
