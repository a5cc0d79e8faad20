#include "agent/run/migration.h"

#include "agent/link/uplink.h"
#include "base/beneath.h"
#include "base/text.h"
#include "model/job.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

enum { ATTEMPTS = 5, READ_BLOCK = 64 << 10 };

typedef struct archive ArchiveReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveReader, archive_read_free)

bool migration_move(const char *from, const char *to, char **roots, GError **error)
{
    g_auto(Fd) old = open(from, O_PATH | O_DIRECTORY | O_CLOEXEC);
    g_auto(Fd) new = open(to, O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (char **root = roots; *root && old >= 0; root++) {
        g_autofree char *parent = g_path_get_dirname(*root), *name = g_path_get_basename(*root);
        g_auto(Fd) found = beneath_open(old, *root, O_PATH | O_DIRECTORY, 0);
        if (found < 0)
            continue;
        g_auto(Fd) source = beneath_open(old, parent, O_PATH | O_DIRECTORY, 0);
        g_auto(Fd) target = beneath_make_directory(new, parent, 0755, NULL);
        if (renameat(source, name, target, name) != 0)
            return fail_errno(error, "cannot move %s", *root);
    }
    return true;
}

/* A root that was a link would keep the task from ever starting. */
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

static bool take_on(Fd file, struct archive_entry *entry, mode_t at_least)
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
        g_auto(Fd) directory = beneath_make_directory(root, path, 0755, NULL);
        return directory >= 0 && take_on(directory, entry, S_IRWXU);
    }
    g_autofree char *parent_path = g_path_get_dirname(path), *name = g_path_get_basename(path);
    g_auto(Fd) parent = beneath_make_directory(root, parent_path, 0755, NULL);
    if (parent < 0 || (unlinkat(parent, name, 0) != 0 && errno != ENOENT))
        return false;
    if (archive_entry_filetype(entry) == AE_IFLNK)
        return archive_entry_symlink(entry) &&
               symlinkat(archive_entry_symlink(entry), parent, name) == 0 &&
               take_owner(parent, name, entry);
    if (archive_entry_filetype(entry) != AE_IFREG || archive_entry_hardlink(entry))
        return true;
    g_auto(Fd) file = beneath_open(parent, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    return file >= 0 && archive_read_data_into_fd(reader, file) == ARCHIVE_OK &&
           take_on(file, entry, 0);
}

bool migration_unpack(Fd archive, const char *directory, char **roots, GError **error)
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

static Secret *await_token(const Migration *migration, Uplink *uplink, GError **error)
{
    int64_t index = 0;
    for (int failures = 0; cancel_pause(
             migration->cancel, failures ? backoff_after(failures, UPLINK_MOST_PAUSE) : 0);) {
        g_autofree char *path = g_strdup_printf("predecessor?alloc=%s&wait=10s&index=%" PRId64,
                                                migration->alloc_id, index);
        g_autoptr(GError) failure = NULL;
        g_autoptr(Json) answer = uplink_ask(uplink, (Question){path, .index = &index}, &failure);
        if (js_has(answer, "MigrateToken"))
            return g_strdup(js_string(answer, "MigrateToken"));
        if (failure && error_status(failure) < ERR_INTERNAL) {
            g_propagate_error(error, g_steal_pointer(&failure));
            return NULL;
        }
        failures = failure ? failures + 1 : 0;
    }
    fail(error, ERR_UNAVAILABLE, "cancelled");
    return NULL;
}

static bool store(void *file, const char *bytes, size_t size)
{
    return fd_write_all(*(Fd *)file, bytes, size);
}

/* Into a file without a name, so that a download that breaks off unpacks nothing. */
static Fd download(const Migration *migration, Uplink *uplink, const char *token, GError **error)
{
    g_auto(Fd) file = open(migration->directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0) {
        fail_errno(error, "cannot make room for the snapshot");
        return -1;
    }
    g_autofree char *path =
        g_strconcat("/v1/client/allocation/", migration->previous_id, "/snapshot", NULL);
    g_autoptr(Fetched) reply =
        uplink_fetch(uplink, (Question){path, .token = token},
                     (Fetch){.silence = MINUTE, .sink = store, .sink_data = &file}, error);
    return reply && fetched_ok(reply, error) && lseek(file, 0, SEEK_SET) == 0 ? fd_steal(&file)
                                                                              : -1;
}

bool migration_fetch(const Migration *migration, GError **error)
{
    g_autoptr(Uplink) uplink = uplink_new(migration->agent, migration->cancel);
    g_autoptr(Secret) token = await_token(migration, uplink, error);
    for (int attempt = 1; token; attempt++) {
        g_autoptr(GError) failure = NULL;
        g_auto(Fd) archive = download(migration, uplink, token, &failure);
        if (archive >= 0)
            return migration_unpack(archive, migration->directory, migration->roots, error);
        if (attempt == ATTEMPTS || error_status(failure) < ERR_INTERNAL ||
            !cancel_pause(migration->cancel, attempt * SECOND)) {
            g_propagate_error(error, g_steal_pointer(&failure));
            break;
        }
    }
    return false;
}
