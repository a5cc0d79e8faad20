#include "worker/fastcgi/connection.h"

#include "base/log.h"
#include "http/reply_memory.h"
#include "worker/fastcgi/writer.h"

#include <errno.h>
#include <fastcgi.h>
#include <fcgiapp.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/socket.h>
#include <unistd.h>

enum { RECEIVE_TIMEOUT_S = 2, SEND_TIMEOUT_MS = 60000, ACCEPT_PAUSE_MS = 100, LEAVE_MS = 2000 };

/* A reader is slow once it has taken nothing for SLOW_PAUSE_MS, or not its whole reply in
 * SLOW_REPLY_MS. */
enum { SLOW_PAUSE_MS = 1000, SLOW_REPLY_MS = 10000, RELIEF_MS = 100 };

struct FastcgiServer {
    int socket;
    uv_poll_t poll;
    uv_timer_t pause; /* while there is no descriptor to accept with */
    FastcgiCallbacks callbacks;
    GQueue connections;
    GQueue senders;    /* that wait for their readers; the one that has waited longest is first */
    uv_timer_t relief; /* runs while there are any */
    void (*on_empty)(void *data); /* set once draining */
    void *on_empty_data;
};

struct Connection {
    FastcgiServer *server;
    GList link;
    int fd;
    uv_poll_t poll;
    uv_timer_t stall; /* runs while nginx takes no more of a reply, or is to leave */
    int request_id;
    bool keep; /* nginx may send another request */
    bool used;
    bool is_streaming;
    void *holder;
    FCGX_Request incoming; /* its `in` is NULL once the body has been read */
    Writer *unsent;
    GList among_senders;         /* its `data` is NULL unless it is one */
    uint64_t began_at, moved_at; /* of a sender, in the loop's time */
};

static void on_event(uv_poll_t *poll, int status, int events);

static void notice_empty(FastcgiServer *server)
{
    if (server->on_empty && g_queue_is_empty(&server->connections)) {
        uv_close((uv_handle_t *)&server->relief, NULL);
        server->on_empty(server->on_empty_data);
    }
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

static void leave_senders(Connection *connection)
{
    if (g_steal_pointer(&connection->among_senders.data))
        g_queue_unlink(&connection->server->senders, &connection->among_senders);
}

static void end_sending(Connection *connection)
{
    leave_senders(connection);
    g_clear_pointer(&connection->unsent, writer_free);
}

static void close_connection(Connection *connection)
{
    FastcgiServer *server = connection->server;
    if (connection->holder)
        server->callbacks.on_hangup(connection->holder);
    end_sending(connection);
    uv_timer_stop(&connection->stall);
    uv_close((uv_handle_t *)&connection->poll, close_stall_timer);
    if (connection->fd >= 0)
        close(connection->fd);
    g_queue_unlink(&server->connections, &connection->link);
    notice_empty(server);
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

/* The reader to drop to free reply memory, or NULL. Once the bound is exceeded it need not be slow.
 */
static Connection *reader_to_drop(const FastcgiServer *server)
{
    const MemoryPressure pressure = reply_memory_pressure();
    const uint64_t now = uv_now(server->relief.loop);
    for (const GList *link = server->senders.head; link && pressure != MEMORY_AMPLE;
         link = link->next) {
        Connection *sender = link->data;
        if (pressure == MEMORY_EXCEEDED || now >= sender->moved_at + SLOW_PAUSE_MS ||
            now >= sender->began_at + SLOW_REPLY_MS)
            return sender;
    }
    return NULL;
}

static void on_relief(uv_timer_t *timer)
{
    FastcgiServer *server = timer->data;
    int dropped = 0;
    while (reply_memory_pressure() != MEMORY_AMPLE) {
        server->callbacks.on_shortage(server->callbacks.data);
        Connection *slowest = reader_to_drop(server);
        if (!slowest)
            break;
        close_connection(slowest);
        dropped++;
    }
    if (dropped) {
        g_autofree char *count = g_strdup_printf("%d", dropped);
        log_info("dropped slow readers to stay within reply-memory", "count", count);
        malloc_trim(0); /* or what one thread's replies had stays out of the others' reach */
    }
    if (g_queue_is_empty(&server->senders))
        uv_timer_stop(timer);
}

/* Slow readers are dropped from a timer and not here: the caller may be in the middle of a list of
 * requests. */
static void join_senders(Connection *connection)
{
    FastcgiServer *server = connection->server;
    connection->moved_at = uv_now(server->relief.loop);
    if (!connection->among_senders.data)
        connection->began_at = connection->moved_at;
    leave_senders(connection);
    connection->among_senders.data = connection;
    g_queue_push_tail_link(&server->senders, &connection->among_senders);
    if (reply_memory_pressure() == MEMORY_EXCEEDED)
        uv_timer_start(&server->relief, on_relief, 0, RELIEF_MS);
    else if (!uv_is_active((uv_handle_t *)&server->relief))
        uv_timer_start(&server->relief, on_relief, RELIEF_MS, RELIEF_MS);
}

static void send_more(Connection *connection)
{
    const SendResult result = writer_send(connection->unsent, connection->fd);
    if (result == SEND_AGAIN) {
        uv_poll_start(&connection->poll, UV_WRITABLE, on_event);
        uv_timer_start(&connection->stall, on_stall, SEND_TIMEOUT_MS, 0);
        join_senders(connection);
    } else if (result == SEND_FAILED || (!connection->holder && !connection->keep)) {
        close_connection(connection);
    } else {
        end_sending(connection);
        if (uv_is_active((uv_handle_t *)&connection->stall)) {
            uv_timer_stop(&connection->stall);
            uv_poll_start(&connection->poll, UV_READABLE, on_event);
        }
        if (connection->holder)
            connection->server->callbacks.on_sent(connection->holder);
        else if (connection->server->on_empty)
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
    connection->unsent = writer_new(connection->request_id, reply, &stamp, true);
    send_more(connection);
}

void connection_send_segment(Connection *connection, Reply *reply)
{
    connection->unsent = writer_new(connection->request_id, reply,
                                    connection->is_streaming ? NULL : &(Stamp){0}, false);
    connection->is_streaming = true;
    send_more(connection);
}

void connection_end(Connection *connection)
{
    connection->holder = NULL;
    connection->is_streaming = false;
    connection->unsent = writer_new(connection->request_id, NULL, NULL, true);
    send_more(connection);
}

/* It reads to the end, so that the connection is ready for its next request. libfcgi takes a
 * connection that ends early for the end of the body. */
bool connection_read_body(Connection *connection, char *content, size_t size)
{
    FCGX_Stream *stream = connection->incoming.in;
    size_t received = content ? (size_t)FCGX_GetStr(content, (int)size, stream) : 0;
    char block[16384];
    for (int more; (more = FCGX_GetStr(block, sizeof block, stream)) > 0;)
        received += (size_t)more;
    const bool is_whole = FCGX_GetError(stream) == 0 && received == size;
    FCGX_Free(&connection->incoming, 0);
    if (!is_whole)
        close_connection(connection);
    else if (!uv_is_active((uv_handle_t *)&connection->poll))
        uv_poll_start(&connection->poll, UV_READABLE, on_event);
    return is_whole;
}

/* libfcgi blocks until it has the whole request. That is brief: nginx has buffered it. */
static void receive(Connection *connection)
{
    char byte;
    if (recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0) {
        close_connection(connection);
        return;
    }

    FCGX_Request *request = &connection->incoming;
    FCGX_InitRequest(request, -1, 0);
    request->ipcFd = connection->fd;
    request->keepConnection = request->detached = 1;
    if (FCGX_Accept_r(request) != 0) {
        connection->fd = -1; /* libfcgi has closed it */
        close_connection(connection);
        return;
    }

    connection->request_id = request->requestId;
    connection->keep = request->keepConnection;
    connection->used = true;
    uv_timer_stop(&connection->stall);
    const char *length = FCGX_GetParam("CONTENT_LENGTH", request->envp);
    const FastcgiCallbacks *callbacks = &connection->server->callbacks;
    callbacks->on_request(callbacks->data, connection, request->envp,
                          length ? g_ascii_strtoull(length, NULL, 10) : 0);
    if (request->in)
        uv_poll_stop(&connection->poll);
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

static void add_connection(FastcgiServer *server, int fd)
{
    Connection *connection = g_new0(Connection, 1);
    connection->server = server;
    connection->fd = fd;
    connection->link.data = connection;
    g_queue_push_tail_link(&server->connections, &connection->link);

    uv_timer_init(server->poll.loop, &connection->stall);
    uv_poll_init(server->poll.loop, &connection->poll, fd);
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
    FastcgiServer *server = timer->data;
    uv_poll_start(&server->poll, UV_READABLE, on_acceptable);
}

/* One at a time, so that the workers on a socket share a burst. */
static void on_acceptable(uv_poll_t *poll, G_GNUC_UNUSED int status, G_GNUC_UNUSED int events)
{
    FastcgiServer *server = poll->data;
    const int fd = accept4(server->socket, NULL, NULL, SOCK_CLOEXEC);
    if (fd >= 0) {
        add_connection(server, fd);
    } else if (errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
        log_error("cannot accept a connection", "cause", g_strerror(errno));
        uv_poll_stop(poll);
        uv_timer_start(&server->pause, resume_accepting, ACCEPT_PAUSE_MS, 0);
    }
}

FastcgiServer *fastcgi_server_new(uv_loop_t *loop, int socket, FastcgiCallbacks callbacks)
{
    FCGX_Init();
    FastcgiServer *server = g_new0(FastcgiServer, 1);
    server->socket = socket;
    server->callbacks = callbacks;
    uv_timer_init(loop, &server->pause);
    uv_timer_init(loop, &server->relief);
    uv_poll_init(loop, &server->poll, socket);
    server->poll.data = server->pause.data = server->relief.data = server;
    resume_accepting(&server->pause);
    return server;
}

static bool is_idle(const Connection *connection)
{
    char byte;
    return connection->used && !connection->incoming.in && !connection->holder &&
           !connection->unsent && recv(connection->fd, &byte, 1, MSG_PEEK | MSG_DONTWAIT) <= 0;
}

void fastcgi_server_drain(FastcgiServer *server, void (*on_empty)(void *data), void *data)
{
    uv_close((uv_handle_t *)&server->poll, NULL);
    uv_close((uv_handle_t *)&server->pause, NULL);
    for (GList *link = server->connections.head; link; link = link->next)
        if (is_idle(link->data))
            dismiss(link->data);
    server->on_empty = on_empty;
    server->on_empty_data = data;
    notice_empty(server);
}

void fastcgi_server_free(FastcgiServer *server)
{
    g_free(server);
}
