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
} Home;

G_GNUC_WARN_UNUSED_RESULT Home *home_open(const char *directory, GError **error);
void home_close(Home *home);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Home, home_close)

/* The ids of the allocations that have state here. */
char **home_list_allocations(const Home *home);

/* Files of state carry the number of their format. Reading one that is absent is ERR_NOT_FOUND. */
G_GNUC_WARN_UNUSED_RESULT bool state_write(const char *path, Json *content, GError **error);
G_GNUC_WARN_UNUSED_RESULT Json *state_read(const char *path, GError **error);

/* Like state_write, for a small file that must still be written once the disk is full: after the
 * first time it needs no new room. A read at the same moment may find it damaged. */
G_GNUC_WARN_UNUSED_RESULT bool state_overwrite(const char *path, Json *content);
