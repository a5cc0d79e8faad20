/* The sockets on which nginx reaches allocd. */
#pragma once
#include "base/os/file.h"

#include <sys/socket.h>

/* Listens at a path, mode 0660; `type` is SOCK_STREAM or SOCK_DGRAM. Replaces a socket that nobody
 * listens on, and nothing else. -1 on failure. */
G_GNUC_WARN_UNUSED_RESULT Fd unix_socket_listen(const char *path, int type, GError **error);

/* The socket passed in as descriptor 3 by systemd's protocol (LISTEN_FDS, LISTEN_PID), or -1. */
Fd unix_socket_inherited(void);
