#include "agent/http/file_reader.h"

#include "base/os/safe_path.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

enum { PIECE = 96 << 10 };

/* The path is clean, and starts with a slash. */
static bool is_secret(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path + 1, "/", 4);
    return names[0] && names[1] && !g_ascii_strcasecmp(names[1], "secrets");
}

char *reading_place(Fd file)
{
    g_autofree char *link = g_strdup_printf("/proc/self/fd/%d", file);
    return g_file_read_link(link, NULL);
}

static bool leads_to_secret(Fd root, Fd found)
{
    g_autofree char *base = reading_place(root), *place = reading_place(found);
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

Fd reading_open(Fd root, const char *path, struct stat *status, GError **error)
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

bool reading_number(const Request *request, const char *name, int64_t *number, GError **error)
{
    const char *text = request_text(request, name, NULL);
    return !text || g_ascii_string_to_signed(text, 10, INT64_MIN, INT64_MAX, number, NULL) ||
           fail(error, ERR_INVALID, "error parsing %s: it must be a whole number", name);
}

bool reading_offset(const Request *request, int64_t *offset, GError **error)
{
    *offset = 0;
    return reading_number(request, "offset", offset, error) &&
           (*offset >= 0 ||
            fail(error, ERR_INVALID, "error parsing offset: it must not be negative"));
}

bool reading_is_from_end(const Request *request)
{
    return g_str_equal(request_text(request, "origin", ""), "end");
}

bool reading_start(const Request *request, int64_t size, int64_t *start, GError **error)
{
    if (!reading_offset(request, start, error))
        return false;
    if (!reading_is_from_end(request))
        return g_str_equal(request_text(request, "origin", "start"), "start") ||
               fail(error, ERR_INVALID, "origin must be start or end");
    *start = MAX(size - *start, 0);
    return true;
}

void cursor_clear(Cursor *cursor)
{
    G_GNUC_UNUSED g_auto(Fd) file = fd_steal(&cursor->file);
    g_clear_pointer(&cursor->name, g_free);
}

static void end_frame(const Cursor *cursor, GString *out)
{
    g_autoptr(Json) name = json_object_new_string(cursor->name);
    g_string_append_printf(out, "\",\"File\":%s", js_text(name));
    if (cursor->offset)
        g_string_append_printf(out, ",\"Offset\":%" PRId64, cursor->offset);
    g_string_append_c(out, '}');
}

Flow cursor_read(Cursor *cursor, int64_t most, GString *out)
{
    char piece[PIECE];
    const ssize_t size = pread(cursor->file, piece, (size_t)MIN(most, PIECE), cursor->offset);
    if (size <= 0)
        return size == 0 ? FLOW_END : FLOW_BROKEN;
    cursor->offset += size;
    if (!cursor->name) {
        g_string_append_len(out, piece, size);
    } else {
        text_append_base64(g_string_append(out, "{\"Data\":\""), piece, (size_t)size);
        end_frame(cursor, out);
    }
    return FLOW_MORE;
}

void cursor_tell(const Cursor *cursor, const char *event, GString *out)
{
    g_string_append_printf(out, "{\"FileEvent\":\"%s", event);
    end_frame(cursor, out);
}
