/* How a handler asks to be run again under other conditions. It returns false, as for a failure, so
 * that its callers unwind. The request travels in the GError, in a domain of its own: it has no
 * HTTP status, and one that nobody takes up is a bug, which the client sees as a 500. */
#pragma once
#include <glib.h>
#include <stdbool.h>

typedef enum {
    RERUN_NONE,
    RERUN_IN_SNAPSHOT, /* the caller that can begin a DB_SNAPSHOT takes this up */

    /* The worker takes these up. The handler must have had no effect yet. */
    RERUN_IN_SLOW_LANE,
    RERUN_IN_INQUIRY_LANE,
} Rerun;

/* Sets `error` and returns false, for `return rerun(...)`. */
bool rerun(GError **error, Rerun how);

/* RERUN_NONE for NULL, and for a real failure. */
Rerun rerun_wanted(const GError *error);
