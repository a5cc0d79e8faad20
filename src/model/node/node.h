/* Nodes, and what their agents report. Pure: no I/O. Each takes JSON that has passed shape_check.
 */
#pragma once
#include "base/json/tree.h"

/* The node to store, from an agent's description of it: without the secret, and with what the
 * server decides. */
G_GNUC_WARN_UNUSED_RESULT Json *node_from_description(Json *given, GError **error);

/* Checks an agent's view of one allocation, and puts its id in lower case. */
G_GNUC_WARN_UNUSED_RESULT bool node_check_update(Json *update, GError **error);
