#include "server/fastcgi.h"

#include "base/log.h"
#include "server/records.h"

#include <errno.h>
#include <fastcgi.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RECEIVE_TIMEOUT_S = 2, SEND_TIMEOUT_MS = 60000, ACCEPT_PAUSE_MS = 100, LEAVE_MS = 2000 };

struct Gateway {
    int socket;
    uv_poll_t poll;
    uv_timer_t pause; /* while there is no descriptor to accept with */
    GatewayCallbacks callbacks;
    GQueue connections;
    void (*on_empty)(void *data); /* set once draining */
    void *on_empty_data;
};

struct Connection {
    Gateway *gateway;
    GList link;
    int fd;
    uv_poll_t poll;
    uv_timer_t stall; /* runs while nginx takes no more of a reply, or is to leave */
    int request_id;
    bool keep; /* nginx may send another request */
    bool used;
    bool is_streaming;
    void *holder;
    Records *unsent;
};

static void on_event(uv_poll_t *poll, int status, int events);

static void notice_empty(Gateway *gateway)
{
    if (gateway->on_empty && g_queue_is_empty(&gateway->connections))
        gateway->on_empty(gateway->on_empty_data);
}

static void free_connection(uv_handle_t *handle)
{
    g_free(handle->data);
}

static void close_stall_timer(uv_handle_t *poll)
{
    Connection *connection = poll->data;
    uv_close((uv_handle_t *)&connection->stall, free_connection);
}

static void close_connection(Connection *connection)
{
    Gateway *gateway = connection->gateway;
    if (connection->holder)
        gateway->callbacks.on_hangup(connection->holder);
    g_clear_pointer(&connection->unsent, records_free);
    uv_timer_stop(&connection->stall);
    uv_close((uv_handle_t *)&connection->poll, close_stall_timer);
    if (connection->fd >= 0)
        close(connection->fd);
    g_queue_unlink(&gateway->connections, &connection->link);
    notice_empty(gateway);
}

static void on_stall(uv_timer_t *timer)
{
    close_connection(timer->data);
}

/* Closing a kept connection would fail the request that nginx may be sending on it right now. So
 * nginx is made to close: it drops an idle connection on which anything arrives, and skips an empty
 * record of errors if it has sent a request after all. */
static void dismiss(Connection *connection)
{
    const FCGI_Header nothing = {.version = FCGI_VERSION_1,
                                 .type = FCGI_STDERR,
                                 .requestIdB1 = (unsigned char)(connection->request_id >> 8),
                                 .requestIdB0 = (unsigned char)connection->request_id};
    (void)send(connection->fd, &nothing, sizeof nothing, MSG_DONTWAIT | MSG_NOSIGNAL);
    uv_timer_start(&connection->stall, on_stall, LEAVE_MS, 0);
}

static void send_more(Connection *connection)
{
    const SendResult result = records_send(connection->unsent, connection->fd);
    if (result == SEND_AGAIN) {
        uv_poll_start(&connection->poll, UV_WRITABLE, on_event);
        uv_timer_start(&connection->stall, on_stall, SEND_TIMEOUT_MS, 0);
    } else if (result == SEND_FAILED || (!connection->holder && !connection->keep)) {
        close_connection(connection);
    } else {
        g_clear_pointer(&connection->unsent, records_free);
        if (uv_is_active((uv_handle_t *)&connection->stall)) {
            uv_timer_stop(&connection->stall);
            uv_poll_start(&connection->poll, UV_READABLE, on_event);
        }
        if (connection->holder)
            connection->gateway->callbacks.on_sent(connection->holder);
        else if (connection->gateway->on_empty)
            dismiss(connection);
    }
}

void connection_hold(Connection *connection, void *holder)
{
    connection->holder = holder;
}

void connection_reply(Connection *connection, Reply *reply, Stamp stamp)
{
    connection->holder = NULL;
    connection->unsent = records_new(connection->request_id, reply, &stamp, true);
    send_more(connection);
}

void connection_send_piece(Connection *connection, Reply *reply)
{
    connection->unsent = records_new(connection->request_id, reply,
                                     connection->is_streaming ? NULL : &(Stamp){0}, false);
    connection->is_streaming = true;
    send_more(connection);
}

void connection_end(Connection *connection)
{
    connection->holder = NULL;
    connection->is_streaming = false;
    connection->unsent = records_new(connection->request_id, NULL, NULL, true);
    send_more(connection);
}

/* Reads to the end, so that the connection is ready for its next request. */
static GBytes *read_body(FCGX_Stream *stream)
{
    g_autoptr(GByteArray) body = g_byte_array_new();
    char block[16384];
    for (int size; (size = FCGX_GetStr(block, sizeof block, stream)) > 0;)
        if (body->len <= REQUEST_MAX_BODY)
            g_byte_array_append(body, (const guint8 *)block, (guint)size);
    return body->len ? g_byte_array_free_to_bytes(g_steal_pointer(&body)) : NULL;
}

/* libfcgi takes a connection that ends early for the end of the body. */
static bool is_whole(const FCGX_Request *request, GBytes *body)
{
    const char *declared = FCGX_GetParam("CONTENT_LENGTH", request->envp);
    const size_t size = body ? g_bytes_get_size(body) : 0;
    return FCGX_GetError(request->in) == 0 &&
           (!declared || size > REQUEST_MAX_BODY || size >= g_ascii_strtoull(declared, NULL, 10));
}

/* libfcgi blocks until it has the whole request. That is brief: nginx has buffered it. */
static void receive(Connection *connection)
{
    char byte;
    if (recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
        close_connection(connection);
        return;
    }

    FCGX_Request request;
    FCGX_InitRequest(&request, -1, 0);
    request.ipcFd = connection->fd;
    request.keepConnection = request.detached = 1;
    if (FCGX_Accept_r(&request) != 0) {
        connection->fd = -1; /* libfcgi has closed it */
        close_connection(connection);
        return;
    }

    connection->request_id = request.requestId;
    connection->keep = request.keepConnection;
    connection->used = true;
    uv_timer_stop(&connection->stall);
    g_autoptr(GBytes) body = read_body(request.in);
    const GatewayCallbacks *callbacks = &connection->gateway->callbacks;
    if (is_whole(&request, body))
        callbacks->on_request(callbacks->data, connection, request.envp, body);
    else
        close_connection(connection);
    FCGX_Free(&request, 0);
}

static void on_event(uv_poll_t *poll, int status, G_GNUC_UNUSED int events)
{
    Connection *connection = poll->data;

    /* While it waits for a reply, nginx sends nothing but its leaving. */
    if (status < 0 || (connection->holder && !connection->unsent))
        close_connection(connection);
    else if (connection->unsent)
        send_more(connection);
    else
        receive(connection);
}

static void add_connection(Gateway *gateway, int fd)
{
    Connection *connection = g_new0(Connection, 1);
    connection->gateway = gateway;
    connection->fd = fd;
    connection->link.data = connection;
    g_queue_push_tail_link(&gateway->connections, &connection->link);

    uv_timer_init(gateway->poll.loop, &connection->stall);
    uv_poll_init(gateway->poll.loop, &connection->poll, fd);
    connection->poll.data = connection->stall.data = connection;
    uv_poll_start(&connection->poll, UV_READABLE, on_event);

    /* libuv has made it non-blocking, which libfcgi cannot bear. */
    const struct timeval timeout = {.tv_sec = RECEIVE_TIMEOUT_S};
    fcntl(fd, F_SETFL, 0);
    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

static void on_acceptable(uv_poll_t *poll, int status, int events);

static void resume_accepting(uv_timer_t *timer)
{
    Gateway *gateway = timer->data;
    uv_poll_start(&gateway->poll, UV_READABLE, on_acceptable);
}

/* One at a time, so that the workers on a socket share a burst. */
static void on_acceptable(uv_poll_t *poll, G_GNUC_UNUSED int status, G_GNUC_UNUSED int events)
{
    Gateway *gateway = poll->data;
    const int fd = accept4(gateway->socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        add_connection(gateway, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
        log_error("cannot accept a connection", "cause", g_strerror(errno));
        uv_poll_stop(poll);
        uv_timer_start(&gateway->pause, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

Gateway *gateway_new(uv_loop_t *loop, int socket, GatewayCallbacks callbacks)
{
    FCGX_Init();
    Gateway *gateway = g_new0(Gateway, 1);
    gateway->socket = socket;
    gateway->callbacks = callbacks;
    uv_timer_init(loop, &gateway->pause);
    uv_poll_init(loop, &gateway->poll, socket);
    gateway->poll.data = gateway->pause.data = gateway;
    resume_accepting(&gateway->pause);
    return gateway;
}

static bool is_idle(const Connection *connection)
{
    char byte;
    return connection->used && !connection->holder && !connection->unsent &&
           recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0;
}

void gateway_drain(Gateway *gateway, void (*on_empty)(void *data), void *data)
{
    uv_close((uv_handle_t *)&gateway->poll, NULL);
    uv_close((uv_handle_t *)&gateway->pause, NULL);
    for (GList *link = gateway->connections.head; link; link = link->next)
        if (is_idle(link->data))
            dismiss(link->data);
    gateway->on_empty = on_empty;
    gateway->on_empty_data = data;
    notice_empty(gateway);
}

void gateway_free(Gateway *gateway)
{
    g_free(gateway);
}
