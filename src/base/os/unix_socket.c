#include "base/os/unix_socket.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { FIRST_INHERITED = 3, SOCKET_MODE = 0660 };

static Fd new_socket(int type)
{
    return socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static bool is_abandoned(const struct sockaddr_un *address, int type)
{
    struct stat status;
    g_auto(Fd) probe = new_socket(type);
    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(probe, (const struct sockaddr *)address, sizeof *address) != 0 &&
           errno == ECONNREFUSED;
}

Fd unix_socket_listen(const char *path, int type, GError **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path ||
        g_strlcpy(address.sun_path, path, sizeof address.sun_path) >= sizeof address.sun_path) {
        fail(error, ERR_INVALID, "a socket's path must have 1 to %zu bytes: %s",
             sizeof address.sun_path - 1, path);
        return -1;
    }
    if (is_abandoned(&address, type))
        unlink(path);

    /* The file gets the descriptor's mode less the umask, so it is never more open than this. */
    g_auto(Fd) fd = new_socket(type);
    if (fd < 0 || fchmod(fd, SOCKET_MODE) != 0 ||
        bind(fd, (const struct sockaddr *)&address, sizeof address) != 0 ||
        chmod(path, SOCKET_MODE) != 0 || (type == SOCK_STREAM && listen(fd, INT_MAX) != 0)) {
        fail_errno(error, "cannot listen on %s", path);
        return -1;
    }
    return fd_steal(&fd);
}

Fd unix_socket_inherited(void)
{
    const char *owner = g_getenv("LISTEN_PID");
    const bool ours = owner && g_ascii_strtoll(owner, NULL, 10) == getpid();
    return ours && !g_strcmp0(g_getenv("LISTEN_FDS"), "1") ? FIRST_INHERITED : -1;
}
