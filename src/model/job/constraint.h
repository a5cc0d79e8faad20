/* A job's constraints, and the names by which they and ${...} refer to a node. */
#pragma once
#include "base/json/tree.h"

/* "node.unique.id", "attr.kernel.name", "meta.rack" and so on. Borrowed; NULL if it has none. */
const char *node_property(const Json *node, const char *name);

/* Calls `visit` with the name and value of each property that the node has. */
void node_each_property(const Json *node,
                        void (*visit)(const char *name, const char *value, void *data), void *data);

/* The name of the property that a target such as "${meta.rack}" stands for, which the caller frees.
 * NULL if the target is a literal. */
char *constraint_property(const char *target);

/* ERR_INVALID for an operator that allocd lacks, or a value that the operator cannot use. */
G_GNUC_WARN_UNUSED_RESULT bool constraint_check(const Json *constraint, GError **error);

/* `left` and `right` are the values of the targets; NULL for a property that the node lacks.
 * distinct_hosts is about allocations, so every node meets it here. */
bool constraint_is_met(const char *operand, const char *left, const char *right);

bool constraint_wants_distinct_hosts(const Json *constraint);
