/* The server's side of a WebSocket, on wslay. Nothing here blocks but websocket_finish. */
#pragma once
#include "base/os/file.h"

#include <poll.h>

enum { WEBSOCKET_MAX_MESSAGE = 1 << 20 };
enum { CLOSE_NORMAL = 1000, CLOSE_POLICY = 1008, CLOSE_ERROR = 1011 };

typedef struct WebSocket WebSocket;

/* Borrows the socket, and its GnuTLS session if it has one. `early` was read from it already. */
WebSocket *websocket_new(Fd socket, void *tls, GBytes *early);
void websocket_free(WebSocket *websocket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(WebSocket, websocket_free)

/* What to poll for. With `reading` false the peer is held back. */
struct pollfd websocket_interest(const WebSocket *websocket, bool reading);

/* Moves what can be moved, and pings now and then. False once the peer has closed or is gone. */
bool websocket_pump(WebSocket *websocket, short revents, bool reading);

/* The next message, or NULL. */
GBytes *websocket_receive(WebSocket *websocket);

void websocket_send(WebSocket *websocket, const char *text, size_t size);

/* Bytes that are waiting to go out. */
size_t websocket_backlog(const WebSocket *websocket);

/* Sends what is waiting and then a close frame, and waits for the peer's, or until `give_up` is
 * readable. */
void websocket_finish(WebSocket *websocket, int code, const char *reason, Fd give_up);
