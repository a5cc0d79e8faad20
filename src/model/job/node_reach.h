/* Which jobs reach the node itself. Whoever decides what such a job runs has the node, with the
 * files and secrets of every other task on it. */
#pragma once
#include "base/json/tree.h"

/* Whether any of its tasks does, whatever the count of that task's group. */
bool job_reaches_node(const Json *job);
