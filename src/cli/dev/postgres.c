#include "cli/dev/postgres.h"

#include "base/clock.h"
#include "db/migrate.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#define DEBIAN_VERSIONS "/usr/lib/postgresql"
#define CLUSTER "postgres"
#define DATABASE "allocd"
#define SOCKET_DIRECTORY "db"
#define PORT "5432"

/* The cluster is passed as a descriptor, so the modes of the directories above it do not matter. */
#define PASSED_CLUSTER "/proc/self/fd/3"

enum { SPARE_CONNECTIONS = 100, CONNECTIONS_PER_WORKER = 20 };

static const ChildKind initdb_kind = {.name = "initdb",
                                      .stop_signal = SIGKILL,
                                      .orphan_signal = SIGKILL,
                                      .leftovers = "postgres",
                                      .log = "postgres.log"};

static const ChildKind postgres_kind = {.name = "postgres",
                                        .stop_signal = SIGINT,
                                        .grace = 10 * SECOND,
                                        .orphan_signal = SIGQUIT,
                                        .leftovers = "postgres",
                                        .log = "postgres.log"};

static char *debian_program(const char *version, const char *name)
{
    g_autofree char *path = g_build_filename(DEBIAN_VERSIONS, version, "bin", name, NULL);
    return g_find_program_in_path(path);
}

static char *newest_debian_program(const char *name)
{
    char *newest = NULL;
    double highest = 0;
    g_autoptr(GDir) versions = g_dir_open(DEBIAN_VERSIONS, 0, NULL);
    for (const char *version; versions && (version = g_dir_read_name(versions));) {
        g_autofree char *path = debian_program(version, name);
        if (path && g_ascii_strtod(version, NULL) > highest) {
            highest = g_ascii_strtod(version, NULL);
            g_free(newest);
            newest = g_steal_pointer(&path);
        }
    }
    return newest;
}

/* Of the version that made the cluster, or the newest if there is no cluster yet. */
static char *find_program(const char *cluster, const char *name, GError **error)
{
    g_autofree char *version_file = g_build_filename(cluster, "PG_VERSION", NULL);
    g_autofree char *version = file_read_text(version_file, PATH_MAX, NULL);
    char *path = version ? debian_program(g_strstrip(version), name) : newest_debian_program(name);
    if (!path)
        path = g_find_program_in_path(name);
    if (!path)
        fail(error, ERR_NOT_FOUND,
             "cannot find PostgreSQL's `%s`; install it (Debian: postgresql%s%s) or put it on PATH",
             name, version ? "-" : "", version ? version : "");
    return path;
}

static Fd open_cluster(const Workspace *workspace, const char *path, GError **error)
{
    const uid_t owner = workspace->account ? workspace->account->uid : geteuid();
    struct stat status;
    g_auto(Fd) fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0)
        fail_errno(error, "cannot open %s", path);
    else if (status.st_uid != owner)
        fail(error, ERR_DENIED, "another user made %s; run as that user, or give another --dir",
             path);
    else
        return fd_steal(&fd);
    return -1;
}

static Launch *on_cluster(Launch *launch, const Workspace *workspace, Fd *cluster)
{
    launch->account = workspace->account;
    launch->passed = fd_steal(cluster);
    launch_setenv(launch, "LC_ALL", "C");
    return launch;
}

/* initdb and its children inherit a lock on the directory that they fill. */
static bool clear_draft(const char *draft, GError **error)
{
    g_auto(Fd) fd = open(draft, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) != 0)
        return fail(error, ERR_UNAVAILABLE, "an earlier initdb is still using %s", draft);
    return file_remove_tree(draft, error);
}

bool postgres_create(const Workspace *workspace, ProcessManager *manager, GError **error)
{
    g_autofree char *cluster = workspace_data_path(workspace, CLUSTER);
    if (g_file_test(cluster, G_FILE_TEST_EXISTS))
        return true;

    /* It gets its name only when it is whole. */
    g_autofree char *draft = workspace_data_path(workspace, CLUSTER ".incomplete");
    g_autofree char *initdb = find_program(cluster, "initdb", error);
    if (!initdb || !clear_draft(draft, error) ||
        !workspace_make_server_directory(workspace, draft, error))
        return false;
    g_auto(Fd) fd = open_cluster(workspace, draft, error);
    if (fd < 0)
        return false;
    (void)flock(fd, LOCK_EX | LOCK_NB);

    Launch *launch = launch_new(initdb, "-D", PASSED_CLUSTER, "-E", "UTF8", "--no-locale", "-U",
                                POSTGRES_ADMINISTRATOR, "--auth=trust", NULL);
    if (!process_manager_complete(manager, &initdb_kind, on_cluster(launch, workspace, &fd), error))
        return false;
    return (rename(draft, cluster) == 0 && fsync(workspace->data_lock) == 0) ||
           fail_errno(error, "cannot make %s", cluster);
}

bool postgres_start(const Workspace *workspace, ProcessManager *manager, int workers,
                    GError **error)
{
    g_autofree char *cluster = workspace_data_path(workspace, CLUSTER);
    g_autofree char *sockets = workspace_runtime_path(workspace, SOCKET_DIRECTORY);
    g_autofree char *postgres = find_program(cluster, "postgres", error);
    if (!postgres || !workspace_make_server_directory(workspace, sockets, error))
        return false;
    g_auto(Fd) fd = open_cluster(workspace, cluster, error);
    if (fd < 0)
        return false;

    const char *connections = DB_INT(SPARE_CONNECTIONS + CONNECTIONS_PER_WORKER * workers);
    Launch *launch = launch_new(postgres, "-D", PASSED_CLUSTER, "-k", sockets, "-p", PORT, "-N",
                                connections, "--listen_addresses=", NULL);
    return process_manager_keep(manager, &postgres_kind, on_cluster(launch, workspace, &fd), error);
}

static char *address_of(const Workspace *workspace, const char *role, const char *database)
{
    return g_strdup_printf("host=%s/" SOCKET_DIRECTORY " port=" PORT " user=%s dbname=%s",
                           workspace->runtime, role, database);
}

char *postgres_address(const Workspace *workspace, const char *role)
{
    return address_of(workspace, role, DATABASE);
}

static bool create_unless(Db *db, const char *search, const char *creation, GError **error)
{
    g_autoptr(Rows) found = db_query(db, search, DB_NO_ARGS, error);
    return found && (rows_count(found) > 0 || db_execute(db, creation, error));
}

bool postgres_prepare(const Workspace *workspace, GError **error)
{
    g_autofree char *server_address = address_of(workspace, POSTGRES_ADMINISTRATOR, "postgres");
    g_autofree char *address = postgres_address(workspace, POSTGRES_ADMINISTRATOR);
    g_autoptr(Db) server =
        db_new((DbOptions){.address = server_address, .application = "allocd dev"});
    g_autoptr(Db) db = db_new((DbOptions){.address = address, .application = "allocd dev"});
    SchemaChange change;

    return create_unless(server, "SELECT FROM pg_database WHERE datname = '" DATABASE "'",
                         "CREATE DATABASE " DATABASE, error) &&
           schema_migrate(db, &change, error) &&
           create_unless(server, "SELECT FROM pg_roles WHERE rolname = '" POSTGRES_WORKER "'",
                         "CREATE ROLE " POSTGRES_WORKER " LOGIN IN ROLE allocd_worker", error);
}
