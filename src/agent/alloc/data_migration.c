#include "agent/alloc/data_migration.h"

#include "base/os/safe_path.h"
#include "base/text.h"
#include "model/job/job.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { READ_BLOCK = 64 << 10 };

typedef struct archive ArchiveReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveReader, archive_read_free)

bool data_migration_move(const char *from, const char *to, char **roots, GError **error)
{
    g_auto(Fd) old = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (old < 0)
        return errno == ENOENT ? fail(error, ERR_NOT_FOUND, "its files are gone")
                               : fail_errno(error, "cannot open %s", from);
    g_auto(Fd) new = open(to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char **root = roots; *root; root++) {
        g_autofree char *parent = g_path_get_dirname(*root), *name = g_path_get_basename(*root);
        g_auto(Fd) found = safe_path_open(old, *root, O_PATH | O_DIRECTORY, 0);
        if (found < 0)
            continue;
        g_auto(Fd) source = safe_path_open(old, parent, O_PATH | O_DIRECTORY, 0);
        g_auto(Fd) target = safe_path_make_directory(new, parent, 0755, NULL);
        if (renameat(source, name, target, name) != 0)
            return fail_errno(error, "cannot move %s", *root);
    }
    return true;
}

/* Whether an entry lies under one of the roots. A root itself must be a directory, since a link
 * there would keep the task from ever starting. */
static bool is_within(const char *path, bool is_directory, char **roots)
{
    for (char **root = roots; *root && path_stays_inside(path); root++)
        if (g_str_has_prefix(path, *root) &&
            (path[strlen(*root)] == '/' || (is_directory && !path[strlen(*root)])))
            return true;
    return false;
}

static bool take_owner(Fd at, const char *name, struct archive_entry *entry)
{
    return geteuid() != 0 ||
           fchownat(at, name, (uid_t)archive_entry_uid(entry), (gid_t)archive_entry_gid(entry),
                    AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) == 0;
}

static bool set_attributes(Fd file, struct archive_entry *entry, mode_t at_least)
{
    const struct timespec times[] = {{0, UTIME_OMIT}, {archive_entry_mtime(entry)}};
    return take_owner(file, "", entry) &&
           fchmod(file, (archive_entry_perm(entry) & 01777) | at_least) == 0 &&
           futimens(file, times) == 0;
}

static bool unpack_entry(ArchiveReader *reader, struct archive_entry *entry, Fd root,
                         const char *path)
{
    if (archive_entry_filetype(entry) == AE_IFDIR) {
        g_auto(Fd) directory = safe_path_make_directory(root, path, 0755, NULL);
        return directory >= 0 && set_attributes(directory, entry, S_IRWXU);
    }
    g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_auto(Fd) parent = safe_path_make_directory(root, parent_path, 0755, NULL);
    if (parent < 0 || (unlinkat(parent, name, 0) != 0 && errno != ENOENT))
        return false;
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return archive_entry_symlink(entry) &&
               symlinkat(archive_entry_symlink(entry), parent, name) == 0 &&
               take_owner(parent, name, entry);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return true;
    g_auto(Fd) file = safe_path_open(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return file >= 0 && archive_read_data_into_fd(reader, file) == ARCHIVE_OK &&
           set_attributes(file, entry, 0);
}

bool data_migration_unpack(Fd archive, const char *directory, char **roots, GError **error)
{
    g_auto(Fd) root = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_autoptr(ArchiveReader) reader = archive_read_new();
    archive_read_support_format_tar(reader);
    int outcome = archive_read_open_fd(reader, archive, READ_BLOCK);
    for (struct archive_entry *entry;
         outcome >= ARCHIVE_WARN &&
         (outcome = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF &&
         outcome >= ARCHIVE_WARN;) {
        g_autofree char *path =
            g_strdup(archive_entry_pathname(entry) ? archive_entry_pathname(entry) : "");
        if (g_str_has_suffix(path, "/"))
            path[strlen(path) - 1] = '\0';
        g_autofree char *excerpt = text_excerpt(path);

        /* What belongs to a task that the job no longer has is left behind. */
        if (is_within(path, archive_entry_filetype(entry) == AE_IFDIR, roots) &&
            !unpack_entry(reader, entry, root, path))
            return fail_errno(error, "cannot unpack %s", excerpt);
    }
    return outcome == ARCHIVE_EOF ||
           fail(error, ERR_INVALID, "the snapshot is damaged: %s", archive_error_string(reader));
}

static bool store(void *file, const char *bytes, size_t size)
{
    return fd_write_all(*(Fd *)file, bytes, size);
}

/* The snapshot is first stored in a file without a name, so that a download that breaks off unpacks
 * nothing. */
bool data_migration_fetch(Uplink *uplink, const char *previous_id, const char *token,
                          const char *directory, char **roots, GError **error)
{
    g_auto(Fd) file = open(directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0)
        return fail_errno(error, "cannot make room for the snapshot");
    g_autofree char *path = g_strconcat("/v1/client/allocation/", previous_id, "/snapshot", NULL);
    g_autoptr(Fetched) reply =
        uplink_fetch(uplink, (UplinkCall){path, .token = token},
                     (Fetch){.silence = MINUTE, .sink = store, .sink_data = &file}, error);
    return reply && fetched_ok(reply, error) &&
           (lseek(file, 0, SEEK_SET) == 0 || fail_errno(error, "cannot read the snapshot")) &&
           data_migration_unpack(file, directory, roots, error);
}
