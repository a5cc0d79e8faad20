/* nginx quotes the whole URI in each line of its error log, and has no setting against that. So it
 * sends those lines here, by syslog's protocol, and this command prints them without the query.
 * In a mirror it also hears how forwarded requests ended; see forwarded.h. */
#include "base/os/unix_socket.h"
#include "cli/command.h"
#include "cli/forwarded.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { MOST_LINE_BYTES = 4096 };

/* nginx gives the cause before any URI, so nothing after the first question mark is needed. */
static void print_without_query(char *line)
{
    line[strcspn(line, "?")] = '\0';
    for (char *at = line; *at; at++)
        *at = g_ascii_iscntrl(*at) ? ' ' : *at;
    const char *after_tag = strstr(line, "nginx: ");
    (void)fprintf(stderr, "%s\n", after_tag ? after_tag : line);
}

static bool errorlog(const Settings *settings, GError **error)
{
    const char *path = settings_text(settings, "log-socket");
    g_auto(Fd) socket = unix_socket_inherited();
    if (socket < 0 && !path)
        return fail_usage(error, "give --log-socket, or set ALLOCD_LOG_SOCKET");
    if (socket < 0 && (socket = unix_socket_listen(path, SOCK_DGRAM, error)) < 0)
        return false;

    Forwarded *forwarded = forwarded_new(settings_text(settings, "database"));
    for (char line[MOST_LINE_BYTES + 1];;) {
        poll(&(struct pollfd){socket, POLLIN}, 1, -1);
        const ssize_t size = recv(socket, line, MOST_LINE_BYTES, 0);
        if (size < 0 && errno != EAGAIN && errno != EINTR)
            return fail_errno(error, "cannot read nginx's log");
        if (size > 0) {
            line[size] = '\0';
            const char *tag = strstr(line, "nginx: ");
            if (!tag || !forwarded_take(forwarded, tag + strlen("nginx: ")))
                print_without_query(line);
        }
    }
}

const Command errorlog_command = {
    .usage = {.name = "errorlog",
              .summary = "Print nginx's error log without query strings",
              .settings =
                  (const Setting[]){{"log-socket", SETTING_TEXT, "PATH",
                                     "The unix socket that nginx logs to, unless one is "
                                     "passed in"},
                                    {"database", SETTING_TEXT, "STRING",
                                     "In a mirror: where to record how forwarded requests ended"},
                                    {0}}},
    .run = errorlog,
};
