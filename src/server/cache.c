#include "server/cache.h"

#include "base/clock.h"
#include "server/parking.h"

#include <string.h>

/* An entry's structures, and for each topic its place in the index. */
enum { ENTRY_OVERHEAD = 768, TOPIC_OVERHEAD = 192 };

typedef struct {
    Request *request;
    Reply *reply;
    size_t size; /* 0 for one that is too large to keep */
    GList link;
} Entry;

struct Cache {
    size_t bytes, most_bytes;
    GHashTable *entries; /* by request */
    GQueue recent, oversized;
    Parking *by_topic;
    GHashTable *table_indexes; /* name to int64_t */
};

Cache *cache_new(size_t most_bytes)
{
    Cache *cache = g_new(Cache, 1);
    *cache =
        (Cache){.most_bytes = most_bytes,
                .entries = g_hash_table_new(request_hash, request_equal),
                .by_topic = parking_new(),
                .table_indexes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};
    return cache;
}

static void drop(Cache *cache, Entry *entry)
{
    g_hash_table_remove(cache->entries, entry->request);
    g_queue_unlink(entry->size ? &cache->recent : &cache->oversized, &entry->link);
    parking_remove(cache->by_topic, entry);
    cache->bytes -= entry->size;
    request_unref(entry->request);
    reply_unref(entry->reply);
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
    g_hash_table_unref(cache->entries);
    g_hash_table_unref(cache->table_indexes);
    parking_free(cache->by_topic);
    g_free(cache);
}

Reply *cache_find(Cache *cache, const Request *request)
{
    Entry *entry = g_hash_table_lookup(cache->entries, request);
    if (!entry)
        return NULL;
    if (entry->reply->good_until && clock_now() >= entry->reply->good_until) {
        drop(cache, entry);
        return NULL;
    }
    if (entry->size) {
        g_queue_unlink(&cache->recent, &entry->link);
        g_queue_push_head_link(&cache->recent, &entry->link);
    }
    return entry->reply;
}

void cache_add(Cache *cache, Request *request, Reply *reply)
{
    const size_t size = ENTRY_OVERHEAD + TOPIC_OVERHEAD * reply->topics->len +
                        3 * strlen(request->uri) + (request->token ? strlen(request->token) : 0) +
                        reply->body->len;
    Entry *entry = g_hash_table_lookup(cache->entries, request);
    if (entry)
        drop(cache, entry);
    if (!cache->most_bytes)
        return;

    entry = g_new(Entry, 1);
    *entry = (Entry){
        request_ref(request), reply_ref(reply), size <= cache->most_bytes / 2 ? size : 0, {entry}};
    while (cache->bytes + entry->size > cache->most_bytes)
        drop(cache, cache->recent.tail->data);
    cache->bytes += entry->size;
    g_hash_table_insert(cache->entries, request, entry);
    g_queue_push_head_link(entry->size ? &cache->recent : &cache->oversized, &entry->link);
    parking_add(cache->by_topic, entry, reply->topics);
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
        if (!((const Entry *)link->data)->reply->senders)
            drop(cache, link->data);
    }
}

size_t cache_bytes(const Cache *cache)
{
    return cache->bytes;
}
