#include "cli/dev/nginx.h"

#include "base/clock.h"
#include "base/crypto/secret.h"
#include "base/embedded.h"
#include "base/os/unix_socket.h"
#include "cli/dev/postgres.h"
#include "cli/dev/workers.h"
#include "http/client.h"

#include <arpa/inet.h>
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <signal.h>
#include <sys/resource.h>

#define ERRORLOG_SOCKET "errorlog.sock"

enum { MOST_CONNECTIONS = 65536, SPARE_DESCRIPTORS = 64 };

static const ChildKind nginx_kind = {.name = "nginx",
                                     .stop_signal = SIGQUIT,
                                     .grace = 2 * SECOND,
                                     .orphan_signal = SIGTERM,
                                     .leftovers = "nginx",
                                     .log = "nginx.log"};

static const ChildKind errorlog_kind = {.name = "errorlog",
                                        .stop_signal = SIGTERM,
                                        .grace = SECOND,
                                        .orphan_signal = SIGKILL,
                                        .log = "nginx.log"};

bool nginx_check_port(const Workspace *workspace, int port, GError **error)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const int on = 1;
    g_auto(Fd) fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, (const struct sockaddr *)&address, sizeof address) == 0)
        return true;
    if (errno != EADDRINUSE)
        return fail_errno(error, "cannot listen on port %d", port);
    return fail(error, workspace->after_crash ? ERR_UNAVAILABLE : ERR_CONFLICT,
                "port %d is in use; stop what listens there, or give another --port", port);
}

static char *user_directive(const Account *account)
{
    const struct passwd *user = account ? getpwuid(account->uid) : NULL;
    const struct group *group = account ? getgrgid(account->gid) : NULL;
    return user && group ? g_strdup_printf("user %s %s;", user->pw_name, group->gr_name)
                         : g_strdup("");
}

static int connections_per_process(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, MOST_CONNECTIONS) - SPARE_DESCRIPTORS;
}

static void fill_number(GString *text, const char *name, int number)
{
    g_autofree char *digits = g_strdup_printf("%d", number);
    g_string_replace(text, name, digits, 0);
}

static bool write_file(const Workspace *workspace, const char *name, const char *text,
                       GError **error)
{
    g_autofree char *path = workspace_runtime_path(workspace, name);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

static bool write_configuration(const Workspace *workspace, int port, GError **error)
{
    g_autoptr(GString) text = g_string_new(embedded_text("nginx/dev.conf.in"));
    g_autofree char *user = user_directive(workspace->account);
    g_autofree char *socket_path = workspace_runtime_path(workspace, WORKERS_SOCKET);
    g_autofree char *errorlog_path = workspace_runtime_path(workspace, ERRORLOG_SOCKET);
    g_string_replace(text, "@USER@", user, 0);
    g_string_replace(text, "@SOCKET@", socket_path, 0);
    g_string_replace(text, "@ERRORLOG@", errorlog_path, 0);
    fill_number(text, "@PORT@", port);
    fill_number(text, "@PROCESSES@", CLAMP((int)g_get_num_processors(), 2, 16));
    fill_number(text, "@CONNECTIONS@", connections_per_process());

    static const char *const included[] = {"http.conf", "node.conf", "nomad.conf",
                                           "nomad-limits.conf", "site.conf"};
    for (size_t i = 0; i < G_N_ELEMENTS(included); i++) {
        g_autofree char *source = g_strconcat("nginx/", included[i], NULL);
        if (!write_file(workspace, included[i], embedded_text(source), error))
            return false;
    }
    return write_file(workspace, "nginx.conf", text->str, error);
}

/* Through a link, since nginx's syntax cannot quote every path. */
static bool prepare_access_log(const Workspace *workspace, GError **error)
{
    g_autofree char *path = workspace_data_path(workspace, "access.log");
    return file_replace(path, "", 0600, error) &&
           workspace_link(workspace, "access.log", path, error);
}

static bool start_errorlog(const Workspace *workspace, ProcessManager *manager, GError **error)
{
    g_autofree char *path = workspace_runtime_path(workspace, ERRORLOG_SOCKET);
    unlink(path);
    g_auto(Fd) socket = unix_socket_listen(path, SOCK_DGRAM, error);
    if (socket < 0 || !workspace_share(workspace, path, error))
        return false;

    g_autofree char *program = workspace_runtime_path(workspace, "allocd");
    Launch *launch = launch_new(program, "errorlog", NULL);
    g_autofree char *database = postgres_address(workspace, POSTGRES_WORKER);
    launch_setenv(launch, "ALLOCD_DATABASE", database);
    launch->passed = fd_steal(&socket);
    launch->passes_listener = true;
    return process_manager_keep(manager, &errorlog_kind, launch, error);
}

bool nginx_start(const Workspace *workspace, ProcessManager *manager, int port,
                 const char *nomad_tls, GError **error)
{
    g_autofree char *nginx = g_find_program_in_path("nginx");
    if (!nginx && !(nginx = g_find_program_in_path("/usr/sbin/nginx")))
        return fail(error, ERR_NOT_FOUND,
                    "cannot find `nginx`; install it (Debian: nginx) or put it on PATH");
    if (!write_configuration(workspace, port, error) ||
        !write_file(workspace, "nomad-tls.conf", nomad_tls, error) ||
        !prepare_access_log(workspace, error) || !nginx_check_port(workspace, port, error) ||
        !start_errorlog(workspace, manager, error))
        return false;

    Launch *launch =
        launch_new(nginx, "-p", workspace->runtime, "-c", "nginx.conf", "-e", "stderr", NULL);
    /* It would take this for a list of inherited sockets. */
    launch->environment = g_environ_unsetenv(launch->environment, "NGINX");
    return process_manager_keep(manager, &nginx_kind, launch, error);
}

Json *nginx_get(const char *url, const char *path, const char *token, GError **error)
{
    g_autofree char *whole = g_strconcat(url, path, NULL);
    g_autoptr(Secret) header = g_strconcat("X-Nomad-Token: ", token, NULL);
    g_autoptr(HttpClient) client = client_new(NULL, NULL);
    g_autoptr(Fetched) reply = client_fetch(
        client,
        &(Fetch){.url = whole, .headers = (const char *[]){header, NULL}, .timeout = SECOND},
        error);
    Json *body = reply ? fetched_json(reply, error) : NULL;
    if (!body)
        fail_within(error, "GET %s", whole);
    return body;
}
