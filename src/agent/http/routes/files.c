/* Listing and reading an allocation's files. */
#include "agent/http/file_reader.h"
#include "agent/http/media_type.h"
#include "agent/http/routes/routes.h"
#include "base/text.h"

#include <fcntl.h>

enum { MOST_ENTRIES = 200 * 1000 };

static Fd open_named(const AgentRequest *request, const char *fallback, struct stat *status,
                     GError **error)
{
    const char *path = request_text(request->http, "path", fallback);
    if (!path) {
        fail(error, ERR_INVALID, "must provide a file name");
        return -1;
    }
    g_auto(Fd) root = agent_request_open_directory(request, NULL, error);
    return root < 0 ? -1 : file_reader_open(root, path, status, error);
}

/* A file mode as Go prints it, such as "drwxr-xr-x". */
static char *mode_text(mode_t mode)
{
    const struct {
        bool holds;
        char mark;
    } marks[] = {
        {S_ISDIR(mode), 'd'},  {S_ISLNK(mode), 'L'},  {S_ISBLK(mode) || S_ISCHR(mode), 'D'},
        {S_ISFIFO(mode), 'p'}, {S_ISSOCK(mode), 'S'}, {mode & S_ISUID, 'u'},
        {mode & S_ISGID, 'g'}, {S_ISCHR(mode), 'c'},  {mode & S_ISVTX, 't'}};
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(marks); i++)
        if (marks[i].holds)
            g_string_append_c(text, marks[i].mark);
    g_string_append(text, text->len ? "" : "-");
    for (int bit = 0; bit < 9; bit++)
        g_string_append_c(text, mode & (S_IRUSR >> bit) ? "rwx"[bit % 3] : '-');
    return g_string_free(text, FALSE);
}

static Json *describe(const char *name, const struct stat *status)
{
    g_autofree char *text = g_utf8_make_valid(name, -1);
    g_autofree char *mode = mode_text(status->st_mode);
    g_autofree char *time =
        clock_format(CLAMP(status->st_mtim.tv_sec, 0, INT64_MAX / SECOND - 1) * SECOND +
                     status->st_mtim.tv_nsec);
    Json *entry = json_object_new_object();
    js_set_string(entry, "FileMode", mode);
    js_set_bool(entry, "IsDir", S_ISDIR(status->st_mode));
    js_set_string(entry, "ModTime", time);
    js_set_string(entry, "Name", text);
    js_set_int(entry, "Size", status->st_size);
    return entry;
}

bool serve_ls(AgentRequest *request, GError **error)
{
    struct stat status;
    g_auto(Fd) directory = open_named(request, "/", &status, error);
    if (directory < 0)
        return false;
    if (!S_ISDIR(status.st_mode))
        return fail(error, ERR_INVALID, "not a directory");
    g_autoptr(GPtrArray) names = directory_names(directory, MOST_ENTRIES);
    if (!names)
        return fail(error, ERR_TOO_LARGE, "the directory is over the limit of %d entries",
                    MOST_ENTRIES);

    g_autoptr(Json) entries = json_object_new_array();
    for (guint i = 0; i < names->len; i++)
        if (fstatat(directory, names->pdata[i], &status, AT_SYMLINK_NOFOLLOW) == 0)
            js_append(entries, describe(names->pdata[i], &status));
    agent_request_reply_json(request, entries);
    return true;
}

static const char *content_type_of(Fd file, const struct stat *status)
{
    char start[MEDIA_TYPE_BYTES];
    const ssize_t size = S_ISREG(status->st_mode) ? pread(file, start, sizeof start, 0) : 0;
    return size > 0 ? media_type_of(start, (size_t)size) : MEDIA_BINARY;
}

bool serve_stat(AgentRequest *request, GError **error)
{
    struct stat status;
    g_auto(Fd) file = open_named(request, NULL, &status, error);
    if (file < 0)
        return false;
    g_autofree char *path =
        g_strconcat("/", request->grant->alloc_id, "/", request_param(request->http, "path"), NULL);
    g_autofree char *clean = g_canonicalize_filename(path, "/");
    g_autofree char *name = g_path_get_basename(clean);
    g_autoptr(Json) entry = describe(name, &status);
    js_set_string(entry, "ContentType",
                  g_str_has_suffix(name, ".json") ? "application/json"
                                                  : content_type_of(file, &status));
    agent_request_reply_json(request, entry);
    return true;
}

typedef struct {
    FileReader reader;
    int64_t end;
    char *first_path; /* where the file was at first, if it is followed; otherwise NULL */
} FileStream;

static void free_stream(void *data)
{
    FileStream *stream = data;
    file_reader_clear(&stream->reader);
    g_free(stream->first_path);
    g_free(stream);
}

static Flow read_more(void *data, GString *out)
{
    FileStream *stream = data;
    FileReader *reader = &stream->reader;

    /* This comes before the read, so that what was written before the file went is still sent. */
    g_autofree char *current_path =
        stream->first_path ? file_reader_current_path(reader->file) : NULL;
    const Flow flow = file_reader_read(reader, stream->end - reader->offset, out);
    struct stat status;
    if (flow != FLOW_END || !current_path || fstat(reader->file, &status) != 0)
        return flow;

    if (!g_str_equal(current_path, stream->first_path)) {
        file_reader_event(reader, "file deleted", out);
        return FLOW_END;
    }
    if (status.st_size < reader->offset) {
        reader->offset = 0;
        file_reader_event(reader, "file truncated", out);
    }
    return FLOW_IDLE;
}

/* Opens the file that the request names, as the request's stream. The request owns the result. */
static FileStream *open_stream(AgentRequest *request, struct stat *status, GError **error)
{
    g_auto(Fd) file = open_named(request, NULL, status, error);
    if (file < 0)
        return NULL;
    g_autofree char *excerpt = text_excerpt(request_param(request->http, "path"));
    if (!S_ISREG(status->st_mode)) {
        fail(error, ERR_INVALID, "file %s is %s", excerpt,
             S_ISDIR(status->st_mode) ? "a directory" : "not a plain file");
        return NULL;
    }
    FileStream *stream = g_new(FileStream, 1);

    /* A browser must not take a task's file for a page or a document of this origin. */
    const bool is_text =
        !status->st_size || g_str_has_prefix(content_type_of(file, status), "text/");
    request->content_type = is_text ? MEDIA_TEXT : MEDIA_BINARY;
    *stream = (FileStream){{fd_steal(&file)}, INT64_MAX};
    request->stream = (Stream){read_more, free_stream, stream};
    return stream;
}

bool serve_cat(AgentRequest *request, GError **error)
{
    return open_stream(request, &(struct stat){0}, error) != NULL;
}

bool serve_readat(AgentRequest *request, GError **error)
{
    struct stat status;
    int64_t offset = 0, limit = 0;
    FileStream *stream = open_stream(request, &status, error);
    if (!stream || !file_reader_number(request->http, "limit", &limit, error) ||
        !file_reader_offset(request->http, &offset, error))
        return false;
    stream->reader.offset = MIN(offset, status.st_size);
    if (limit > 0)
        stream->end = stream->reader.offset + MIN(limit, status.st_size);
    return true;
}

bool serve_stream(AgentRequest *request, GError **error)
{
    struct stat status;
    FileStream *stream = open_stream(request, &status, error);
    bool follows = true;
    if (!stream || !request_bool(request->http, "follow", &follows, error))
        return false;
    request->stream.has_heartbeat = true;
    stream->first_path = follows ? file_reader_current_path(stream->reader.file) : NULL;
    stream->reader.name = g_strdup(request_param(request->http, "path"));
    request->content_type = "application/json";
    return file_reader_start(request->http, status.st_size, &stream->reader.offset, error);
}
