#include "ingest/mirror/feed.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>

/* Past this the stream is dropped, and reconciliation makes up for it. */
enum { MOST_BACKLOG_BYTES = 48 << 20, LINE_OVERHEAD = 256 };
enum { MAX_LINE = SPLITTER_MAX_RECORD_MIB << 20 };

struct Feed {
    Upstream upstream;
    Cancel *cancel;
    char *path;
    GThread *thread;
    GAsyncQueue *lines; /* one without text ends it */
    atomic_size_t backlog;
    GString *partial; /* NULL within a line that is too long */
    GError *error;
};

void feed_line_free(FeedLine *line)
{
    if (line->text)
        g_string_free(line->text, TRUE);
    g_free(line);
}

static void push(Feed *feed, GString *text)
{
    const FeedLine line = {text, clock_steady()};
    g_async_queue_push(feed->lines, g_memdup2(&line, sizeof line));
}

static void extend_line(Feed *feed, const char *bytes, size_t size)
{
    if (feed->partial && feed->partial->len + size > MAX_LINE) {
        nomad_leave_out("a line of the event stream is over the limit of " G_STRINGIFY(
                            SPLITTER_MAX_RECORD_MIB) " MiB",
                        NULL);
        g_string_free(g_steal_pointer(&feed->partial), TRUE);
    }
    if (feed->partial)
        g_string_append_len(feed->partial, bytes, (gssize)size);
}

static bool take_bytes(void *data, const char *bytes, size_t size)
{
    Feed *feed = data;
    for (const char *end; (end = memchr(bytes, '\n', size));
         size -= end + 1 - bytes, bytes = end + 1) {
        extend_line(feed, bytes, (size_t)(end - bytes));
        if (feed->partial) {
            if (atomic_fetch_add(&feed->backlog, feed->partial->len + LINE_OVERHEAD) >
                MOST_BACKLOG_BYTES)
                return false;
            push(feed, feed->partial);
        }
        feed->partial = g_string_new(NULL);
    }
    extend_line(feed, bytes, size);
    return true;
}

/* Nomad sends a heartbeat every ten seconds. */
static void *listen_to_nomad(void *data)
{
    Feed *feed = data;
    g_autoptr(HttpClient) client = client_new(&feed->upstream.tls, feed->cancel);
    g_autoptr(Fetched) reply = nomad_fetch(
        &feed->upstream, client, feed->path,
        (Fetch){.silence = 25 * SECOND, .sink = take_bytes, .sink_data = feed}, &feed->error);
    if (reply && fetched_ok(reply, &feed->error))
        fail(&feed->error, ERR_UNAVAILABLE, "Nomad ended it");
    push(feed, NULL);
    return NULL;
}

Feed *feed_open(const Upstream *upstream, int64_t cursor)
{
    Feed *feed = g_new(Feed, 1);
    *feed = (Feed){.upstream = *upstream,
                   .cancel = cancel_new(),
                   .path = g_strdup_printf(
                       "/v1/event/stream?topic=Allocation&topic=Service&namespace=*&index=%" PRId64,
                       cursor + 1),
                   .lines = g_async_queue_new_full((GDestroyNotify)feed_line_free),
                   .partial = g_string_new(NULL)};
    feed->upstream.cancel = feed->cancel;
    feed->thread = g_thread_new("feed", listen_to_nomad, feed);
    return feed;
}

void feed_close(Feed *feed)
{
    cancel_raise(feed->cancel);
    g_thread_join(feed->thread);
    cancel_free(feed->cancel);
    g_async_queue_unref(feed->lines);
    if (feed->partial)
        g_string_free(feed->partial, TRUE);
    g_clear_error(&feed->error);
    g_free(feed->path);
    g_free(feed);
}

FeedLine *feed_next(Feed *feed, int64_t patience, GError **error)
{
    FeedLine *line = g_async_queue_timeout_pop(feed->lines, (guint64)(patience / MICROSECOND));
    if (line && !line->text) {
        g_async_queue_push(feed->lines, line);
        fail(error, error_status(feed->error), "the event stream: %s", feed->error->message);
        return NULL;
    }
    if (line)
        atomic_fetch_sub(&feed->backlog, line->text->len + LINE_OVERHEAD);
    return line;
}
