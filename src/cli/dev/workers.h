/* The dev stack's workers. They share one socket, which stays open while any of them restarts, so
 * requests queue instead of failing. */
#pragma once
#include "cli/dev/process_manager.h"
#include "cli/dev/workspace.h"

/* In the runtime directory. */
#define WORKERS_SOCKET "fastcgi.sock"

/* `config_file` may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
bool workers_start(const Workspace *workspace, ProcessManager *manager, int count,
                   const char *config_file, const char *url, GError **error);
