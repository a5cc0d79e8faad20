#include "ingest/import/import.h"

#include "base/os/file.h"
#include "ingest/splitter.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

enum { BLOCK_BYTES = 64 << 10 };

typedef struct {
    Ingest *ingest;
    ImportProgress progress;
    ImportWatcher watcher;
    void *data;
} Import;

static bool add_record(const char *text, void *data, GError **error)
{
    Import *import = data;
    import->progress.records++;
    return ingest_add_text(import->ingest, text, error);
}

static bool read_records(Import *import, int fd, GError **error)
{
    g_autoptr(Splitter) splitter = splitter_new_for_text(add_record, import);
    g_autofree char *block = g_malloc(BLOCK_BYTES);
    bool has_json = false;
    for (ssize_t size; (size = read(fd, block, BLOCK_BYTES)) != 0;) {
        if (size < 0)
            return fail_errno(error, "cannot read it");
        if (!splitter_feed(splitter, block, (size_t)size, error))
            return false;
        has_json = has_json || import->progress.records > 0 || memchr(block, '[', (size_t)size);
        import->progress.bytes += size;
        import->watcher(&import->progress, import->data);
    }
    /* Nomad prints [] for none. Nothing at all is what a failed download leaves. */
    return splitter_finish(splitter, error) &&
           (has_json ||
            fail(error, ERR_INVALID, "it is empty; check the command that was to write it"));
}

static void hear_of_merge(int percent, void *data)
{
    Import *import = data;
    import->progress.merging = true;
    import->progress.percent_merged = percent;
    import->watcher(&import->progress, import->data);
}

bool import_file(Db *db, const char *path, ImportWatcher watcher, void *data, IngestResult *result,
                 GError **error)
{
    g_auto(Fd) fd = g_str_equal(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return fail_errno(error, "cannot open it");

    g_autoptr(Ingest) ingest = ingest_new();
    Import import = {ingest, {.size = S_ISREG(status.st_mode) ? status.st_size : 0}, watcher, data};
    return read_records(&import, fd, error) &&
           (ingest_merge(ingest, db, (MergeWatcher){hear_of_merge, &import}, result, error) ||
            fail_within(error, "the merge was cut short; repeat the import to finish it"));
}
