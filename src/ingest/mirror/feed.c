#include "ingest/mirror/feed.h"

#include "base/clock.h"

#include <inttypes.h>
#include <string.h>

/* At this the readers wait. Nomad then drops the subscription once its own buffer is full. */
enum { MOST_BACKLOG_BYTES = 48 << 20, LINE_OVERHEAD = 256 };
enum { MAX_LINE = SPLITTER_MAX_RECORD_MIB << 20 };

/* Nomad sends a heartbeat every 30 s. */
#define SILENCE (75 * SECOND)

struct Feed {
    Upstream upstream;
    Cancel *cancel;
    GPtrArray *readers;

    GMutex lock; /* for the rest */
    GCond changed;
    GQueue lines;
    size_t backlog;
    guint live;
    bool has_ended, is_interrupted;
    int64_t heard_at;
};

typedef struct {
    Feed *feed;
    char *path;
    GThread *thread;
    GString *partial; /* NULL within a line that is too long */
    bool is_live;
} Reader;

void feed_line_free(FeedLine *line)
{
    if (line->text)
        g_string_free(line->text, TRUE);
    g_free(line);
}

static size_t cost_of(const FeedLine *line)
{
    return LINE_OVERHEAD + (line->text ? line->text->len : 0);
}

static void end_line(Reader *reader)
{
    Feed *feed = reader->feed;
    FeedLine *line = g_memdup2(&(FeedLine){reader->partial}, sizeof *line);
    reader->partial = g_string_new(NULL);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    while (feed->backlog > MOST_BACKLOG_BYTES && !cancel_is_raised(feed->cancel))
        g_cond_wait(&feed->changed, &feed->lock);
    feed->live += !reader->is_live;
    reader->is_live = true;
    feed->backlog += cost_of(line);
    g_queue_push_tail(&feed->lines, line);
    g_cond_broadcast(&feed->changed);
}

static void extend_line(Reader *reader, const char *bytes, size_t size)
{
    if (reader->partial && reader->partial->len + size > MAX_LINE)
        g_string_free(g_steal_pointer(&reader->partial), TRUE);
    if (reader->partial)
        g_string_append_len(reader->partial, bytes, (gssize)size);
}

static bool take_bytes(void *data, const char *bytes, size_t size)
{
    Reader *reader = data;
    g_mutex_lock(&reader->feed->lock);
    reader->feed->heard_at = clock_steady();
    g_mutex_unlock(&reader->feed->lock);
    for (const char *end; (end = memchr(bytes, '\n', size));
         size -= end + 1 - bytes, bytes = end + 1) {
        extend_line(reader, bytes, (size_t)(end - bytes));
        end_line(reader);
    }
    extend_line(reader, bytes, size);
    return true;
}

/* Why it ends does not matter: the next subscription begins by asking Nomad other things. */
static void *listen_to_nomad(void *data)
{
    Reader *reader = data;
    Feed *feed = reader->feed;
    g_autoptr(HttpClient) client = client_new(&feed->upstream.tls, feed->cancel);
    G_GNUC_UNUSED g_autoptr(Fetched) reply =
        nomad_fetch(&feed->upstream, client, reader->path,
                    (Fetch){.silence = SILENCE, .sink = take_bytes, .sink_data = reader}, NULL);
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    feed->has_ended = feed->is_interrupted = true;
    g_cond_broadcast(&feed->changed);
    return NULL;
}

static void end_reader(void *data)
{
    Reader *reader = data;
    g_thread_join(reader->thread);
    if (reader->partial)
        g_string_free(reader->partial, TRUE);
    g_free(reader->path);
    g_free(reader);
}

Feed *feed_new(const Upstream *upstream)
{
    Feed *feed = g_new(Feed, 1);
    *feed = (Feed){*upstream, cancel_new(), g_ptr_array_new_with_free_func(end_reader)};
    feed->upstream.cancel = feed->cancel;
    g_mutex_init(&feed->lock);
    g_cond_init(&feed->changed);
    return feed;
}

void feed_subscribe(Feed *feed, const char *namespace, bool with_nodes, int64_t index)
{
    GString *path = g_string_new(NULL);
    g_string_printf(path, "/v1/event/stream?namespace=%s&index=%" PRId64, namespace, MAX(index, 1));
    for (TableId id = 0; id < TABLE_COUNT; id++)
        if (tables[id].event_topic && (with_nodes || id != TABLE_NODES))
            g_string_append_printf(path, "&topic=%s", tables[id].event_topic);

    Reader *reader = g_new(Reader, 1);
    *reader = (Reader){feed, g_string_free(path, FALSE), .partial = g_string_new(NULL)};
    g_ptr_array_add(feed->readers, reader);
    reader->thread = g_thread_new("feed", listen_to_nomad, reader);
}

void feed_unsubscribe(Feed *feed)
{
    g_mutex_lock(&feed->lock);
    cancel_raise(feed->cancel);
    g_cond_broadcast(&feed->changed);
    g_mutex_unlock(&feed->lock);
    g_ptr_array_set_size(feed->readers, 0);

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    cancel_free(feed->cancel);
    feed->upstream.cancel = feed->cancel = cancel_new();
    g_queue_clear_full(&feed->lines, (GDestroyNotify)feed_line_free);
    feed->backlog = feed->live = 0;
    feed->has_ended = false;
}

void feed_free(Feed *feed)
{
    feed_unsubscribe(feed);
    cancel_free(feed->cancel);
    g_ptr_array_unref(feed->readers);
    g_cond_clear(&feed->changed);
    g_mutex_clear(&feed->lock);
    g_free(feed);
}

FeedState feed_state(Feed *feed)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    return (FeedState){feed->live && feed->live == feed->readers->len,
                       feed->has_ended && !feed->lines.length, feed->lines.length > 0,
                       feed->heard_at};
}

FeedLine *feed_next(Feed *feed, int64_t patience)
{
    const int64_t deadline = g_get_monotonic_time() + patience / MICROSECOND;
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    while (patience > 0 && !feed->lines.length && !feed->is_interrupted &&
           g_cond_wait_until(&feed->changed, &feed->lock, deadline))
        continue;
    feed->is_interrupted &= patience <= 0;
    FeedLine *line = g_queue_pop_head(&feed->lines);
    if (line && feed->backlog > MOST_BACKLOG_BYTES)
        g_cond_broadcast(&feed->changed);
    feed->backlog -= line ? cost_of(line) : 0;
    return line;
}

void feed_interrupt(Feed *feed)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    feed->is_interrupted = true;
    g_cond_broadcast(&feed->changed);
}
