/* An allocation's services and their checks. A group's service is offered from the allocation's
 * start until it begins to end, and a task's while that task runs. On the loop. */
#pragma once
#include "agent/task/task.h"

typedef struct Services Services;

/* `tasks` are the allocation's, and borrowed. */
Services *services_new(AllocContext *context, const GPtrArray *tasks);
void services_free(Services *services);

/* Starts the checks that are due, and gives the time of the next; or INT64_MAX. `is_open` says that
 * the allocation has started, and has not begun to end. */
int64_t services_advance(Services *services, bool is_open, bool is_health_decided, int64_t now);

/* The list of those that are offered. */
Json *services_registrations(const Services *services);

/* By id, the latest results of their checks; NULL if there are none. */
Json *services_check_results(const Services *services);

/* Whether each check that counts for health has passed. */
bool services_are_healthy(const Services *services);
