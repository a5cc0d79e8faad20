#include "cli/dev/node.h"

#include "agent/agent.h"
#include "agent/core/data_dir.h"
#include "base/clock.h"
#include "base/log.h"
#include "cli/dev/nginx.h"

#include <signal.h>

#define DIRECTORY "agent"

static const ChildKind agent_kind = {
    .name = "agent", .stop_signal = SIGTERM, .grace = 5 * SECOND, .orphan_signal = SIGKILL};

bool node_start(const Workspace *workspace, ProcessManager *manager, Contact contact,
                GError **error)
{
    g_autofree char *program = workspace_runtime_path(workspace, "allocd");
    g_autofree char *directory = workspace_data_path(workspace, DIRECTORY);
    Launch *launch =
        launch_new(program, "agent", "--dir", directory, "--server", contact.url, NULL);
    launch_setenv(launch, "ALLOCD_TOKEN", contact.token);
    launch_setenv(launch, "ALLOCD_CONFIG", contact.config_file ? contact.config_file : "");
    return process_manager_keep(manager, &agent_kind, launch, error);
}

bool node_probe(const Workspace *workspace, Contact contact, GError **error)
{
    g_autofree char *file = workspace_data_path(workspace, DIRECTORY "/state/node.json");
    g_autoptr(Json) identity = state_read(file, NULL);
    g_autofree char *path = g_strconcat("/v1/node/", js_string(identity, "ID"), NULL);
    g_autoptr(Json) node = identity ? nginx_get(contact.url, path, contact.token, NULL) : NULL;
    return g_str_equal(js_string(node, "Status"), "ready") ||
           fail(error, ERR_UNAVAILABLE, "the agent has not registered its node");
}

void node_end_tasks(const Workspace *workspace)
{
    g_autofree char *directory = workspace_data_path(workspace, DIRECTORY);
    g_autoptr(GError) error = NULL;
    if (g_file_test(directory, G_FILE_TEST_EXISTS) && !agent_end_tasks(directory, &error))
        log_error("tasks may still be running", "cause", error->message);
}
