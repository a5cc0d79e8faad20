#include "agent/http/websocket.h"

#include "base/clock.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/socket.h>
#include <wslay/wslay.h>

/* nginx drops a connection on which the agent is silent for much longer than this. */
#define PING_EVERY (2 * SECOND)
#define MOST_STALL (10 * MINUTE)
#define MOST_CLOSE_WAIT (5 * SECOND)

enum { MAX_REASON = 123, READ_BUFFER = 64 << 10, TICK_MILLISECONDS = 500 };

/* The limit on queued frames. Data alone never reaches it, so it is met only by a peer that sends
 * pings and does not read the pongs. */
enum { MOST_QUEUED = 16 << 10 };

struct WebSocket {
    Fd socket;
    gnutls_session_t tls; /* may be NULL */
    wslay_event_context_ptr context;
    GByteArray *unread; /* wslay asks for little at a time */
    size_t position;
    GQueue messages;
    int64_t wrote_at;
    bool is_gone;
};

static ssize_t as_system_call(ssize_t result)
{
    errno = result == GNUTLS_E_AGAIN || result == GNUTLS_E_INTERRUPTED ? EAGAIN : EIO;
    return MAX(result, -1);
}

static ssize_t on_wanted(wslay_event_context_ptr context, uint8_t *buffer, size_t room,
                         G_GNUC_UNUSED int flags, void *data)
{
    WebSocket *websocket = data;
    const size_t size = MIN(room, websocket->unread->len - websocket->position);
    if (size == 0) {
        wslay_event_set_error(context, WSLAY_ERR_WOULDBLOCK);
        return -1;
    }
    memcpy(buffer, websocket->unread->data + websocket->position, size);
    websocket->position += size;
    return (ssize_t)size;
}

static ssize_t on_sendable(wslay_event_context_ptr context, const uint8_t *bytes, size_t size,
                           int flags, void *data)
{
    WebSocket *websocket = data;
    const ssize_t sent =
        websocket->tls
            ? as_system_call(gnutls_record_send(websocket->tls, bytes, size))
            : send(websocket->socket, bytes, size,
                   MSG_DONTWAIT | MSG_NOSIGNAL | (flags & WSLAY_MSG_MORE ? MSG_MORE : 0));
    if (sent < 0)
        wslay_event_set_error(context,
                              errno == EAGAIN ? WSLAY_ERR_WOULDBLOCK : WSLAY_ERR_CALLBACK_FAILURE);
    else
        websocket->wrote_at = clock_steady();
    return sent;
}

static void on_message(G_GNUC_UNUSED wslay_event_context_ptr context,
                       const struct wslay_event_on_msg_recv_arg *message, void *data)
{
    WebSocket *websocket = data;
    if (!wslay_is_ctrl_frame(message->opcode))
        g_queue_push_tail(&websocket->messages, g_bytes_new(message->msg, message->msg_length));
}

WebSocket *websocket_new(Fd socket, void *tls, GBytes *early)
{
    static const struct wslay_event_callbacks callbacks = {.recv_callback = on_wanted,
                                                           .send_callback = on_sendable,
                                                           .on_msg_recv_callback = on_message};
    WebSocket *websocket = g_new(WebSocket, 1);
    *websocket = (WebSocket){socket, tls, .unread = g_bytes_unref_to_array(g_bytes_ref(early)),
                             .wrote_at = clock_steady()};
    if (wslay_event_context_server_init(&websocket->context, &callbacks, websocket) != 0)
        g_error("out of memory");
    wslay_event_config_set_max_recv_msg_length(websocket->context, WEBSOCKET_MAX_MESSAGE);
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    websocket->is_gone = wslay_event_recv(websocket->context) != 0;
    return websocket;
}

void websocket_free(WebSocket *websocket)
{
    wslay_event_context_free(websocket->context);
    g_byte_array_unref(websocket->unread);
    g_queue_clear_full(&websocket->messages, (GDestroyNotify)g_bytes_unref);
    g_free(websocket);
}

struct pollfd websocket_interest(const WebSocket *websocket, bool reading)
{
    return (struct pollfd){websocket->socket,
                           (short)(POLLRDHUP | (reading ? POLLIN : 0) |
                                   (wslay_event_want_write(websocket->context) ? POLLOUT : 0))};
}

static void take_input(WebSocket *websocket)
{
    g_byte_array_set_size(websocket->unread, READ_BUFFER);
    const ssize_t size =
        websocket->tls
            ? as_system_call(
                  gnutls_record_recv(websocket->tls, websocket->unread->data, READ_BUFFER))
            : recv(websocket->socket, websocket->unread->data, READ_BUFFER, MSG_DONTWAIT);
    websocket->is_gone |= size == 0 || (size < 0 && errno != EAGAIN);
    websocket->position = 0;
    g_byte_array_set_size(websocket->unread, (guint)MAX(size, 0));
    websocket->is_gone |= wslay_event_recv(websocket->context) != 0;
}

bool websocket_pump(WebSocket *websocket, short revents, bool reading)
{
    wslay_event_context_ptr context = websocket->context;
    if (reading && (revents & ~POLLOUT))
        take_input(websocket);
    else if (revents & (POLLRDHUP | POLLHUP | POLLERR))
        websocket->is_gone = true;

    const int64_t silence = clock_steady() - websocket->wrote_at;
    if (silence > PING_EVERY && !wslay_event_want_write(context))
        wslay_event_queue_msg(context, &(struct wslay_event_msg){WSLAY_PING, (const uint8_t *)""});
    websocket->is_gone |= wslay_event_send(context) != 0 || silence > MOST_STALL ||
                          wslay_event_get_queued_msg_count(context) > MOST_QUEUED;
    return !websocket->is_gone && wslay_event_want_read(context);
}

GBytes *websocket_receive(WebSocket *websocket)
{
    return g_queue_pop_head(&websocket->messages);
}

void websocket_send(WebSocket *websocket, const char *text, size_t size)
{
    wslay_event_queue_msg(websocket->context,
                          &(struct wslay_event_msg){WSLAY_TEXT_FRAME, (const uint8_t *)text, size});
}

size_t websocket_backlog(const WebSocket *websocket)
{
    return wslay_event_get_queued_msg_length(websocket->context);
}

/* Waits one tick, and discards any input. Closing a socket with unread input would reset the
 * connection, and the peer would lose the last of the output. */
static bool linger(WebSocket *websocket, Fd give_up)
{
    struct pollfd both[] = {websocket_interest(websocket, true), {give_up, POLLIN}};
    poll(both, G_N_ELEMENTS(both), TICK_MILLISECONDS);
    websocket_pump(websocket, both[0].revents, true);
    g_queue_clear_full(&websocket->messages, (GDestroyNotify)g_bytes_unref);
    return !websocket->is_gone && (!both[1].revents || (both[0].revents & POLLOUT));
}

/* Waits for the peer's close frame. A slow peer may still have megabytes to read, and would lose
 * them by writing to a closed connection. Pongs keep nginx from timing out meanwhile. They are
 * written directly, since wslay sends nothing after a close frame, though the RFC forbids only
 * data. */
static void await_close(WebSocket *websocket, int64_t patience, Fd give_up)
{
    static const uint8_t pong[] = {0x80 | WSLAY_PONG, 0};
    const int64_t deadline = clock_steady() + patience;
    while (!websocket->is_gone && !wslay_event_get_close_received(websocket->context) &&
           clock_steady() < deadline && linger(websocket, give_up))
        if (clock_steady() > websocket->wrote_at + PING_EVERY)
            on_sendable(websocket->context, pong, sizeof pong, 0, websocket);
}

static bool drain(WebSocket *websocket, Fd give_up)
{
    while (wslay_event_want_write(websocket->context))
        if (websocket->is_gone || !linger(websocket, give_up))
            return false;
    return true;
}

void websocket_finish(WebSocket *websocket, int code, const char *reason, Fd give_up)
{
    /* wslay would send a close frame ahead of the data. */
    drain(websocket, give_up);

    const char *end = NULL;
    g_utf8_validate_len(reason, MIN(strlen(reason), (size_t)MAX_REASON), &end);
    wslay_event_queue_close(websocket->context, (uint16_t)code, (const uint8_t *)reason,
                            (size_t)(end - reason));
    if (drain(websocket, give_up))
        await_close(websocket, code == CLOSE_NORMAL ? MOST_STALL : MOST_CLOSE_WAIT, give_up);
}
