/* Storing what Nomad's event stream says. */
#pragma once
#include "db/db.h"
#include "ingest/mirror/feed.h"

/* Waits a moment for events, and stores those that have come, with the cursor. `heard_at` gets the
 * time of the last line, and is left alone if there was none. */
G_GNUC_WARN_UNUSED_RESULT
bool events_follow(Feed *feed, Getters *getters, Db *db, int64_t *heard_at, GError **error);
