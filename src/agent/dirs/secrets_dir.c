#include "agent/dirs/secrets_dir.h"

#include "base/log.h"
#include "model/identity/identity.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/stat.h>

#define SECRETS "secrets"

enum { MOST_DEPTH = 128, FILES_PER_MEGABYTE = 64 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(DIR, closedir)

static bool is_dot(const char *name)
{
    return g_str_equal(name, ".") || g_str_equal(name, "..");
}

/* mount, umount and chmod take only paths. This one leads to the very file that was opened. */
static char *path_of(Fd fd, const char *name)
{
    return g_strdup_printf("/proc/self/fd/%d/%s", fd, name);
}

/* Removes what a directory holds. A mount inside it is EBUSY, and so is never entered. */
static void empty(Fd directory, int depth) // NOLINT(misc-no-recursion)
{
    g_autofree char *path = path_of(directory, "");
    if (directory < 0 || (geteuid() != 0 && chmod(path, S_IRWXU) != 0))
        return;
    g_autoptr(DIR) entries = opendir(path);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        const char *name = entry->d_name;
        if (is_dot(name) || unlinkat(directory, name, 0) == 0 ||
            unlinkat(directory, name, AT_REMOVEDIR) == 0 || errno != ENOTEMPTY ||
            depth == MOST_DEPTH)
            continue;
        g_auto(Fd) inner = safe_path_open(directory, name, O_PATH | O_DIRECTORY, 0);
        empty(inner, depth + 1);
        unlinkat(directory, name, AT_REMOVEDIR);
    }
}

static bool is_mounted(Fd task_directory, Fd secrets)
{
    struct stat outer, inner;
    return fstat(task_directory, &outer) == 0 && fstat(secrets, &inner) == 0 &&
           outer.st_dev != inner.st_dev;
}

/* A tmpfs takes memory only as it fills. Kernels before 6.4 refuse `noswap`, hence the second try.
 */
static bool mount_tmpfs(Fd secrets, const Json *task, const Account *owner)
{
    const int64_t megabytes = MAX(js_int(js_member(task, "Resources"), "MemoryMB"), 1);
    g_autofree char *path = path_of(secrets, "");
    g_autofree char *options = g_strdup_printf(
        "size=%" PRId64 "m,nr_inodes=%" PRId64 ",mode=700,uid=%u,gid=%u", megabytes,
        megabytes * FILES_PER_MEGABYTE, owner ? owner->uid : 0, owner ? owner->gid : getegid());
    g_autofree char *unswapped = g_strconcat(options, ",noswap", NULL);
    return mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, unswapped) == 0 ||
           mount("tmpfs", path, "tmpfs", MS_NOSUID | MS_NODEV, options) == 0;
}

bool secrets_dir_build(Fd task_directory, const Json *task, const Account *owner, GError **error)
{
    static int has_warned;
    g_auto(Fd) secrets = safe_path_make_directory(task_directory, SECRETS, 0700, owner);
    if (secrets < 0)
        return fail_errno(error, "cannot make the directory " SECRETS);
    if (geteuid() != 0 || is_mounted(task_directory, secrets))
        return true;

    /* `secrets` still leads to the directory under the mount, where old files may lie. */
    if (mount_tmpfs(secrets, task, owner))
        empty(secrets, 0);
    else if (g_atomic_int_compare_and_exchange(&has_warned, 0, 1))
        log_warn("secrets/ is on disk, since no tmpfs can be mounted", "cause", g_strerror(errno));
    return true;
}

static void unmount(Fd task_directory)
{
    g_autofree char *path = path_of(task_directory, SECRETS);
    while (geteuid() == 0 && umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        continue;
}

static void add_identity_file(Json *paths, const Json *block)
{
    g_autofree char *path = identity_file(block);
    if (path)
        js_append(paths, json_object_new_string(path));
}

Json *secrets_dir_identity_files(const Json *task)
{
    Json *paths = json_object_new_array();
    add_identity_file(paths, js_member(task, "Identity"));
    JS_EACH_ITEM (js_member(task, "Identities"), block)
        add_identity_file(paths, block.value);
    return paths;
}

bool secrets_dir_write_identity(Fd task_directory, const Json *block, const char *token,
                                GError **error)
{
    g_autofree char *path = identity_file(block);
    g_autoptr(GBytes) content = g_bytes_new_static(token, strlen(token));
    struct stat owner;
    return !path ||
           (fstat(task_directory, &owner) == 0 &&
            safe_path_replace(task_directory, path, content, 0600,
                              geteuid() == 0 ? &(Account){owner.st_uid, owner.st_gid} : NULL)) ||
           fail_errno(error, "cannot write %s", path);
}

void secrets_dir_wipe(const char *directory, const Json *task)
{
    g_auto(Fd) root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_auto(Fd) own = safe_path_open(root, js_string(task, "Name"), O_PATH | O_DIRECTORY, 0);
    if (own < 0)
        return;
    g_autoptr(Json) paths = secrets_dir_identity_files(task);
    JS_EACH_ITEM (paths, path)
        safe_path_remove(own, js_as_string(path.value));

    unmount(own);
    g_auto(Fd) secrets = safe_path_open(own, SECRETS, O_PATH | O_DIRECTORY, 0);
    empty(secrets, 0);
}

void secrets_dir_unmount_all(const char *directory)
{
    g_autoptr(DIR) entries = opendir(directory);
    for (const struct dirent *entry; entries && (entry = readdir(entries));) {
        g_auto(Fd) own = safe_path_open(dirfd(entries), entry->d_name, O_PATH | O_DIRECTORY, 0);
        if (own >= 0 && !is_dot(entry->d_name))
            unmount(own);
    }
}
