/* One subscription to Nomad's event stream, read by a thread of its own. */
#pragma once
#include "ingest/mirror/nomad.h"

typedef struct Feed Feed;

/* From just after that index. */
Feed *feed_open(const Upstream *upstream, int64_t cursor);
void feed_close(Feed *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feed, feed_close)

typedef struct {
    GString *text;
    int64_t heard_at; /* by clock_steady */
} FeedLine;

void feed_line_free(FeedLine *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FeedLine, feed_line_free)

/* The next line, or NULL if none comes in that time. Once the stream has ended, it sets `error`. */
FeedLine *feed_next(Feed *feed, int64_t patience, GError **error);
