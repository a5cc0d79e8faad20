/* What the agent finds out about its machine. */
#pragma once
#include "agent/core/data_dir.h"
#include "agent/core/options.h"

/* The name of the file system that the allocations are on. */
#define FINGERPRINT_VOLUME "allocations"

/* The node, as it is registered, less its secret. */
G_GNUC_WARN_UNUSED_RESULT
Json *fingerprint_node(const AgentOptions *options, const DataDir *data_dir, GError **error);

/* The rest of the first line of a file in /proc that starts with the key and a colon; or "". */
char *fingerprint_proc_value(const char *path, const char *key);

double fingerprint_core_megahertz(void);
