/* The order among an allocation's tasks: which may start, and which must end. */
#pragma once
#include "agent/task/task.h"

/* Each function takes all of the allocation's tasks. */
bool lifecycle_may_start(const GPtrArray *tasks, const Task *task);

/* Whether the tasks themselves call for an end: one has failed, or the leader or all the main ones
 * are dead. If so, the others get an event that says why. */
bool lifecycle_calls_for_end(const GPtrArray *tasks);

/* Kills those whose turn it is: the leader, then the rest but for sidecars, then those. Poststop
 * tasks are left to run. */
void lifecycle_kill_next(const GPtrArray *tasks);

size_t lifecycle_count(const GPtrArray *tasks, const char *state);
bool lifecycle_has_ended(const GPtrArray *tasks);
bool lifecycle_has_failure(const GPtrArray *tasks);
