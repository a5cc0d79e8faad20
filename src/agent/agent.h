/* The node agent: it runs the allocations that are placed on its node. docs/using/agent.md. */
#pragma once
#include "agent/core/options.h"

/* Runs until SIGTERM or SIGINT, and leaves its tasks running. Fails if it cannot start, or the
 * server refuses to register it. */
G_GNUC_WARN_UNUSED_RESULT bool agent_run(const AgentOptions *options, GError **error);

/* Ends the tasks of an agent that is not running, and waits for that. Its next start resumes them.
 */
G_GNUC_WARN_UNUSED_RESULT bool agent_end_tasks(const char *directory, GError **error);
