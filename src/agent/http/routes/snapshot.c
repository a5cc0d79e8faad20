/* An allocation's data as a tar stream: alloc/data, and each task's local. It follows no link. */
#include "agent/alloc/allocation.h"
#include "agent/dirs/alloc_dir.h"
#include "agent/http/routes/routes.h"
#include "model/job/job.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

enum { CHUNK_SIZE = 128 << 10, MOST_ENTRIES = 10 * 1000 * 1000 };

typedef struct {
    Fd root, file;
    int64_t left; /* of that file */
    GQueue paths; /* still to be written, in order */
    struct archive *archive;
    GString *out;
} Packer;

typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

static la_ssize_t on_bytes(G_GNUC_UNUSED struct archive *archive, void *data, const void *bytes,
                           size_t size)
{
    const Packer *packer = data;
    if (packer->out)
        g_string_append_len(packer->out, bytes, (gssize)size);
    return packer->out ? (la_ssize_t)size : -1;
}

static void free_packer(void *data)
{
    Packer *packer = data;
    G_GNUC_UNUSED g_auto(Fd) root = packer->root;
    G_GNUC_UNUSED g_auto(Fd) file = packer->file;
    packer->out = NULL;
    archive_write_free(packer->archive);
    g_queue_clear_full(&packer->paths, g_free);
    g_free(packer);
}

static bool queue_children(Packer *packer, const char *path)
{
    g_auto(Fd) directory = safe_path_open(packer->root, path, O_RDONLY | O_DIRECTORY, 0);
    g_autoptr(GPtrArray) names = directory < 0 ? NULL : directory_names(directory, MOST_ENTRIES);
    for (guint i = names ? names->len : 0; i-- > 0;)
        g_queue_push_head(&packer->paths, g_build_filename(path, names->pdata[i], NULL));
    return names != NULL;
}

/* Writes a path's tar header. A path that has vanished is left out, as is a FIFO, socket or device.
 */
static bool write_entry(Packer *packer, const char *path)
{
    g_auto(Fd) found = safe_path_open(packer->root, path, O_PATH | O_NOFOLLOW, 0);
    struct stat status;
    char target[PATH_MAX] = "";
    if (found < 0 || fstat(found, &status) != 0)
        return errno == ENOENT || errno == ELOOP;
    if (S_ISREG(status.st_mode)) {
        packer->left = status.st_size;
        if (packer->left && (packer->file = safe_path_open(packer->root, path, O_RDONLY, 0)) < 0)
            return false;
    } else if (S_ISLNK(status.st_mode) ? readlinkat(found, "", target, sizeof target - 1) < 0
                                       : S_ISDIR(status.st_mode) && !queue_children(packer, path)) {
        return false;
    } else if (!S_ISLNK(status.st_mode) && !S_ISDIR(status.st_mode)) {
        return true;
    }

    g_autoptr(ArchiveEntry) entry = archive_entry_new();
    archive_entry_copy_stat(entry, &status);
    archive_entry_copy_pathname(entry, path);
    if (*target)
        archive_entry_copy_symlink(entry, target);
    return archive_write_header(packer->archive, entry) >= ARCHIVE_WARN;
}

/* A file that shrinks meanwhile is padded to the size in its header. */
static bool write_chunk(Packer *packer)
{
    char chunk[CHUNK_SIZE];
    const size_t wanted = (size_t)MIN(packer->left, CHUNK_SIZE);
    ssize_t size = read(packer->file, chunk, wanted);
    if (size == 0)
        memset(chunk, 0, (size_t)(size = (ssize_t)wanted));
    if (size < 0 || archive_write_data(packer->archive, chunk, (size_t)size) != size)
        return false;
    if ((packer->left -= size) == 0)
        close(fd_steal(&packer->file));
    return true;
}

static Flow pack_more(void *data, GString *out)
{
    Packer *packer = data;
    packer->out = out;
    if (packer->left > 0)
        return write_chunk(packer) ? FLOW_MORE : FLOW_BROKEN;
    g_autofree char *path = g_queue_pop_head(&packer->paths);
    if (path)
        return write_entry(packer, path) ? FLOW_MORE : FLOW_BROKEN;
    return archive_write_close(packer->archive) == ARCHIVE_OK ? FLOW_END : FLOW_BROKEN;
}

static bool list_roots(Allocation *allocation, void *paths, G_GNUC_UNUSED GError **error)
{
    g_auto(GStrv) roots = alloc_dir_data_roots(alloc_group(allocation->context.record));
    for (char **root = roots; *root; root++)
        g_queue_push_tail(paths, g_strdup(*root));
    return true;
}

bool serve_snapshot(AgentRequest *request, GError **error)
{
    const Fd root = agent_request_open_directory(request, NULL, error);
    if (root < 0)
        return false;
    Packer *packer = g_new(Packer, 1);
    *packer = (Packer){root, -1, .archive = archive_write_new()};
    archive_write_set_format_pax_restricted(packer->archive);
    archive_write_set_bytes_per_block(packer->archive, 0);
    archive_write_open(packer->archive, packer, NULL, on_bytes, NULL);
    request->stream = (Stream){pack_more, free_packer, packer};
    request->content_type = "application/octet-stream";
    return agent_request_on_loop(request, list_roots, &packer->paths, error);
}
