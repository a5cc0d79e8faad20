#include "worker/cache/cache.h"

#include "base/clock.h"
#include "base/lru.h"
#include "base/metrics.h"
#include "http/reply_memory.h"
#include "worker/cache/topic_index.h"

#include <string.h>

/* The bytes of an entry's structures, and of each of its topics in the index. */
enum { ENTRY_OVERHEAD = 640, TOPIC_OVERHEAD = 256 };

/* A chunk of at least this size counts once, however many replies share it. */
enum { LARGE_CHUNK = 2048 };

/* A reply that is asked for less often costs more memory than making it again costs time. */
#define IDLE_TIME MINUTE

/* Either a reply, under its cache_key, or the rights of a token. */
typedef struct {
    LruEntry lru;
    Watcher watcher;
    bool is_reply;
    Secret *key;
    Reply *reply;
    Rights *rights;
    size_t overhead; /* its bytes, apart from a reply's chunks */
    Lru *set;        /* `kept` or `oversized` */
} Entry;

struct Cache {
    size_t most_bytes;
    Lru *kept;
    Lru *oversized;      /* entries of over half the bound; they are not counted, see cache_sweep */
    GHashTable *holders; /* a large chunk to how many kept entries hold it */
    TopicIndex *by_topic;
    int64_t table_indexes[TOPIC_COUNT]; /* as last heard; 0 if unknown */
};

static guint hash_entry(const void *entry)
{
    const char *key = ((const Entry *)entry)->key;
    return key ? g_str_hash(key) : 0;
}

static gboolean equal_entries(const void *one, const void *other)
{
    const Entry *a = one, *b = other;
    return a->is_reply == b->is_reply &&
           (a->is_reply ? g_str_equal(a->key, b->key) : secret_equal(a->key, b->key));
}

/* Whether the chunk has gained its first holder, or lost its last. */
static bool count_holder(Cache *cache, GBytes *chunk, int change)
{
    const int before = GPOINTER_TO_INT(g_hash_table_lookup(cache->holders, chunk));
    if (before + change)
        g_hash_table_insert(cache->holders, chunk, GINT_TO_POINTER(before + change));
    else
        g_hash_table_remove(cache->holders, chunk);
    return !before || !(before + change);
}

/* Counts a kept entry and its chunks: `sign` is 1 when it is added, and -1 when it is freed. */
static void count_bytes(Cache *cache, const Entry *entry, int sign)
{
    size_t chunks = 0;
    for (guint i = 0; entry->reply && i < entry->reply->chunks->len; i++) {
        GBytes *chunk = entry->reply->chunks->pdata[i];
        if (g_bytes_get_size(chunk) < LARGE_CHUNK || count_holder(cache, chunk, sign))
            chunks += g_bytes_get_size(chunk);
    }
    lru_add_shared_cost(cache->kept, sign * (int64_t)chunks);
    metric_add(METRIC_CACHE_BYTES, sign * (int64_t)(entry->overhead + chunks));
    reply_memory_count(sign *
                       (int64_t)(entry->overhead - (entry->reply ? entry->reply->overhead : 0)));
}

static void free_entry(void *freed, void *data)
{
    Cache *cache = data;
    Entry *entry = freed;
    topic_index_remove(cache->by_topic, &entry->watcher);
    if (entry->set == cache->kept)
        count_bytes(cache, entry, -1);
    g_clear_pointer(&entry->reply, reply_unref);
    g_clear_pointer(&entry->rights, rights_unref);
    secret_free(entry->key);
    g_free(entry);
}

Cache *cache_new(size_t most_bytes)
{
    static const LruType type = {hash_entry, equal_entries, free_entry};
    Cache *cache = g_new(Cache, 1);
    *cache = (Cache){.most_bytes = most_bytes,
                     .kept = lru_new(&type, most_bytes, cache),
                     .oversized = lru_new(&type, SIZE_MAX, cache),
                     .holders = g_hash_table_new(NULL, NULL),
                     .by_topic = topic_index_new()};
    return cache;
}

void cache_free(Cache *cache)
{
    lru_free(cache->oversized);
    lru_free(cache->kept);
    g_hash_table_unref(cache->holders);
    topic_index_free(cache->by_topic);
    g_free(cache);
}

static const Entry *find(Cache *cache, bool is_reply, const char *key)
{
    const Entry wanted = {.is_reply = is_reply, .key = (Secret *)key};
    const Entry *entry = lru_find(cache->kept, &wanted);
    return entry ? entry : lru_find(cache->oversized, &wanted);
}

/* Takes the key and the value of `made`. */
static void add(Cache *cache, Entry made, GPtrArray *topics)
{
    Entry *entry = g_memdup2(&made, sizeof made);
    lru_remove(cache->kept, entry);
    lru_remove(cache->oversized, entry);

    entry->overhead +=
        ENTRY_OVERHEAD + TOPIC_OVERHEAD * topics->len + (made.key ? strlen(made.key) : 0);
    entry->lru.cost = entry->overhead;
    const bool fits =
        entry->overhead + (made.reply ? made.reply->size : 0) <= cache->most_bytes / 2;
    entry->set = fits ? cache->kept : cache->oversized;
    if (fits)
        count_bytes(cache, entry, 1);
    entry->watcher.link.data = entry;
    topic_index_add(cache->by_topic, &entry->watcher, topics);
    lru_add(entry->set, entry);
}

Rights *cache_find_rights(Cache *cache, const Secret *token)
{
    const Entry *entry = find(cache, false, token);
    return entry ? entry->rights : NULL;
}

void cache_add_rights(Cache *cache, const Secret *token, Rights *rights)
{
    if (cache->most_bytes)
        add(cache,
            (Entry){.lru.expires_at = rights->good_until,
                    .key = g_strdup(token),
                    .rights = rights_ref(rights),
                    .overhead = rights->size},
            rights->topics);
}

char *cache_key(const Rights *rights, const Request *request, const RequestPolicy *policy)
{
    const char *audience = policy->audience == AUDIENCE_ANYONE      ? ""
                           : policy->audience == AUDIENCE_ONE_TOKEN ? rights->token_key.hex
                                                                    : rights->key.hex;
    return g_strconcat(audience, request->meaning, NULL);
}

Reply *cache_find_reply(Cache *cache, const char *key)
{
    const Entry *entry = find(cache, true, key);
    return entry ? entry->reply : NULL;
}

void cache_add_reply(Cache *cache, const char *key, Reply *reply)
{
    if (cache->most_bytes)
        add(cache,
            (Entry){.lru.expires_at = reply->good_until,
                    .is_reply = true,
                    .key = g_strdup(key),
                    .reply = reply_ref(reply),
                    .overhead = reply->overhead},
            reply->topics);
}

void cache_evict(Cache *cache, const Changes *changes)
{
    g_autoptr(GPtrArray) touched = topic_index_find(cache->by_topic, changes);
    for (guint i = 0; i < touched->len; i++)
        lru_remove(((const Entry *)touched->pdata[i])->set, touched->pdata[i]);
    if (changes_include(changes, TOPIC_ALL, NULL))
        memset(cache->table_indexes, 0, sizeof cache->table_indexes);

    GHashTableIter each;
    g_hash_table_iter_init(&each, changes->topics);
    for (void *topic, *index; g_hash_table_iter_next(&each, &topic, &index);)
        if (index)
            cache->table_indexes[topic_parse(topic)] = *(const int64_t *)index;
}

int64_t cache_index_of(const Cache *cache, const Reply *reply)
{
    int64_t index = reply->index;
    for (Topic table = TOPIC_ALL; reply->index_tables >> table; table++)
        if (reply->index_tables & TOPIC_BIT(table))
            index = MAX(index, cache->table_indexes[table]);
    return index;
}

static bool has_no_sender(const void *entry)
{
    const Reply *reply = ((const Entry *)entry)->reply;
    return !reply || !reply->senders;
}

void cache_sweep(Cache *cache)
{
    lru_remove_if(cache->oversized, has_no_sender);
}

/* Rights stay: when many waiters wake together, they share a run only if theirs are known. */
static bool holds_reply(const void *entry)
{
    return ((const Entry *)entry)->is_reply;
}

void cache_drop_idle(Cache *cache, int64_t now)
{
    lru_remove_idle(cache->kept, now, IDLE_TIME, holds_reply);
}
