/* The private PostgreSQL: its cluster is in the data directory, and its one socket is in the
 * runtime directory, whose mode is all the authentication there is. */
#pragma once
#include "cli/dev/process_manager.h"
#include "cli/dev/workspace.h"

#define POSTGRES_ADMINISTRATOR "postgres"
#define POSTGRES_WORKER "allocd_dev_worker"

/* Makes the cluster unless it is there. ERR_UNAVAILABLE while a killed run is still at it. */
G_GNUC_WARN_UNUSED_RESULT
bool postgres_create(const Workspace *workspace, ProcessManager *manager, GError **error);

G_GNUC_WARN_UNUSED_RESULT
bool postgres_start(const Workspace *workspace, ProcessManager *manager, int workers,
                    GError **error);

/* Brings the database, its schema and the workers' role up to date. ERR_UNAVAILABLE until the
 * server accepts connections. */
G_GNUC_WARN_UNUSED_RESULT bool postgres_prepare(const Workspace *workspace, GError **error);

/* The connection string of allocd's database. */
char *postgres_address(const Workspace *workspace, const char *role);
