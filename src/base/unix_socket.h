/* The listening socket that nginx reaches workers on. */
#pragma once
#include "base/file.h"

/* Listens at a path, mode 0660. Replaces a socket that nobody listens on, and nothing else.
 * -1 on failure. */
G_GNUC_WARN_UNUSED_RESULT Fd unix_socket_listen(const char *path, GError **error);

/* The socket passed in as descriptor 3 by systemd's protocol (LISTEN_FDS, LISTEN_PID), or -1. */
Fd unix_socket_inherited(void);
