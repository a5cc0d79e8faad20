#include "worker/fastcgi/writer.h"

#include "http/reply_memory.h"
#include "http/reply_reader.h"

#include <errno.h>
#include <fastcgi.h>
#include <string.h>
#include <sys/socket.h>

/* A burst is the records that are laid out at one time. Its last record may be followed by the two
 * that close the request, which take three vectors. */
enum { BURST_RECORDS = 4, BURST_VECTORS = 256, CLOSING_RECORDS = 2, CLOSING_VECTORS = 3 };

/* After this many the loop turns to others, however fast the reader is. */
enum { BURSTS_IN_TURN = 4 };

struct Writer {
    Reply *reply;
    int request_id;
    bool ends;
    ReplyReader body;
    struct iovec head[2]; /* what is left of the stamp, and of the reply's headers */
    struct iovec part;    /* what is left of the body's current part */
    bool is_last_burst;
    int64_t counted; /* in the reply memory, once it has had to wait */
    char stamp[STAMP_SIZE];

    size_t header_count;
    size_t room;  /* in the last record */
    size_t count; /* of vectors */
    size_t sent;
    FCGI_Header headers[BURST_RECORDS + CLOSING_RECORDS];
    struct iovec vectors[BURST_VECTORS + CLOSING_VECTORS]; /* a header, then its content */
};

static void add_header(Writer *writer, unsigned char type)
{
    FCGI_Header *header = &writer->headers[writer->header_count++];
    *header = (FCGI_Header){.version = FCGI_VERSION_1,
                            .type = type,
                            .requestIdB1 = (unsigned char)(writer->request_id >> 8),
                            .requestIdB0 = (unsigned char)writer->request_id};
    writer->vectors[writer->count++] = (struct iovec){header, sizeof *header};
    writer->room = FCGI_MAX_LENGTH;
}

static void add_content(Writer *writer, const void *content, size_t size)
{
    writer->vectors[writer->count++] = (struct iovec){(void *)content, size};
    writer->room -= size;
    FCGI_Header *header = &writer->headers[writer->header_count - 1];
    header->contentLengthB1 = (unsigned char)((FCGI_MAX_LENGTH - writer->room) >> 8);
    header->contentLengthB0 = (unsigned char)(FCGI_MAX_LENGTH - writer->room);
}

static void skip(struct iovec *vector, size_t size)
{
    *vector = (struct iovec){(char *)vector->iov_base + size, vector->iov_len - size};
}

/* Moves as much of the text into the burst as fits, and tells whether that was all. */
static bool add_output(Writer *writer, struct iovec *text)
{
    while (text->iov_len) {
        if (writer->count + 2 > BURST_VECTORS ||
            (!writer->room && writer->header_count == BURST_RECORDS))
            return false;
        if (!writer->room)
            add_header(writer, FCGI_STDOUT);
        const size_t size = MIN(text->iov_len, writer->room);
        add_content(writer, text->iov_base, size);
        skip(text, size);
    }
    return true;
}

static bool take_part(Writer *writer)
{
    const char *text = NULL;
    size_t size = 0;
    if (!writer->reply || !reply_reader_next(&writer->body, &text, &size))
        return false;
    writer->part = (struct iovec){(void *)text, size};
    return true;
}

/* The reader writes each indented part over the last, so a burst has only one of those. */
static void lay_out_burst(Writer *writer)
{
    static const FCGI_EndRequestBody complete = {.protocolStatus = FCGI_REQUEST_COMPLETE};
    writer->header_count = writer->room = writer->count = writer->sent = 0;
    if (!add_output(writer, &writer->head[0]) || !add_output(writer, &writer->head[1]))
        return;
    while (writer->part.iov_len || take_part(writer))
        if (!add_output(writer, &writer->part) || writer->reply->is_indented_late)
            return;

    writer->is_last_burst = true;
    if (writer->ends) {
        add_header(writer, FCGI_STDOUT);
        add_header(writer, FCGI_END_REQUEST);
        add_content(writer, &complete, sizeof complete);
    }
}

Writer *writer_new(int request_id, Reply *reply, const Stamp *stamp, bool ends)
{
    Writer *writer = g_new(Writer, 1);
    memset(writer, 0, offsetof(Writer, headers));
    writer->request_id = request_id;
    writer->ends = ends;
    if (reply) {
        writer->reply = reply_ref(reply);
        writer->body = reply_reader_new(reply->chunks, reply->is_indented_late);
        reply->senders++;
    }
    if (reply && stamp) {
        writer->head[0] = (struct iovec){writer->stamp, reply_stamp(reply, *stamp, writer->stamp)};
        writer->head[1] = (struct iovec){reply->headers->str, reply->headers->len};
    }
    return writer;
}

static void advance(Writer *writer, size_t size)
{
    for (; writer->sent < writer->count; writer->sent++) {
        struct iovec *vector = &writer->vectors[writer->sent];
        if (size < vector->iov_len) {
            skip(vector, size);
            return;
        }
        size -= vector->iov_len;
    }
}

static SendResult send_later(Writer *writer)
{
    if (!writer->counted) {
        const GString *block = writer->body.block;
        writer->counted = (int64_t)(sizeof *writer + (block ? block->allocated_len : 0));
        reply_memory_count(writer->counted);
        reply_memory_count_senders(1);
    }
    return SEND_AGAIN;
}

SendResult writer_send(Writer *writer, int fd)
{
    for (int bursts = 0; writer->sent < writer->count || !writer->is_last_burst;) {
        if (writer->sent == writer->count) {
            if (bursts++ == BURSTS_IN_TURN)
                return send_later(writer);
            lay_out_burst(writer);
            continue;
        }
        const struct msghdr message = {.msg_iov = writer->vectors + writer->sent,
                                       .msg_iovlen = writer->count - writer->sent};
        const ssize_t size = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN ? send_later(writer) : SEND_FAILED;
        advance(writer, (size_t)size);
    }
    return SEND_DONE;
}

void writer_free(Writer *writer)
{
    if (writer->reply)
        writer->reply->senders--;
    g_clear_pointer(&writer->reply, reply_unref);
    reply_reader_clear(&writer->body);
    if (writer->counted) {
        reply_memory_count(-writer->counted);
        reply_memory_count_senders(-1);
    }
    g_free(writer);
}
