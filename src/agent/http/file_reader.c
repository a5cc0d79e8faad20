#include "agent/http/file_reader.h"

#include "base/os/safe_path.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { CHUNK_SIZE = 96 << 10 };

/* Whether it is /<task>/secrets or lies within it. The path must be canonical. */
static bool is_secret(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", 4);
    return names[0] && names[1] && !g_ascii_strcasecmp(names[1], "secrets");
}

char *file_reader_current_path(Fd file)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    return g_file_read_link(link, NULL);
}

static bool leads_to_secret(Fd root, Fd found)
{
    g_autofree char *base = file_reader_current_path(root),
                    *place = file_reader_current_path(found);
    return !base || !place || !g_str_has_prefix(place, base) ||
           (place[strlen(base)] && is_secret(place + strlen(base)));
}

static bool fail_to_open(const char *excerpt, GError **error)
{
    if (errno == EXDEV || errno == ELOOP)
        return fail(error, ERR_INVALID, "Path escapes the alloc directory");
    if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG)
        return fail(error, ERR_NOT_FOUND, "%s: no such file or directory", excerpt);
    return errno == EACCES ? fail(error, ERR_DENIED, "the agent may not read %s", excerpt)
                           : fail_errno(error, "cannot open %s", excerpt);
}

Fd file_reader_open(Fd root, const char *path, struct stat *status, GError **error)
{
    g_autofree char *excerpt = text_excerpt(path);
    g_autofree char *relative = g_strconcat("./", path, NULL);
    g_autofree char *clean = g_canonicalize_filename(relative, "/");
    g_auto(Fd) found = is_secret(clean) ? -1 : safe_path_follow(root, relative, O_PATH);
    if (is_secret(clean) || (found >= 0 && leads_to_secret(root, found))) {
        fail(error, ERR_DENIED, "Reading secret file prohibited: %s", excerpt);
        return -1;
    }
    if (found >= 0 && fstat(found, status) == 0) {
        if (!S_ISREG(status->st_mode) && !S_ISDIR(status->st_mode))
            return fd_steal(&found);
        g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", found);
        const Fd file = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
        if (file >= 0)
            return file;
    }
    fail_to_open(excerpt, error);
    return -1;
}

bool file_reader_number(const Request *request, const char *name, int64_t *number, GError **error)
{
    const char *text = request_text(request, name, NULL);
    return !text || g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, number, NULL) ||
           fail(error, ERR_INVALID, "error parsing %s: it must be a whole number", name);
}

bool file_reader_offset(const Request *request, int64_t *offset, GError **error)
{
    *offset = 0;
    return file_reader_number(request, "offset", offset, error) &&
           (*offset >= 0 ||
            fail(error, ERR_INVALID, "error parsing offset: it must not be negative"));
}

bool file_reader_is_from_end(const Request *request)
{
    return g_str_equal(request_text(request, "origin", ""), "end");
}

bool file_reader_start(const Request *request, int64_t size, int64_t *start, GError **error)
{
    if (!file_reader_offset(request, start, error))
        return false;
    if (!file_reader_is_from_end(request))
        return g_str_equal(request_text(request, "origin", "start"), "start") ||
               fail(error, ERR_INVALID, "origin must be start or end");
    *start = MAX(size - *start, 0);
    return true;
}

void file_reader_clear(FileReader *reader)
{
    G_GNUC_UNUSED g_auto(Fd) file = fd_steal(&reader->file);
    g_clear_pointer(&reader->name, g_free);
}

static void end_frame(const FileReader *reader, GString *out)
{
    g_autoptr(Json) name = json_object_new_string(reader->name);
    g_string_append_printf(out, "\",\"File\":%s", js_text(name));
    if (reader->offset)
        g_string_append_printf(out, ",\"Offset\":%" PRId64, reader->offset);
    g_string_append_c(out, '}');
}

Flow file_reader_read(FileReader *reader, int64_t most, GString *out)
{
    char chunk[CHUNK_SIZE];
    const ssize_t size = pread(reader->file, chunk, (size_t)MIN(most, CHUNK_SIZE), reader->offset);
    if (size <= 0)
        return size == 0 ? FLOW_END : FLOW_BROKEN;
    reader->offset += size;
    if (!reader->name) {
        g_string_append_len(out, chunk, size);
    } else {
        text_append_base64(g_string_append(out, "{\"Data\":\""), chunk, (size_t)size);
        end_frame(reader, out);
    }
    return FLOW_MORE;
}

void file_reader_event(const FileReader *reader, const char *event, GString *out)
{
    g_string_append_printf(out, "{\"FileEvent\":\"%s", event);
    end_frame(reader, out);
}
