/* Small whole files, and descriptors that close themselves. */
#pragma once
#include "base/error.h"

#include <unistd.h>

/* `g_auto(Fd) fd = open(...)` */
typedef int Fd;
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(Fd, close, -1)

/* Hands the descriptor on, like g_steal_pointer. */
Fd fd_steal(Fd *fd);

/* False, with errno, unless all is written. */
bool fd_write_all(Fd fd, const void *bytes, size_t size);

/* A UTF-8 file of at most `limit` bytes, without its byte order mark. */
G_GNUC_WARN_UNUSED_RESULT char *file_read_text(const char *path, size_t limit, GError **error);

/* Replaces a file atomically and durably. */
G_GNUC_WARN_UNUSED_RESULT
bool file_replace(const char *path, const char *text, int mode, GError **error);

/* The names in a directory, in byte order. NULL if it cannot be read, or has more than `most`. */
GPtrArray *directory_names(Fd directory, size_t most);

/* Removes a file, or a directory with all that it holds, following no link. It may be absent. */
G_GNUC_WARN_UNUSED_RESULT bool file_remove_tree(const char *path, GError **error);
