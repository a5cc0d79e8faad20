#include "server/records.h"

#include <errno.h>
#include <fastcgi.h>
#include <limits.h>
#include <sys/socket.h>

struct Records {
    Reply *reply;
    int request_id;
    FCGI_Header *headers;
    struct iovec *pieces; /* a header, then its content, for each record */
    size_t count;         /* of pieces */
    size_t sent;
    char stamp[STAMP_SIZE];
};

static void add_record(Records *records, unsigned char type, const void *content, size_t size)
{
    FCGI_Header *header = &records->headers[records->count / 2];
    *header = (FCGI_Header){.version = FCGI_VERSION_1,
                            .type = type,
                            .requestIdB1 = (unsigned char)(records->request_id >> 8),
                            .requestIdB0 = (unsigned char)records->request_id,
                            .contentLengthB1 = (unsigned char)(size >> 8),
                            .contentLengthB0 = (unsigned char)size};
    records->pieces[records->count++] = (struct iovec){header, sizeof *header};
    records->pieces[records->count++] = (struct iovec){(void *)content, size};
}

static void add_output(Records *records, const GString *text)
{
    for (size_t at = 0; at < text->len; at += FCGI_MAX_LENGTH)
        add_record(records, FCGI_STDOUT, text->str + at, MIN(text->len - at, FCGI_MAX_LENGTH));
}

Records *records_new(int request_id, Reply *reply, const Stamp *stamp, bool ends)
{
    static const FCGI_EndRequestBody complete = {.protocolStatus = FCGI_REQUEST_COMPLETE};

    /* Stamp, head and body may each end in a short record, and two more close the request. */
    const size_t most = (reply ? reply->headers->len + reply->body->len : 0) / FCGI_MAX_LENGTH + 5;
    Records *records = g_new(Records, 1);
    *records = (Records){.reply = reply ? reply_ref(reply) : NULL,
                         .request_id = request_id,
                         .headers = g_new(FCGI_Header, most),
                         .pieces = g_new(struct iovec, 2 * most)};
    if (reply && stamp) {
        const size_t size = reply_stamp(reply, *stamp, records->stamp);
        if (size)
            add_record(records, FCGI_STDOUT, records->stamp, size);
        add_output(records, reply->headers);
    }
    if (reply) {
        reply->senders++;
        add_output(records, reply->body);
    }
    if (ends) {
        add_record(records, FCGI_STDOUT, "", 0);
        add_record(records, FCGI_END_REQUEST, &complete, sizeof complete);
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
