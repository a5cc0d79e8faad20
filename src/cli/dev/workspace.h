/* The two directories of a dev stack, both locked while it runs.
 *
 * The data directory is the user's and outlives the run. Its path may be too long for a socket and
 * closed to other accounts, so sockets and generated files go to a runtime directory under /tmp. */
#pragma once
#include "base/os/process.h"

typedef struct {
    char *data, *runtime; /* absolute paths */
    bool after_crash;     /* the last run was killed, and its children may still be ending */
    Account *account;     /* under root, who runs PostgreSQL and nginx's workers; else NULL */
    Fd data_lock, runtime_lock;
} Workspace;

G_GNUC_WARN_UNUSED_RESULT Workspace *workspace_open(const char *directory, GError **error);

/* Removes the runtime directory. */
void workspace_close(Workspace *workspace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Workspace, workspace_close)

char *workspace_data_path(const Workspace *workspace, const char *name);
char *workspace_runtime_path(const Workspace *workspace, const char *name);

/* Makes a private directory for the servers' account, unless it is there. */
G_GNUC_WARN_UNUSED_RESULT
bool workspace_make_server_directory(const Workspace *workspace, const char *path, GError **error);

/* Lets the servers' account use a file of ours, as far as its group's mode allows. */
G_GNUC_WARN_UNUSED_RESULT
bool workspace_share(const Workspace *workspace, const char *path, GError **error);

/* Puts a symbolic link into the runtime directory. */
G_GNUC_WARN_UNUSED_RESULT
bool workspace_link(const Workspace *workspace, const char *name, const char *target,
                    GError **error);
