/* A job's constraints, and the names by which they and ${...} refer to a node. */
#pragma once
#include "base/json/tree.h"

/* "node.unique.id", "attr.kernel.name", "meta.rack" and so on. Borrowed; NULL if it has none. */
const char *node_property(const Json *node, const char *name);

/* ERR_INVALID for an operator that allocd lacks, or a value that the operator cannot use. */
G_GNUC_WARN_UNUSED_RESULT bool constraint_check(const Json *constraint, GError **error);

/* distinct_hosts is about allocations, so every node meets it here. */
bool constraint_holds(const Json *constraint, const Json *node);

bool constraint_wants_distinct_hosts(const Json *constraint);
