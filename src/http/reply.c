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
    reply->pieces = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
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
    if (reply->body)
        g_string_free(reply->body, TRUE);
    g_ptr_array_unref(reply->pieces);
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

static void add_piece(Reply *reply, GBytes *piece)
{
    reply->size += g_bytes_get_size(piece);
    g_ptr_array_add(reply->pieces, piece);
}

/* A string doubles as it grows. The copy has the size that the cache counts. */
static void end_piece(Reply *reply)
{
    if (reply->body->len)
        add_piece(reply, g_bytes_new(reply->body->str, reply->body->len));
    g_string_truncate(reply->body, 0);
}

static void drop_pieces(Reply *reply)
{
    g_ptr_array_set_size(reply->pieces, 0);
    reply->size = 0;
}

void reply_share(Reply *reply, GBytes *json)
{
    reply->content_type = json_content;
    end_piece(reply);
    add_piece(reply, json);
}

Digest reply_digest(Reply *reply)
{
    end_piece(reply);
    return digest_of_pieces(reply->pieces);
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
    drop_pieces(reply);
    g_string_assign(reply->body, message);
    if (status != ERR_NOT_FOUND)
        reply->index_kind = INDEX_NONE;
    if (status == ERR_UNAVAILABLE || status == ERR_TOO_MANY)
        reply_header(reply, "Retry-After", "1");
}

/* The body as one string, which the caller then owns. */
static GString *take_body(Reply *reply)
{
    GString *whole = g_string_sized_new(reply->size + reply->body->len);
    end_piece(reply);
    for (guint i = 0; i < reply->pieces->len; i++)
        g_string_append_len(whole, g_bytes_get_data(reply->pieces->pdata[i], NULL),
                            (gssize)g_bytes_get_size(reply->pieces->pdata[i]));
    drop_pieces(reply);
    return whole;
}

static void indent_body(Reply *reply)
{
    g_autoptr(GString) compact = take_body(reply);
    js_indent(reply->body, compact->str);
}

static void deflate_into(GString *out, z_stream *stream, GBytes *piece, bool is_last)
{
    Bytef block[1 << 16];
    stream->next_in = (Bytef *)g_bytes_get_data(piece, NULL);
    stream->avail_in = (uInt)g_bytes_get_size(piece);
    do {
        stream->next_out = block;
        stream->avail_out = sizeof block;
        deflate(stream, is_last ? Z_FINISH : Z_NO_FLUSH);
        g_string_append_len(out, (const char *)block, stream->next_out - block);
    } while (!stream->avail_out);
}

static void gzip_body(Reply *reply)
{
    enum { GZIP_FORMAT = 16, MEMORY_LEVEL = 8 };
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_FORMAT, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");

    end_piece(reply);
    const guint count = reply->pieces->len;
    for (guint i = 0; i < count; i++)
        deflate_into(reply->body, &stream, reply->pieces->pdata[i], i + 1 == count);
    deflateEnd(&stream);
    drop_pieces(reply);
    reply_header(reply, "Content-Encoding", "gzip");
}

static void encode_body(Reply *reply, const Request *request)
{
    const char *pretty = request_param(request, "pretty");
    if (pretty && !g_str_equal(pretty, "0"))
        indent_body(reply);
    if (request->takes_gzip && reply->size + reply->body->len)
        gzip_body(reply);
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
    end_piece(reply);
    g_string_free(g_steal_pointer(&reply->body), TRUE);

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
        g_string_append_printf(reply->headers, "Content-Length: %zu\r\n\r\n", reply->size);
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
