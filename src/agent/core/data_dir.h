/* An agent's directory, locked while it runs, and the node identity that it keeps there.
 *
 *     state/node.json    the node's id and secret
 *     state/<id>/        what the agent and the supervisors know of an allocation; private
 *     alloc/<id>/        the allocation's own files
 *
 * It never changes once opened, so threads may share it. */
#pragma once
#include "base/crypto/secret.h"
#include "base/id.h"
#include "base/json/tree.h"
#include "base/os/file.h"

typedef struct {
    char *state, *allocs; /* absolute paths */
    Id node_id;
    Secret *node_secret;
    Fd lock;
} DataDir;

G_GNUC_WARN_UNUSED_RESULT DataDir *data_dir_open(const char *directory, GError **error);
void data_dir_close(DataDir *data_dir);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(DataDir, data_dir_close)

/* The ids of the allocations that have state here. */
char **data_dir_list_allocations(const DataDir *data_dir);

/* Files of state carry the number of their format. Reading one that is absent is ERR_NOT_FOUND. */
G_GNUC_WARN_UNUSED_RESULT bool state_write(const char *path, Json *content, GError **error);
G_GNUC_WARN_UNUSED_RESULT Json *state_read(const char *path, GError **error);

/* Like state_write, for a small file that must still be written once the disk is full: after the
 * first time it needs no new room. A read at the same moment may find it damaged. */
G_GNUC_WARN_UNUSED_RESULT bool state_overwrite(const char *path, Json *content);
