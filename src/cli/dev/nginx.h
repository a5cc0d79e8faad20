/* The dev stack's nginx, on loopback, with the configuration in nginx/. */
#pragma once
#include "base/json/tree.h"
#include "cli/dev/process_manager.h"
#include "cli/dev/workspace.h"

/* nginx would share a port with another nginx in silence, so ask first. If the port is taken by
 * what may be a killed run's last moments, the error is ERR_UNAVAILABLE. */
G_GNUC_WARN_UNUSED_RESULT
bool nginx_check_port(const Workspace *workspace, int port, GError **error);

G_GNUC_WARN_UNUSED_RESULT
bool nginx_start(const Workspace *workspace, ProcessManager *manager, int port,
                 const char *nomad_tls, GError **error);

/* ERR_UNAVAILABLE until requests get through to the database. */
G_GNUC_WARN_UNUSED_RESULT
Json *nginx_get(const char *url, const char *path, const char *token, GError **error);
