#include "cli/dev/workspace.h"

#include "base/id.h"
#include "base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SERVER_ACCOUNT "postgres"
#define RUNTIME_PREFIX "/tmp/allocd-"

enum { RUNTIME_DIGITS = 12 };

char *workspace_data_path(const Workspace *workspace, const char *name)
{
    return g_build_filename(workspace->data, name, NULL);
}

char *workspace_runtime_path(const Workspace *workspace, const char *name)
{
    return g_build_filename(workspace->runtime, name, NULL);
}

static bool choose_account(Workspace *workspace, GError **error)
{
    if (geteuid() != 0)
        return true;
    const struct passwd *entry = getpwnam(SERVER_ACCOUNT);
    if (!entry)
        return fail(error, ERR_INVALID,
                    "PostgreSQL does not run as root, and there is no account '" SERVER_ACCOUNT
                    "'; install PostgreSQL (Debian: postgresql), or run as an ordinary user");
    workspace->account = g_new(Account, 1);
    *workspace->account = (Account){entry->pw_uid, entry->pw_gid};
    return true;
}

static bool open_data(Workspace *workspace, const char *directory, GError **error)
{
    if (!*directory)
        return fail(error, ERR_INVALID, "--dir is empty");
    /* Under root, a task may run as another user, who must be able to reach its files. */
    if (g_mkdir_with_parents(directory, workspace->account ? 0711 : 0700) != 0 ||
        !(workspace->data = realpath(directory, NULL)) ||
        (workspace->data_lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)) < 0)
        return fail_errno(error, "cannot use the directory %s", directory);

    if (flock(workspace->data_lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno != EWOULDBLOCK)
        return fail_errno(error, "cannot lock %s", workspace->data);
    return fail(error, ERR_CONFLICT,
                "another `allocd dev` is running in %s; stop it, or give another --dir and --port",
                workspace->data);
}

/* Fails if someone else made the directory, or a copy of the data directory is using it. */
static bool claim_runtime(Workspace *workspace, const char *path)
{
    const bool made = mkdir(path, 0700) == 0;
    if (!made && errno != EEXIST)
        return false;

    struct stat status;
    g_auto(Fd) fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) != 0 || status.st_uid != geteuid() ||
        flock(fd, LOCK_EX | LOCK_NB) != 0 || fchmod(fd, workspace->account ? 0710 : 0700) != 0)
        return false;

    workspace->runtime = g_strdup(path);
    workspace->runtime_lock = fd_steal(&fd);
    workspace->after_crash = !made;
    return true;
}

/* The directory is removed at exit, so a damaged note must not be able to name another. */
static bool is_runtime_path(const char *path)
{
    return g_str_has_prefix(path, RUNTIME_PREFIX) &&
           strlen(path) == strlen(RUNTIME_PREFIX) + RUNTIME_DIGITS &&
           strspn(path + strlen(RUNTIME_PREFIX), "0123456789abcdef") == RUNTIME_DIGITS;
}

/* The same one as last time if possible, so that a shell's ALLOCD_DATABASE stays valid. */
static bool open_runtime(Workspace *workspace, GError **error)
{
    g_autofree char *note = workspace_data_path(workspace, "runtime");
    g_autofree char *last = file_read_text(note, PATH_MAX, NULL);
    if (last && is_runtime_path(g_strstrip(last)) && claim_runtime(workspace, last))
        return true;

    const Id id = id_random();
    g_autofree char *path = g_strconcat(RUNTIME_PREFIX, id.text + ID_LENGTH - RUNTIME_DIGITS, NULL);
    if (claim_runtime(workspace, path))
        return file_replace(note, path, 0600, error);
    fail_errno(error, "cannot make %s", path);
    return false;
}

Workspace *workspace_open(const char *directory, GError **error)
{
    g_autoptr(Workspace) workspace = g_new(Workspace, 1);
    *workspace = (Workspace){.data_lock = -1, .runtime_lock = -1};
    return choose_account(workspace, error) && open_data(workspace, directory, error) &&
                   open_runtime(workspace, error) &&
                   workspace_share(workspace, workspace->runtime, error)
               ? g_steal_pointer(&workspace)
               : NULL;
}

void workspace_close(Workspace *workspace)
{
    G_GNUC_UNUSED g_auto(Fd) data_lock = workspace->data_lock;
    G_GNUC_UNUSED g_auto(Fd) runtime_lock = workspace->runtime_lock;
    g_autoptr(GError) error = NULL;
    if (workspace->runtime && !file_remove_tree(workspace->runtime, &error))
        log_warn("the runtime directory stays", "cause", error->message);
    g_free(workspace->data);
    g_free(workspace->runtime);
    g_free(workspace->account);
    g_free(workspace);
}

bool workspace_make_server_directory(const Workspace *workspace, const char *path, GError **error)
{
    const Account *account = workspace->account;
    return ((mkdir(path, 0700) == 0 || errno == EEXIST) &&
            (!account || lchown(path, account->uid, account->gid) == 0)) ||
           fail_errno(error, "cannot make %s", path);
}

bool workspace_share(const Workspace *workspace, const char *path, GError **error)
{
    return !workspace->account || lchown(path, (uid_t)-1, workspace->account->gid) == 0 ||
           fail_errno(error, "cannot change the group of %s", path);
}

bool workspace_link(const Workspace *workspace, const char *name, const char *target,
                    GError **error)
{
    g_autofree char *path = workspace_runtime_path(workspace, name);
    unlink(path);
    return symlink(target, path) == 0 || fail_errno(error, "cannot make %s", path);
}
