#include "http/reply.h"

#include "base/clock.h"
#include "base/json_text.h"

#include <inttypes.h>
#include <zlib.h>

static const char json_content[] = "application/json";

Reply *reply_new(void)
{
    Reply *reply = g_atomic_rc_box_new0(Reply);
    reply->status = 200;
    reply->headers = g_string_sized_new(255);
    reply->body = g_string_new(NULL);
    reply->topics = g_ptr_array_new_with_free_func(g_free);
    return reply;
}

Reply *reply_ref(Reply *reply)
{
    return g_atomic_rc_box_acquire(reply);
}

static void clear(void *data)
{
    Reply *reply = data;
    g_string_free(reply->headers, TRUE);
    g_string_free(reply->body, TRUE);
    g_ptr_array_unref(reply->topics);
}

void reply_unref(Reply *reply)
{
    g_atomic_rc_box_release_full(reply, clear);
}

void reply_json(Reply *reply, const char *json)
{
    reply->content_type = json_content;
    js_compact(reply->body, json);
}

void reply_header(Reply *reply, const char *name, const char *value)
{
    g_string_append(g_string_append(reply->headers, name), ": ");
    for (; *value; value++) {
        if (g_ascii_iscntrl(*value))
            g_string_append_printf(reply->headers, "%%%02X", *value);
        else
            g_string_append_c(reply->headers, *value);
    }
    g_string_append(reply->headers, "\r\n");
}

void reply_read_at(Reply *reply, int64_t index)
{
    reply->index_kind = INDEX_READ;
    reply->index = index;
}

void reply_written_at(Reply *reply, int64_t index)
{
    reply->index_kind = INDEX_WRITTEN;
    reply->index = index;
}

void reply_watch(Reply *reply, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_ptr_array_add(reply->topics, g_strdup_vprintf(format, args));
    va_end(args);
}

void reply_stream(Reply *reply, int64_t cursor, bool has_more)
{
    reply->content_type = json_content;
    reply->goes_on = true;
    reply->cursor = cursor;
    reply->has_more = has_more;
}

void reply_redirect(Reply *reply, const char *location)
{
    reply->status = 307;
    reply_header(reply, "Location", location);
}

void reply_fail(Reply *reply, int status, const char *message)
{
    reply->status = status;
    reply->goes_on = false;
    reply->content_type = *message ? "text/plain; charset=utf-8" : NULL;
    g_string_truncate(reply->headers, 0);
    g_string_assign(reply->body, message);
    if (status != ERR_NOT_FOUND)
        reply->index_kind = INDEX_NONE;
    if (status == ERR_UNAVAILABLE || status == ERR_TOO_MANY)
        reply_header(reply, "Retry-After", "1");
}

static void replace_body(Reply *reply, GString *body)
{
    g_string_free(reply->body, TRUE);
    reply->body = body;
}

static GString *indented(const GString *json)
{
    GString *out = g_string_sized_new(2 * json->len);
    js_indent(out, json->str);
    return out;
}

static GString *gzipped(const GString *plain)
{
    enum { GZIP_FORMAT = 16, MEMORY_LEVEL = 8, STEP = 1 << 16 };
    z_stream stream = {.next_in = (Bytef *)plain->str, .avail_in = (uInt)plain->len};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_FORMAT, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");

    GString *out = g_string_new(NULL);
    Bytef block[STEP];
    for (int status = Z_OK; status == Z_OK;) {
        stream.next_out = block;
        stream.avail_out = sizeof block;
        status = deflate(&stream, Z_FINISH);
        g_string_append_len(out, (const char *)block, stream.next_out - block);
    }
    deflateEnd(&stream);
    return out;
}

static void encode_body(Reply *reply, const Request *request)
{
    const char *pretty = request_param(request, "pretty");
    if (pretty && !g_str_equal(pretty, "0"))
        replace_body(reply, indented(reply->body));
    if (request->takes_gzip) {
        replace_body(reply, gzipped(reply->body));
        reply_header(reply, "Content-Encoding", "gzip");
    }
}

/* nginx sends the status line as it is given, and a line needs its reason. */
static const char *reason_for(int status)
{
    switch (status) {
    case 200:
        return "OK";
    case 204:
        return "No Content";
    case 307:
        return "Temporary Redirect";
    case ERR_INVALID:
        return "Bad Request";
    case ERR_DENIED:
        return "Forbidden";
    case ERR_NOT_FOUND:
        return "Not Found";
    case ERR_METHOD:
        return "Method Not Allowed";
    case ERR_CONFLICT:
        return "Conflict";
    case ERR_TOO_LARGE:
        return "Content Too Large";
    case ERR_URI_TOO_LONG:
        return "URI Too Long";
    case ERR_TOO_MANY:
        return "Too Many Requests";
    case ERR_UNAVAILABLE:
        return "Service Unavailable";
    default:
        return "Internal Server Error";
    }
}

void reply_finish(Reply *reply, const Request *request)
{
    if (request && reply->content_type == json_content && !reply->goes_on)
        encode_body(reply, request);
    if (request && g_str_has_prefix(request->path, "/v1/client/")) {
        reply_header(reply, "Vary", "Origin");
        if (request->origin)
            reply_header(reply, "Access-Control-Allow-Origin", "*");
    }
    if (reply->content_type)
        reply_header(reply, "Content-Type", reply->content_type);
    g_string_append_printf(reply->headers, "Status: %d %s\r\nVary: Accept-Encoding\r\n",
                           reply->status, reason_for(reply->status));
    if (reply->goes_on)
        g_string_append(reply->headers, "X-Accel-Buffering: no\r\n\r\n");
    else
        g_string_append_printf(reply->headers, "Content-Length: %zu\r\n\r\n", reply->body->len);

    /* A string doubles as it grows, and the cache counts only what it holds. */
    if (reply->may_be_kept)
        reply->body->str =
            g_realloc(reply->body->str, reply->body->allocated_len = reply->body->len + 1);
}

size_t reply_stamp(const Reply *reply, Stamp stamp, char lines[STAMP_SIZE])
{
    if (reply->index_kind == INDEX_NONE)
        return 0;
    if (reply->index_kind == INDEX_WRITTEN)
        return (size_t)g_snprintf(lines, STAMP_SIZE, "X-Nomad-Index: %" PRId64 "\r\n", stamp.index);
    return (size_t)g_snprintf(lines, STAMP_SIZE,
                              "X-Nomad-Index: %" PRId64 "\r\nX-Nomad-Knownleader: true\r\n"
                              "X-Nomad-Lastcontact: %" PRId64 "\r\n",
                              stamp.index, stamp.lag / MILLISECOND);
}
