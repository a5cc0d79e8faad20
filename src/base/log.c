#include "base/log.h"

#include "base/clock.h"
#include "base/text.h"

#include <stdio.h>

static void append_pair(GString *line, const char *key, const char *value)
{
    g_autofree char *quoted = text_quote(value);
    g_string_append_printf(line, " %s=%s", key, quoted);
}

void log_event(const char *level, const char *message, ...)
{
    g_autofree char *now = clock_format(clock_now() / MILLISECOND * MILLISECOND);
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "time=%s level=%s", now, level);
    append_pair(line, "msg", message);

    va_list pairs;
    va_start(pairs, message);
    for (const char *key; (key = va_arg(pairs, const char *));) {
        const char *value = va_arg(pairs, const char *);
        if (value)
            append_pair(line, key, value);
    }
    va_end(pairs);

    g_string_append_c(line, '\n');
    (void)fputs(line->str, stderr);
}
