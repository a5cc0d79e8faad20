#include "server/records.h"

#include <errno.h>
#include <fastcgi.h>
#include <limits.h>
#include <sys/socket.h>

struct Records {
    Reply *reply;
    int request_id;
    FCGI_Header *headers;
    size_t header_count;
    size_t room;          /* in the last record of output */
    struct iovec *pieces; /* a header, then the pieces of its content, for each record */
    size_t count;         /* of pieces */
    size_t sent;
    char stamp[STAMP_SIZE];
};

static void add_header(Records *records, unsigned char type)
{
    FCGI_Header *header = &records->headers[records->header_count++];
    *header = (FCGI_Header){.version = FCGI_VERSION_1,
                            .type = type,
                            .requestIdB1 = (unsigned char)(records->request_id >> 8),
                            .requestIdB0 = (unsigned char)records->request_id};
    records->pieces[records->count++] = (struct iovec){header, sizeof *header};
    records->room = FCGI_MAX_LENGTH;
}

static void add_content(Records *records, const void *content, size_t size)
{
    records->pieces[records->count++] = (struct iovec){(void *)content, size};
    records->room -= size;
    FCGI_Header *header = &records->headers[records->header_count - 1];
    header->contentLengthB1 = (unsigned char)((FCGI_MAX_LENGTH - records->room) >> 8);
    header->contentLengthB0 = (unsigned char)(FCGI_MAX_LENGTH - records->room);
}

static void add_output(Records *records, const char *text, size_t size)
{
    for (size_t part; size; text += part, size -= part) {
        if (!records->room)
            add_header(records, FCGI_STDOUT);
        add_content(records, text, part = MIN(size, records->room));
    }
}

Records *records_new(int request_id, Reply *reply, const Stamp *stamp, bool ends)
{
    static const FCGI_EndRequestBody complete = {.protocolStatus = FCGI_REQUEST_COMPLETE};

    /* The output ends in a short record, and two more close the request. Each may cut a piece. */
    const size_t output = reply ? STAMP_SIZE + reply->headers->len + reply->size : 0;
    const size_t most = output / FCGI_MAX_LENGTH + 3;
    Records *records = g_new(Records, 1);
    *records =
        (Records){.reply = reply ? reply_ref(reply) : NULL,
                  .request_id = request_id,
                  .headers = g_new(FCGI_Header, most),
                  .pieces = g_new(struct iovec, 2 * most + 2 + (reply ? reply->pieces->len : 0))};
    if (reply && stamp) {
        add_output(records, records->stamp, reply_stamp(reply, *stamp, records->stamp));
        add_output(records, reply->headers->str, reply->headers->len);
    }
    if (reply) {
        reply->senders++;
        for (guint i = 0; i < reply->pieces->len; i++)
            add_output(records, g_bytes_get_data(reply->pieces->pdata[i], NULL),
                       g_bytes_get_size(reply->pieces->pdata[i]));
    }
    if (ends) {
        add_header(records, FCGI_STDOUT);
        add_header(records, FCGI_END_REQUEST);
        add_content(records, &complete, sizeof complete);
    }
    return records;
}

static void advance(Records *records, size_t size)
{
    for (; records->sent < records->count; records->sent++) {
        struct iovec *piece = &records->pieces[records->sent];
        if (size < piece->iov_len) {
            *piece = (struct iovec){(char *)piece->iov_base + size, piece->iov_len - size};
            return;
        }
        size -= piece->iov_len;
    }
}

SendResult records_send(Records *records, int fd)
{
    while (records->sent < records->count) {
        const struct msghdr message = {.msg_iov = records->pieces + records->sent,
                                       .msg_iovlen = MIN(records->count - records->sent, IOV_MAX)};
        const ssize_t size = sendmsg(fd, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (size < 0)
            return errno == EAGAIN ? SEND_AGAIN : SEND_FAILED;
        advance(records, (size_t)size);
    }
    return SEND_DONE;
}

void records_free(Records *records)
{
    if (records->reply)
        records->reply->senders--;
    g_clear_pointer(&records->reply, reply_unref);
    g_free(records->headers);
    g_free(records->pieces);
    g_free(records);
}
