/* Storing what Nomad's event stream says. It blocks. */
#pragma once
#include "ingest/mirror/copy.h"

/* Waits so many nanoseconds for events, and stores about a step's worth of those that have come,
 * with the cursor and the indexes that they raise. */
G_GNUC_WARN_UNUSED_RESULT bool events_follow(Copy *copy, int64_t patience, GError **error);
