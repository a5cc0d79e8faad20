/* Giving an allocation the data of the one that it replaces. These block. */
#pragma once
#include "agent/context.h"

/* From a predecessor on this node, by moving it. `roots` are "alloc/data" and each "<task>/local".
 */
G_GNUC_WARN_UNUSED_RESULT
bool migration_move(const char *from, const char *to, char **roots, GError **error);

/* From one on another node, once it has finished, through its snapshot. */
typedef struct {
    const Agent *agent;
    const Cancel *cancel;
    const char *alloc_id, *previous_id;
    const char *directory;
    char **roots;
} Migration;
G_GNUC_WARN_UNUSED_RESULT bool migration_fetch(const Migration *migration, GError **error);

/* Unpacks a tar file. It writes only beneath the roots, and never through a link. */
G_GNUC_WARN_UNUSED_RESULT
bool migration_unpack(Fd archive, const char *directory, char **roots, GError **error);
