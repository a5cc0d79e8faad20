/* Subscriptions to Nomad's event stream, each read by a thread of its own into one queue of lines.
 */
#pragma once
#include "ingest/mirror/nomad.h"

typedef struct Feed Feed;

Feed *feed_new(const Upstream *upstream);
void feed_free(Feed *feed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Feed, feed_free)

/* From the batch at that index, or the nearest that Nomad has. */
void feed_subscribe(Feed *feed, const char *namespace, bool with_nodes, int64_t index);

/* Ends them all, and forgets their lines. */
void feed_unsubscribe(Feed *feed);

typedef struct {
    bool is_live;     /* Nomad has accepted every subscription: it sends a first line at once */
    bool has_ended;   /* one of them has, and its lines have been taken */
    bool has_backlog; /* lines wait to be taken */
    int64_t heard_at; /* by clock_steady: its last byte */
} FeedState;

FeedState feed_state(Feed *feed);

typedef struct {
    GString *text; /* NULL for one that was too long */
} FeedLine;

void feed_line_free(FeedLine *line);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(FeedLine, feed_line_free)

/* The next line. NULL if none comes in that time, or before feed_interrupt. */
FeedLine *feed_next(Feed *feed, int64_t patience);

/* Safe on any thread. */
void feed_interrupt(Feed *feed);
