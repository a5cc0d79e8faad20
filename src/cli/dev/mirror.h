/* The mirror of a dev stack. */
#pragma once
#include "cli/dev/process_manager.h"
#include "cli/dev/workspace.h"

G_GNUC_WARN_UNUSED_RESULT
bool mirror_start(const Workspace *workspace, ProcessManager *manager, const char *address,
                  const char *config_file, GError **error);

/* ERR_UNAVAILABLE until it has reached Nomad. */
G_GNUC_WARN_UNUSED_RESULT bool mirror_probe(const Workspace *workspace, GError **error);

/* What nginx needs to reach that Nomad, which may be NULL, over TLS. */
char *mirror_nginx_tls(const char *address);
