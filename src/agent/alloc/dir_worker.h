/* The blocking work on an allocation's directory, before its first task and after its last. Each
 * does nothing while other dir_work is under way. */
#pragma once
#include "agent/alloc/allocation.h"

/* Ends with `is_prepared`, or with the tasks failed. */
void dir_worker_prepare(Allocation *allocation);

/* Ends with the allocation closed. */
void dir_worker_remove(Allocation *allocation);

void dir_worker_cancel(const Allocation *allocation);
