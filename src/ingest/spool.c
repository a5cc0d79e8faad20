#include "ingest/spool.h"

#include "base/os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

enum { MOST_IN_MEMORY = 2 << 20 };

struct Spool {
    Fd file; /* -1 until it is needed */
    uint64_t in_file;
    GString *tail; /* what follows the file's bytes */
};

Spool *spool_new(void)
{
    Spool *spool = g_new(Spool, 1);
    *spool = (Spool){.file = -1, .tail = g_string_new(NULL)};
    return spool;
}

void spool_free(Spool *spool)
{
    if (spool->file >= 0)
        close(spool->file);
    g_string_free(spool->tail, TRUE);
    g_free(spool);
}

uint64_t spool_size(const Spool *spool)
{
    return spool->in_file + spool->tail->len;
}

static bool fail_to(const char *verb, GError **error)
{
    const char *cause = g_strerror(errno);
    return fail(error, ERR_INTERNAL,
                "cannot %s a temporary file in %s: %s; set TMPDIR to another directory", verb,
                g_get_tmp_dir(), cause);
}

static bool make_file(Spool *spool, GError **error)
{
    g_autofree char *path = g_build_filename(g_get_tmp_dir(), "allocd-XXXXXX", NULL);
    spool->file = g_mkstemp_full(path, O_RDWR | O_CLOEXEC, 0600);
    return (spool->file >= 0 && unlink(path) == 0) || fail_to("make", error);
}

bool spool_append(Spool *spool, const void *bytes, size_t size, GError **error)
{
    if (spool->tail->len + size <= MOST_IN_MEMORY) {
        g_string_append_len(spool->tail, bytes, (gssize)size);
        return true;
    }
    if (spool->file < 0 && !make_file(spool, error))
        return false;
    if (!fd_write_all(spool->file, spool->tail->str, spool->tail->len) ||
        !fd_write_all(spool->file, bytes, size))
        return fail_to("write", error);
    spool->in_file += spool->tail->len + size;
    g_string_truncate(spool->tail, 0);
    return true;
}

bool spool_read(const Spool *spool, uint64_t offset, void *bytes, size_t size, GError **error)
{
    g_assert(offset + size <= spool_size(spool));
    char *to = bytes;
    while (size && offset < spool->in_file) {
        errno = EIO; /* if the file has become shorter */
        const ssize_t got =
            pread(spool->file, to, MIN(size, spool->in_file - offset), (off_t)offset);
        if (got <= 0)
            return fail_to("read", error);
        to += got;
        offset += (size_t)got;
        size -= (size_t)got;
    }
    if (size)
        memcpy(to, spool->tail->str + (offset - spool->in_file), size);
    return true;
}

bool spool_read_onto(const Spool *spool, uint64_t offset, size_t size, GString *out, GError **error)
{
    const size_t start = out->len;
    g_string_set_size(out, start + size);
    return spool_read(spool, offset, out->str + start, size, error);
}
