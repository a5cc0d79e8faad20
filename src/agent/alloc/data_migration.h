/* Giving an allocation the data of the one that it replaces. These block. */
#pragma once
#include "agent/uplink/uplink.h"

/* From a predecessor on this node, by moving it. `roots` are "alloc/data" and each "<task>/local".
 */
G_GNUC_WARN_UNUSED_RESULT
bool data_migration_move(const char *from, const char *to, char **roots, GError **error);

/* From one on another node, through its snapshot. ERR_NOT_FOUND if there is none to be had. */
G_GNUC_WARN_UNUSED_RESULT
bool data_migration_fetch(Uplink *uplink, const char *previous_id, const char *token,
                          const char *directory, char **roots, GError **error);

/* Unpacks a tar file. It writes only beneath the roots, and never through a link. */
G_GNUC_WARN_UNUSED_RESULT
bool data_migration_unpack(Fd archive, const char *directory, char **roots, GError **error);
