/* Asking the server whether allocations' files may be deleted. These block. */
#pragma once
#include "agent/uplink/uplink.h"

/* Sends all the ids that the node holds. Gives an array of those that were purged or collected.
 */
G_GNUC_WARN_UNUSED_RESULT Json *inventory_find_removed(Uplink *uplink, char **held, GError **error);

/* An object with true for each that has finished and that no successor needs, false for the others,
 * and nothing for those that the server does not know. */
G_GNUC_WARN_UNUSED_RESULT
Json *inventory_find_collectable(Uplink *uplink, char **ids, GError **error);
