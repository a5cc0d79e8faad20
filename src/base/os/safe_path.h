/* Paths that are resolved beneath a directory's descriptor, for trees that others can change. These
 * set errno, and give -1 or false. */
#pragma once
#include "base/os/file.h"
#include "base/os/process.h"

#include <fcntl.h>

/* Follows no link. Never blocks on a FIFO. */
Fd safe_path_open(Fd root, const char *path, int flags, mode_t mode);

/* The same, following links that stay beneath the root; EXDEV for one that does not. */
Fd safe_path_follow(Fd root, const char *path, int flags);

/* Opens a directory, after making what is missing of its path with that mode and owner. `owner`
 * may be NULL. */
Fd safe_path_make_directory(Fd root, const char *path, mode_t mode, const Account *owner);

/* Puts a new file in the place of whatever is there, atomically. Makes its directories. */
bool safe_path_replace(Fd root, const char *path, GBytes *content, mode_t mode,
                       const Account *owner);

/* Removes a file or a link. */
bool safe_path_remove(Fd root, const char *path);
