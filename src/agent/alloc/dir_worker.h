/* Making and removing allocations' directories. These are called on the loop, and work on threads.
 */
#pragma once
#include "agent/alloc/allocation.h"

/* Ends with `is_prepared`, or with the tasks failed. It does nothing while `dir_work` is set. */
void dir_worker_prepare(Allocation *allocation);

/* Ends with `is_removed`. It does nothing while `dir_work` is set. */
void dir_worker_remove(Allocation *allocation);

/* Closes a restored allocation's directory to other users, which an older release left open. */
void dir_worker_secure(Allocation *allocation);

/* Removes the state of allocations that cannot be restored, and then calls `done`. Takes `ids`. */
void dir_worker_remove_leftovers(const Agent *agent, char **ids, Callback done, void *data);
