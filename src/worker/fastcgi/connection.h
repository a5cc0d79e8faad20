/* FastCGI connections from nginx, on the loop. libfcgi reads each request; the reply is written
 * here, without blocking. A connection carries one request at a time. When memory for
 * replies is short, the connections of the slowest readers are closed. */
#pragma once
#include "http/reply.h"

#include <uv.h>

typedef struct FastcgiServer FastcgiServer;
typedef struct Connection Connection;

typedef struct {
    void *data;

    /* The receiver first calls connection_read_body, now or later; the connection and the variables
     * last until then. Then it replies, or calls connection_hold and replies later. */
    void (*on_request)(void *data, Connection *connection, char **variables, size_t body_size);

    /* Memory for replies is short: let go of what is kept only for readers that have gone. */
    void (*on_shortage)(void *data);

    /* The client of a held request has gone, and so has its connection. */
    void (*on_hangup)(void *holder);

    /* A segment of a stream has gone out. */
    void (*on_sent)(void *holder);
} FastcgiCallbacks;

/* Accepts on a listening socket, which other workers may share. */
FastcgiServer *fastcgi_server_new(uv_loop_t *loop, int socket, FastcgiCallbacks callbacks);

/* Stops accepting, and closes each connection once it has had its reply. Calls `on_empty` after
 * the last. */
void fastcgi_server_drain(FastcgiServer *server, void (*on_empty)(void *data), void *data);

/* After the loop has ended. */
void fastcgi_server_free(FastcgiServer *server);

/* Reads the request's body into `content`, or past it for NULL. False if it was not all there; the
 * connection is closed then. */
G_GNUC_WARN_UNUSED_RESULT
bool connection_read_body(Connection *connection, char *content, size_t size);

void connection_hold(Connection *connection, void *holder);

/* Sends a finished reply. The caller must not use the connection again. */
void connection_reply(Connection *connection, Reply *reply, Stamp stamp);

/* For a held request: sends a segment of a stream, the first with its head. on_sent or on_hangup
 * follows, perhaps before this returns. */
void connection_send_segment(Connection *connection, Reply *reply);

/* Ends a stream. The caller must not use the connection again. */
void connection_end(Connection *connection);
