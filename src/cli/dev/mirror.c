#include "cli/dev/mirror.h"

#include "base/clock.h"
#include "cli/dev/postgres.h"
#include "cli/nomad_tls.h"
#include "db/db.h"

#include <signal.h>

static const ChildKind mirror_kind = {
    .name = "mirror", .stop_signal = SIGTERM, .grace = 5 * SECOND, .orphan_signal = SIGKILL};

bool mirror_start(const Workspace *workspace, ProcessManager *manager, const char *address,
                  const char *config_file, GError **error)
{
    g_autofree char *program = workspace_runtime_path(workspace, "allocd");
    g_autofree char *database = postgres_address(workspace, POSTGRES_WORKER);
    Launch *launch = launch_new(program, "mirror", address, NULL);
    launch_setenv(launch, "ALLOCD_DATABASE", database);
    launch_setenv(launch, "ALLOCD_CONFIG", config_file ? config_file : "");
    return process_manager_keep(manager, &mirror_kind, launch, error);
}

bool mirror_probe(const Workspace *workspace, GError **error)
{
    g_autofree char *address = postgres_address(workspace, POSTGRES_ADMINISTRATOR);
    g_autoptr(Db) db = db_new((DbOptions){.address = address, .application = "allocd dev"});
    g_autoptr(Rows) row =
        db_query(db, "SELECT FROM state.namespaces WHERE document ? 'Verbatim'", DB_NO_ARGS, error);
    return row && (rows_count(row) > 0 ||
                   fail(error, ERR_UNAVAILABLE, "the mirror has not reached Nomad"));
}

static void add_file(GString *text, const char *directive, const char *path)
{
    g_autofree char *absolute = path ? g_canonicalize_filename(path, NULL) : NULL;
    g_autofree char *escaped = path ? g_strescape(absolute, NULL) : NULL;
    if (path)
        g_string_append_printf(text, "%s \"%s\";\n", directive, escaped);
}

char *mirror_nginx_tls(const char *address)
{
    const TlsOptions tls = nomad_tls();
    GString *text = g_string_new(NULL);
    if (address && g_str_has_prefix(address, "https")) {
        g_autoptr(GUri) uri = g_uri_parse(address, G_URI_FLAGS_NONE, NULL);
        const char *host = g_uri_get_host(uri);

        /* nginx verifies names only, and Nomad's certificates have this one. */
        g_string_append_printf(text, "proxy_ssl_name \"%s\";\nproxy_ssl_verify %s;\n",
                               tls.server_name                  ? tls.server_name
                               : g_hostname_is_ip_address(host) ? "localhost"
                                                                : host,
                               tls.unverified ? "off" : "on");
        add_file(text, "proxy_ssl_trusted_certificate",
                 tls.ca_file ? tls.ca_file : "/etc/ssl/certs/ca-certificates.crt");
        add_file(text, "proxy_ssl_certificate", tls.certificate);
        add_file(text, "proxy_ssl_certificate_key", tls.key);
    }
    return g_string_free(text, FALSE);
}
