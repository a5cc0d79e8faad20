#include "base/os/signals.h"

#include <glib.h>
#include <signal.h>
#include <string.h>

int signal_number(const char *name)
{
    if (!g_ascii_strncasecmp(name, "SIG", 3))
        name += 3;
    if (!g_ascii_strcasecmp(name, "IO"))
        return SIGIO;
    if (!g_ascii_strcasecmp(name, "IOT"))
        return SIGIOT;
    for (int number = 1; number <= SIGSYS; number++)
        if (sigabbrev_np(number) && !g_ascii_strcasecmp(name, sigabbrev_np(number)))
            return number;
    return 0;
}
