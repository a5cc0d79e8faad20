#include "base/os/file.h"

#include "base/os/blocking.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

Fd fd_steal(Fd *fd)
{
    const Fd stolen = *fd;
    *fd = -1;
    return stolen;
}

bool fd_write_all(Fd fd, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t part = write(fd, (const char *)bytes + done, size - done);
        if (part < 0 && errno != EINTR)
            return false;
        done += (size_t)MAX(part, 0);
    }
    return true;
}

static bool read_all(const char *path, size_t limit, GString *text, GError **error)
{
    g_auto(Fd) fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot open %s", path);

    char block[4096];
    for (ssize_t size; (size = read(fd, block, sizeof block)) != 0;) {
        if (size < 0)
            return fail_errno(error, "cannot read %s", path);
        if (g_string_append_len(text, block, size)->len > limit)
            return fail(error, ERR_TOO_LARGE, "%s is over the limit of %zu bytes", path, limit);
    }
    const char *fault = NULL;
    if (g_utf8_validate_len(text->str, text->len, &fault))
        return true;
    int line = 1;
    for (const char *at = text->str; at < fault; at++)
        line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return fail(error, ERR_INVALID, "%s: line %d is not UTF-8 text; save it as UTF-8", path, line);
}

char *file_read_text(const char *path, size_t limit, GError **error)
{
    blocking_assert_allowed();
    g_autoptr(GString) text = g_string_new(NULL);
    if (!read_all(path, limit, text, error))
        return NULL;
    if (g_str_has_prefix(text->str, BYTE_ORDER_MARK))
        g_string_erase(text, 0, sizeof BYTE_ORDER_MARK - 1);
    return g_string_free(g_steal_pointer(&text), FALSE);
}

bool file_replace(const char *path, const char *text, int mode, GError **error)
{
    blocking_assert_allowed();
    return g_file_set_contents_full(
        path, text, -1, G_FILE_SET_CONTENTS_CONSISTENT | G_FILE_SET_CONTENTS_DURABLE, mode, error);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

GPtrArray *directory_names(Fd directory, size_t most)
{
    blocking_assert_allowed();
    DIR *entries = fdopendir(openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!entries)
        return NULL;
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    for (const struct dirent *entry; names->len <= most && (entry = readdir(entries));)
        if (!g_str_equal(entry->d_name, ".") && !g_str_equal(entry->d_name, ".."))
            g_ptr_array_add(names, g_strdup(entry->d_name));
    closedir(entries);
    g_ptr_array_sort(names, compare_names);
    return names->len <= most ? g_steal_pointer(&names) : NULL;
}

/* A task may leave directories that even their owner cannot write in. */
static int open_up(const char *path, const struct stat *status, int type,
                   G_GNUC_UNUSED struct FTW *place)
{
    if ((type == FTW_D || type == FTW_DNR) && (status->st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, S_IRWXU);
    return 0;
}

static int remove_entry(const char *path, G_GNUC_UNUSED const struct stat *status,
                        G_GNUC_UNUSED int type, G_GNUC_UNUSED struct FTW *place)
{
    return remove(path) == 0 || errno == ENOENT ? 0 : -1;
}

bool file_remove_tree(const char *path, GError **error)
{
    enum { OPEN_DIRECTORIES = 16 };
    blocking_assert_allowed();
    if (geteuid() != 0)
        nftw(path, open_up, OPEN_DIRECTORIES, FTW_PHYS | FTW_MOUNT);
    return nftw(path, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS | FTW_MOUNT) == 0 ||
           errno == ENOENT || fail_errno(error, "cannot remove %s", path);
}
