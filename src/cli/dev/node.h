/* The node agent of a dev stack. */
#pragma once
#include "cli/dev/process_manager.h"
#include "cli/dev/workspace.h"

typedef struct {
    const char *url, *token;
    const char *config_file; /* may be NULL */
} Contact;

G_GNUC_WARN_UNUSED_RESULT
bool node_start(const Workspace *workspace, ProcessManager *manager, Contact contact,
                GError **error);

/* ERR_UNAVAILABLE until its node is ready. */
G_GNUC_WARN_UNUSED_RESULT bool node_probe(const Workspace *workspace, Contact contact,
                                          GError **error);

/* Once the agent has stopped. */
void node_end_tasks(const Workspace *workspace);
