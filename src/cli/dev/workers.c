#include "cli/dev/workers.h"

#include "base/clock.h"
#include "base/crypto/shared_key.h"
#include "base/os/unix_socket.h"
#include "cli/dev/postgres.h"

#include <fcntl.h>
#include <signal.h>

#define KEY_FILE "shared.key"

static const ChildKind worker_kind = {
    .name = "worker", .stop_signal = SIGTERM, .grace = 5 * SECOND, .orphan_signal = SIGKILL};

static Launch *new_launch(const Workspace *workspace, Fd listener, const char *config_file)
{
    g_autofree char *program = workspace_runtime_path(workspace, "allocd");
    g_autofree char *address = postgres_address(workspace, POSTGRES_WORKER);
    Launch *launch = launch_new(program, "serve", NULL);
    launch->passed = fcntl(listener, F_DUPFD_CLOEXEC, 0);
    launch->passes_listener = true;
    launch_setenv(launch, "ALLOCD_DATABASE", address);
    launch_setenv(launch, "ALLOCD_CONFIG", config_file ? config_file : "");
    g_autofree char *key = workspace_data_path(workspace, KEY_FILE);
    launch_setenv(launch, "ALLOCD_KEY_FILE", key);
    launch_setenv(launch, "ALLOCD_SOCKET", "");
    return launch;
}

static bool provide_key(const Workspace *workspace, GError **error)
{
    g_autofree char *path = workspace_data_path(workspace, KEY_FILE);
    g_autoptr(Secret) key = shared_key_generate();
    return g_file_test(path, G_FILE_TEST_EXISTS) || file_replace(path, key, 0600, error);
}

bool workers_start(const Workspace *workspace, ProcessManager *manager, int count,
                   const char *config_file, const char *url, GError **error)
{
    g_setenv("ALLOCD_OIDC_ISSUER", url, FALSE);
    g_autofree char *path = workspace_runtime_path(workspace, WORKERS_SOCKET);
    unlink(path);
    g_auto(Fd) listener = unix_socket_listen(path, SOCK_STREAM, error);

    if (listener < 0 || !provide_key(workspace, error) || !workspace_share(workspace, path, error))
        return false;

    for (int i = 0; i < count; i++)
        if (!process_manager_keep(manager, &worker_kind,
                                  new_launch(workspace, listener, config_file), error))
            return false;
    return true;
}
