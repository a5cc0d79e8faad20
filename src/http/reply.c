#include "http/reply.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "http/reply_memory.h"
#include "http/reply_reader.h"

#include <inttypes.h>
#include <zlib.h>

static const char json_content[] = "application/json";

Reply *reply_new(void)
{
    Reply *reply = g_atomic_rc_box_new0(Reply);
    reply->status = 200;
    reply->headers = g_string_sized_new(255);
    reply->chunks = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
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
    g_ptr_array_unref(reply->chunks);
    g_ptr_array_unref(reply->topics);
    g_clear_error(&reply->overflow);
    reply_memory_count(-(int64_t)reply->overhead);
}

void reply_unref(Reply *reply)
{
    g_atomic_rc_box_release_full(reply, clear);
}

static void drop_chunks(Reply *reply)
{
    g_ptr_array_set_size(reply->chunks, 0);
    reply->size = 0;
}

/* Whether the reply may take that many more bytes. If not, it lets go of its body at once. */
static bool find_room(Reply *reply, size_t size)
{
    if (!reply->overflow && reply->size + size > SMALL_REPLY &&
        !reply_memory_await(size, &reply->overflow))
        drop_chunks(reply);
    return !reply->overflow;
}

static void add_chunk(Reply *reply, GBytes *chunk)
{
    if (reply->overflow) {
        g_bytes_unref(chunk);
        return;
    }
    reply->size += g_bytes_get_size(chunk);
    g_ptr_array_add(reply->chunks, chunk);
}

static void add_copy(Reply *reply, const char *text, size_t size)
{
    if (size && find_room(reply, size))
        add_chunk(reply, reply_memory_copy(text, size));
}

/* A string doubles as it grows. The copy has the size that is counted. */
static void end_chunk(Reply *reply)
{
    add_copy(reply, reply->body->str, reply->body->len);
    g_string_truncate(reply->body, 0);
}

void reply_json(Reply *reply, const char *json)
{
    reply->content_type = json_content;
    if (reply->body->len >= SMALL_REPLY)
        end_chunk(reply);
    js_compact(reply->body, json);
}

void reply_share(Reply *reply, GBytes *json)
{
    reply->content_type = json_content;
    end_chunk(reply);
    add_chunk(reply, json);
}

void reply_header(Reply *reply, const char *name, const char *value)
{
    g_string_append(reply->headers, name);
    g_string_append(reply->headers, ": ");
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

void reply_read_tables_at(Reply *reply, TopicSet tables, int64_t index)
{
    reply_read_at(reply, index);
    reply->index_tables = tables;
}

void reply_written_at(Reply *reply, int64_t index)
{
    reply->index_kind = INDEX_WRITTEN;
    reply->index = index;
}

void reply_watch(Reply *reply, Topic topic, const char *key)
{
    g_ptr_array_add(reply->topics, topic_format(topic, key));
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
    drop_chunks(reply);
    g_string_assign(reply->body, message);
    g_clear_error(&reply->overflow); /* which `message` may be a part of */
    reply->is_indented_late = false;
    if (status != ERR_NOT_FOUND)
        reply->index_kind = INDEX_NONE;
    if (status == ERR_UNAVAILABLE || status == ERR_TOO_MANY)
        reply_header(reply, "Retry-After", "1");
}

/* Leaves the reply without a body. The caller owns the chunks. */
static GPtrArray *take_chunks(Reply *reply)
{
    GPtrArray *chunks = reply->chunks;
    reply->chunks = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    reply->size = 0;
    return chunks;
}

/* Gives the length of the indented body. Only a small one is kept in that form. */
static size_t indent_body(Reply *reply)
{
    g_auto(ReplyReader) reader = reply_reader_new(reply->chunks, true);
    const char *text = NULL;
    size_t length = 0;
    for (size_t size; reply_reader_next(&reader, &text, &size);)
        if ((length += size) <= SMALL_REPLY)
            g_string_append_len(reply->body, text, (gssize)size);

    reply->is_indented_late = length > SMALL_REPLY;
    if (reply->is_indented_late)
        g_string_truncate(reply->body, 0);
    else
        drop_chunks(reply);
    end_chunk(reply);
    return length;
}

/* An empty text ends the stream. */
static void deflate_into(Reply *reply, z_stream *stream, const char *text, size_t size)
{
    Bytef block[1 << 16];
    stream->next_in = (Bytef *)text;
    stream->avail_in = (uInt)size;
    do {
        stream->next_out = block;
        stream->avail_out = sizeof block;
        deflate(stream, size ? Z_NO_FLUSH : Z_FINISH);
        g_string_append_len(reply->body, (const char *)block, stream->next_out - block);
        if (reply->body->len >= SMALL_REPLY)
            end_chunk(reply);
    } while (!stream->avail_out);
}

/* Compressing is too slow for the loop, so the result is held, and counted. */
static void gzip_body(Reply *reply, bool indents)
{
    enum { GZIP_FORMAT = 16, MEMORY_LEVEL = 8 };
    z_stream stream = {0};
    if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + GZIP_FORMAT, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        g_error("out of memory");

    g_autoptr(GPtrArray) plain = take_chunks(reply);
    g_auto(ReplyReader) reader = reply_reader_new(plain, indents);
    const char *text = NULL;
    for (size_t size; !reply->overflow && reply_reader_next(&reader, &text, &size);)
        deflate_into(reply, &stream, text, size);
    deflate_into(reply, &stream, "", 0);
    deflateEnd(&stream);
    end_chunk(reply);
    reply_header(reply, "Content-Encoding", "gzip");
}

/* Gives the length of the body as it will be sent. */
static size_t encode_body(Reply *reply, const Request *request)
{
    if (!request || reply->content_type != json_content || reply->goes_on || !reply->size)
        return reply->size;
    const char *pretty = request_param(request, "pretty");
    const bool indents = pretty && !g_str_equal(pretty, "0");
    if (request->takes_gzip)
        gzip_body(reply, indents);
    else if (indents)
        return indent_body(reply);
    return reply->size;
}

/* Gives its length. The array of chunks counts too: a list that shares every row takes no more. */
static size_t finish_body(Reply *reply, const Request *request)
{
    end_chunk(reply);
    size_t length = encode_body(reply, request);
    const size_t pointers = 2 * sizeof(GBytes *) * reply->chunks->len;
    if (find_room(reply, pointers)) {
        reply_memory_count((int64_t)(reply->overhead = pointers));
    } else {
        reply_fail(reply, error_status(reply->overflow), reply->overflow->message);
        end_chunk(reply);
        length = reply->size;
    }
    g_string_free(g_steal_pointer(&reply->body), TRUE);
    return length;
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

static uint32_t checksum_of(const GPtrArray *chunks)
{
    uLong sum = 0;
    for (guint i = 0; i < chunks->len; i++) {
        size_t size = 0;
        const Bytef *bytes = g_bytes_get_data(chunks->pdata[i], &size);
        sum = crc32_z(sum, bytes, size);
    }
    return (uint32_t)sum;
}

void reply_identify(Reply *reply, const void *bytes, size_t size)
{
    reply->checksum = (uint32_t)crc32_z(0, bytes, size);
    reply->is_identified = true;
}

void reply_finish(Reply *reply, const Request *request)
{
    const size_t length = finish_body(reply, request);
    if (reply->index_kind == INDEX_READ && !(reply->is_identified && reply->status == 200))
        reply->checksum = checksum_of(reply->chunks);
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
        g_string_append_printf(reply->headers, "Content-Length: %zu\r\n\r\n", length);
}

size_t reply_stamp(const Reply *reply, Stamp stamp, char lines[STAMP_SIZE])
{
    if (reply->index_kind == INDEX_NONE)
        return 0;
    if (reply->index_kind == INDEX_WRITTEN)
        return (size_t)g_snprintf(lines, STAMP_SIZE, "X-Nomad-Index: %" PRId64 "\r\n", stamp.index);
    return (size_t)g_snprintf(lines, STAMP_SIZE,
                              "X-Nomad-Index: %" PRId64 "\r\nX-Nomad-Knownleader: %s\r\n"
                              "X-Nomad-Lastcontact: %" PRId64 "\r\n",
                              stamp.index, stamp.is_leaderless ? "false" : "true",
                              stamp.lag / MILLISECOND);
}
