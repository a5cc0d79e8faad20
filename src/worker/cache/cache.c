#include "worker/cache/cache.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "http/reply_memory.h"
#include "worker/cache/topic_index.h"

#include <string.h>

/* An entry's structures, and for each topic its place in the index. */
enum { ENTRY_OVERHEAD = 768, TOPIC_OVERHEAD = 384 };

/* A piece of at least this size counts once, however many replies share it. */
enum { LARGE_PIECE = 2048 };

/* It has a reply or rights. */
typedef struct {
    Secret *key;
    Reply *reply;
    Rights *rights;
    size_t overhead; /* all but a reply's pieces */
    bool fits;
    GList link;
} Entry;

struct Cache {
    int64_t bytes;
    size_t most_bytes;
    GHashTable *holders;          /* a large piece to how many entries hold it */
    GHashTable *replies, *tokens; /* of entries, by key */
    GQueue recent, oversized;
    Parking *by_topic;
    GHashTable *table_indexes; /* name to int64_t */
};

static guint hash_token(const void *token)
{
    return token ? g_str_hash(token) : 0;
}

static gboolean equal_tokens(const void *one, const void *other)
{
    return secret_equal(one, other);
}

Cache *cache_new(size_t most_bytes)
{
    Cache *cache = g_new(Cache, 1);
    *cache =
        (Cache){.most_bytes = most_bytes,
                .replies = g_hash_table_new(g_str_hash, g_str_equal),
                .tokens = g_hash_table_new(hash_token, equal_tokens),
                .holders = g_hash_table_new(NULL, NULL),
                .by_topic = parking_new(),
                .table_indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return cache;
}

/* Whether it is the first to hold the piece, or for -1 was the last. */
static bool count_holder(Cache *cache, GBytes *piece, int change)
{
    const int before = GPOINTER_TO_INT(g_hash_table_lookup(cache->holders, piece));
    if (before + change)
        g_hash_table_insert(cache->holders, piece, GINT_TO_POINTER(before + change));
    else
        g_hash_table_remove(cache->holders, piece);
    return !before || !(before + change);
}

/* `sign` is 1 as it comes, and -1 as it goes. */
static void charge(Cache *cache, const Entry *entry, int sign)
{
    if (!entry->fits)
        return;
    size_t size = entry->overhead;
    for (guint i = 0; entry->reply && i < entry->reply->pieces->len; i++) {
        GBytes *piece = entry->reply->pieces->pdata[i];
        if (g_bytes_get_size(piece) < LARGE_PIECE || count_holder(cache, piece, sign))
            size += g_bytes_get_size(piece);
    }
    cache->bytes += sign * (int64_t)size;
    metric_add(METRIC_CACHE_BYTES, sign * (int64_t)size);
    reply_memory_count(sign *
                       (int64_t)(entry->overhead - (entry->reply ? entry->reply->overhead : 0)));
}

static void drop(Cache *cache, Entry *entry)
{
    g_hash_table_remove(entry->reply ? cache->replies : cache->tokens, entry->key);
    g_queue_unlink(entry->fits ? &cache->recent : &cache->oversized, &entry->link);
    parking_remove(cache->by_topic, entry);
    charge(cache, entry, -1);
    g_clear_pointer(&entry->reply, reply_unref);
    g_clear_pointer(&entry->rights, rights_unref);
    secret_free(entry->key);
    g_free(entry);
}

static void drop_touched(Cache *cache, const Changes *changes)
{
    g_autoptr(GList) touched = parking_find(cache->by_topic, changes);
    for (const GList *link = touched; link; link = link->next)
        drop(cache, link->data);
}

void cache_free(Cache *cache)
{
    drop_touched(cache, NULL);
    g_hash_table_unref(cache->replies);
    g_hash_table_unref(cache->tokens);
    g_hash_table_unref(cache->holders);
    g_hash_table_unref(cache->table_indexes);
    parking_free(cache->by_topic);
    g_free(cache);
}

static Entry *find(Cache *cache, GHashTable *table, const char *key)
{
    Entry *entry = g_hash_table_lookup(table, key);
    if (entry && entry->fits) {
        g_queue_unlink(&cache->recent, &entry->link);
        g_queue_push_head_link(&cache->recent, &entry->link);
    }
    return entry;
}

/* Takes `made`, which has its key and its value. */
static void add(Cache *cache, Entry made, GPtrArray *topics)
{
    GHashTable *table = made.reply ? cache->replies : cache->tokens;
    Entry *earlier = g_hash_table_lookup(table, made.key);
    if (earlier)
        drop(cache, earlier);

    Entry *entry = g_memdup2(&made, sizeof made);
    entry->link.data = entry;
    entry->overhead +=
        ENTRY_OVERHEAD + TOPIC_OVERHEAD * topics->len + (made.key ? strlen(made.key) : 0);
    entry->fits = entry->overhead + (made.reply ? made.reply->size : 0) <= cache->most_bytes / 2;
    g_hash_table_insert(table, entry->key, entry);
    g_queue_push_head_link(entry->fits ? &cache->recent : &cache->oversized, &entry->link);
    parking_add(cache->by_topic, entry, topics);
    charge(cache, entry, 1);
    while (cache->bytes > (int64_t)cache->most_bytes)
        drop(cache, cache->recent.tail->data);
}

Rights *cache_find_rights(Cache *cache, const Secret *token)
{
    Entry *entry = find(cache, cache->tokens, token);
    if (entry && entry->rights->good_until && clock_now() >= entry->rights->good_until)
        drop(cache, g_steal_pointer(&entry));
    return entry ? entry->rights : NULL;
}

void cache_add_rights(Cache *cache, const Secret *token, Rights *rights)
{
    if (cache->most_bytes)
        add(cache, (Entry){g_strdup(token), NULL, rights_ref(rights), rights->size},
            rights->topics);
}

char *cache_key(const Rights *rights, const Request *request)
{
    return g_strconcat(rights->key.hex, request->takes_gzip ? "z" : "-", request->uri, NULL);
}

Reply *cache_find_reply(Cache *cache, const char *key)
{
    const Entry *entry = find(cache, cache->replies, key);
    return entry ? entry->reply : NULL;
}

void cache_add_reply(Cache *cache, const char *key, Reply *reply)
{
    if (cache->most_bytes)
        add(cache, (Entry){g_strdup(key), reply_ref(reply), NULL, reply->overhead}, reply->topics);
}

void cache_evict(Cache *cache, const Changes *changes)
{
    drop_touched(cache, changes);
    if (changes_include(changes, TOPIC_ALL))
        g_hash_table_remove_all(cache->table_indexes);

    GHashTableIter each;
    g_hash_table_iter_init(&each, changes->topics);
    for (void *topic, *index; g_hash_table_iter_next(&each, &topic, &index);)
        if (index)
            g_hash_table_insert(cache->table_indexes, g_strdup(topic),
                                g_memdup2(index, sizeof(int64_t)));
}

int64_t cache_index_of(const Cache *cache, const Reply *reply)
{
    const int64_t *latest =
        reply->index_table ? g_hash_table_lookup(cache->table_indexes, reply->index_table) : NULL;
    return latest ? MAX(*latest, reply->index) : reply->index;
}

void cache_sweep(Cache *cache)
{
    for (const GList *link = cache->oversized.head, *next; link; link = next) {
        next = link->next;
        const Reply *reply = ((const Entry *)link->data)->reply;
        if (!reply || !reply->senders)
            drop(cache, link->data);
    }
}
