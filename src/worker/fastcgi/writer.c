#include "worker/fastcgi/writer.h"

#include "http/reply_memory.h"
#include "http/reply_reader.h"

#include <errno.h>
#include <fastcgi.h>
#include <string.h>
#include <sys/socket.h>

/* A batch is the records that are laid out at one time. Its last record may be followed by the two
 * that close the request, which take three vectors. */
enum { BATCH_RECORDS = 4, BATCH_VECTORS = 256, CLOSING_RECORDS = 2, CLOSING_VECTORS = 3 };

/* After this many the loop turns to others, however fast the reader is. */
enum { BATCHES_IN_TURN = 4 };

struct Records {
    Reply *reply;
    int request_id;
    bool ends;
    ReplyReader body;
    struct iovec head[2]; /* what is left of the stamp, and of the reply's headers */
    struct iovec part;    /* what is left of the body's current part */
    bool is_last_batch;
    int64_t counted; /* in the reply memory, once it has had to wait */
    char stamp[STAMP_SIZE];

    size_t header_count;
    size_t room;  /* in the last record */
    size_t count; /* of vectors */
    size_t sent;
    FCGI_Header headers[BATCH_RECORDS + CLOSING_RECORDS];
    struct iovec vectors[BATCH_VECTORS + CLOSING_VECTORS]; /* a header, then its content */
};

static void add_header(Records *records, unsigned char type)
{
    FCGI_Header *header = &records->headers[records->header_count++];
    *header = (FCGI_Header){.version = FCGI_VERSION_1,
                            .type = type,
                            .requestIdB1 = (unsigned char)(records->request_id >> 8),
                            .requestIdB0 = (unsigned char)records->request_id};
    records->vectors[records->count++] = (struct iovec){header, sizeof *header};
    records->room = FCGI_MAX_LENGTH;
}

static void add_content(Records *records, const void *content, size_t size)
{
    records->vectors[records->count++] = (struct iovec){(void *)content, size};
    records->room -= size;
    FCGI_Header *header = &records->headers[records->header_count - 1];
    header->contentLengthB1 = (unsigned char)((FCGI_MAX_LENGTH - records->room) >> 8);
    header->contentLengthB0 = (unsigned char)(FCGI_MAX_LENGTH - records->room);
}

static void skip(struct iovec *vector, size_t size)
{
    *vector = (struct iovec){(char *)vector->iov_base + size, vector->iov_len - size};
}

/* Moves as much of the text into the batch as fits, and tells whether that was all. */
static bool add_output(Records *records, struct iovec *text)
{
    while (text->iov_len) {
        if (records->count + 2 > BATCH_VECTORS ||
            (!records->room && records->header_count == BATCH_RECORDS))
            return false;
        if (!records->room)
            add_header(records, FCGI_STDOUT);
        const size_t size = MIN(text->iov_len, records->room);
        add_content(records, text->iov_base, size);
        skip(text, size);
    }
    return true;
}

static bool take_part(Records *records)
{
    const char *text = NULL;
    size_t size = 0;
    if (!records->reply || !reply_reader_next(&records->body, &text, &size))
        return false;
    records->part = (struct iovec){(void *)text, size};
    return true;
}

/* The reader writes each indented part over the last, so a batch has only one of those. */
static void lay_out_batch(Records *records)
{
    static const FCGI_EndRequestBody complete = {.protocolStatus = FCGI_REQUEST_COMPLETE};
    records->header_count = records->room = records->count = records->sent = 0;
    if (!add_output(records, &records->head[0]) || !add_output(records, &records->head[1]))
        return;
    while (records->part.iov_len || take_part(records))
        if (!add_output(records, &records->part) || records->reply->is_indented_late)
            return;

    records->is_last_batch = true;
    if (records->ends) {
        add_header(records, FCGI_STDOUT);
        add_header(records, FCGI_END_REQUEST);
        add_content(records, &complete, sizeof complete);
    }
}

Records *records_new(int request_id, Reply *reply, const Stamp *stamp, bool ends)
{
    Records *records = g_new(Records, 1);
    memset(records, 0, offsetof(Records, headers));
    records->request_id = request_id;
    records->ends = ends;
    if (reply) {
        records->reply = reply_ref(reply);
        records->body = reply_reader_new(reply->pieces, reply->is_indented_late);
        reply->senders++;
    }
    if (reply && stamp) {
        records->head[0] =
            (struct iovec){records->stamp, reply_stamp(reply, *stamp, records->stamp)};
        records->head[1] = (struct iovec){reply->headers->str, reply->headers->len};
    }
    return records;
}

static void advance(Records *records, size_t size)
{
    for (; records->sent < records->count; records->sent++) {
        struct iovec *vector = &records->vectors[records->sent];
        if (size < vector->iov_len) {
            skip(vector, size);
            return;
        }
        size -= vector->iov_len;
    }
}

static SendResult send_later(Records *records)
{
    if (!records->counted) {
        const GString *block = records->body.block;
        records->counted = (int64_t)(sizeof *records + (block ? block->allocated_len : 0));
        reply_memory_count(records->counted);
        reply_memory_count_senders(1);
    }
    return SEND_AGAIN;
}

SendResult records_send(Records *records, int fd)
{
    for (int batches = 0; records->sent < records->count || !records->is_last_batch;) {
        if (records->sent == records->count) {
            if (batches++ == BATCHES_IN_TURN)
                return send_later(records);
            lay_out_batch(records);
            continue;
        }
        const struct msghdr message = {.msg_iov = records->vectors + records->sent,
                                       .msg_iovlen = records->count - records->sent};
        const ssize_t size = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN ? send_later(records) : SEND_FAILED;
        advance(records, (size_t)size);
    }
    return SEND_DONE;
}

void records_free(Records *records)
{
    if (records->reply)
        records->reply->senders--;
    g_clear_pointer(&records->reply, reply_unref);
    reply_reader_clear(&records->body);
    if (records->counted) {
        reply_memory_count(-records->counted);
        reply_memory_count_senders(-1);
    }
    g_free(records);
}
