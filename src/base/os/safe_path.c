#include "base/os/safe_path.h"

#include "base/id.h"
#include "base/os/blocking.h"

#include <errno.h>
#include <linux/openat2.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static Fd resolve(Fd root, const char *path, int flags, mode_t mode, uint64_t rules)
{
    enum { MOST_RACES = 100 };
    blocking_assert_allowed();
    const struct open_how how = {
        .flags = (unsigned)(flags | O_CLOEXEC | (flags & O_PATH ? 0 : O_NONBLOCK | O_NOCTTY)),
        .mode = mode,
        .resolve = RESOLVE_BENEATH | rules};
    Fd fd = -1;
    for (int race = 0; race < MOST_RACES && fd < 0 && (race == 0 || errno == EAGAIN); race++)
        fd = (Fd)syscall(SYS_openat2, root, path, &how, sizeof how);
    return fd;
}

Fd safe_path_open(Fd root, const char *path, int flags, mode_t mode)
{
    return resolve(root, path, flags, mode, RESOLVE_NO_SYMLINKS);
}

Fd safe_path_follow(Fd root, const char *path, int flags)
{
    return resolve(root, path, flags, 0, RESOLVE_NO_MAGICLINKS);
}

static bool hand_over(Fd fd, mode_t mode, const Account *owner)
{
    return (!owner || fchown(fd, owner->uid, owner->gid) == 0) && fchmod(fd, mode) == 0;
}

Fd safe_path_make_directory(Fd root, const char *path, mode_t mode, const Account *owner)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    g_auto(Fd) current = safe_path_open(root, ".", O_RDONLY | O_DIRECTORY, 0);
    for (char **name = names; *name && current >= 0; name++) {
        if (!**name)
            continue;
        g_auto(Fd) parent = current;
        const bool made = mkdirat(parent, *name, 0700) == 0;
        current =
            made || errno == EEXIST ? safe_path_open(parent, *name, O_RDONLY | O_DIRECTORY, 0) : -1;
        if (made && current >= 0 && !hand_over(current, mode, owner))
            return -1;
    }
    return fd_steal(&current);
}

bool safe_path_replace(Fd root, const char *path, GBytes *content, mode_t mode,
                       const Account *owner)
{
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_auto(Fd) directory = safe_path_make_directory(root, parent, 0755, owner);
    const Id id = id_random();
    g_autofree char *draft = g_strconcat(".", id.text, NULL);
    g_auto(Fd) file =
        directory < 0 ? -1 : safe_path_open(directory, draft, O_WRONLY | O_CREAT | O_EXCL, 0600);
    if (file < 0)
        return false;
    if (fd_write_all(file, g_bytes_get_data(content, NULL), g_bytes_get_size(content)) &&
        hand_over(file, mode, owner) && renameat(directory, draft, directory, name) == 0)
        return true;

    const int cause = errno;
    unlinkat(directory, draft, 0);
    errno = cause;
    return false;
}

bool safe_path_remove(Fd root, const char *path)
{
    g_autofree char *parent = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_auto(Fd) directory = safe_path_open(root, parent, O_PATH | O_DIRECTORY, 0);
    return directory >= 0 && unlinkat(directory, name, 0) == 0;
}
