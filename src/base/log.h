/* One logfmt line per event, on standard error. Safe on any thread.
 *
 * The message is a constant. What varies follows it as key and value pairs of strings, which are
 * escaped; a pair whose value is NULL is left out:  log_warn("cannot bind", "path", path); */
#pragma once
#include <glib.h>

#define log_info(...) log_event("info", __VA_ARGS__, NULL)
#define log_warn(...) log_event("warn", __VA_ARGS__, NULL)
#define log_error(...) log_event("error", __VA_ARGS__, NULL)

void log_event(const char *level, const char *message, ...) G_GNUC_NULL_TERMINATED;
