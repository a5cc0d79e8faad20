#include "api/store/fragment_cache.h"

#include "base/lru.h"
#include "base/metrics.h"
#include "http/reply_memory.h"

#include <stdint.h>
#include <string.h>

/* An entry, its GBytes, and its place in the table. The reply memory counts the GBytes itself. */
enum { ENTRY_OVERHEAD = 240, OWN_OVERHEAD = 144 };

typedef struct {
    LruEntry lru;
    char key[KEY_DIGITS];
    FragmentForm form;
    GBytes *fragment;
} Entry;

struct FragmentCache {
    GMutex lock;
    Lru *entries; /* by id and form, so a new version replaces the old */
};

static guint hash_entry(const void *entry)
{
    uint64_t words[KEY_ID_DIGITS / sizeof(uint64_t)], hash = 0;
    memcpy(words, ((const Entry *)entry)->key, sizeof words);
    for (size_t i = 0; i < G_N_ELEMENTS(words); i++)
        hash = (hash ^ (hash >> 32) ^ words[i]) * 0x9e3779b97f4a7c15U;
    return (guint)(hash >> 32);
}

static gboolean equal_entries(const void *one, const void *other)
{
    const Entry *a = one, *b = other;
    return !memcmp(a->key, b->key, KEY_ID_DIGITS) && a->form == b->form;
}

/* `sign` is 1 for an entry that is added, and -1 for one that is freed. */
static void count_bytes(const Entry *entry, int64_t sign)
{
    metric_add(METRIC_CACHE_BYTES, sign * (int64_t)entry->lru.cost);
    reply_memory_count(sign * OWN_OVERHEAD);
}

static void free_entry(void *entry, G_GNUC_UNUSED void *data)
{
    count_bytes(entry, -1);
    g_bytes_unref(((Entry *)entry)->fragment);
    g_free(entry);
}

FragmentCache *fragment_cache_new(size_t most_bytes)
{
    static const LruType type = {hash_entry, equal_entries, free_entry};
    FragmentCache *cache = g_new(FragmentCache, 1);
    g_mutex_init(&cache->lock);
    cache->entries = lru_new(&type, most_bytes, NULL);
    return cache;
}

void fragment_cache_free(FragmentCache *cache)
{
    lru_free(cache->entries);
    g_mutex_clear(&cache->lock);
    g_free(cache);
}

/* A new reference to the fragment of exactly that version, or NULL. The caller holds the lock. */
static GBytes *find(FragmentCache *cache, const char *key, FragmentForm form)
{
    Entry wanted; /* only its id and form are read, and zeroing the rest would slow a list */
    wanted.form = form;
    memcpy(wanted.key, key, KEY_ID_DIGITS);
    const Entry *entry = lru_find(cache->entries, &wanted);
    return entry && !memcmp(entry->key, key, KEY_DIGITS) ? g_bytes_ref(entry->fragment) : NULL;
}

void fragment_cache_find(FragmentCache *cache, const char *keys, size_t count, FragmentForm form,
                         GBytes **fragments)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    for (size_t i = 0; i < count; i++)
        fragments[i] = find(cache, keys + i * KEY_DIGITS, form);
}

GBytes *fragment_cache_add(FragmentCache *cache, const char *key, FragmentForm form,
                           GBytes *fragment)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&cache->lock);
    GBytes *earlier = find(cache, key, form);
    if (earlier) {
        g_bytes_unref(fragment);
        return earlier;
    }
    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){.lru.cost = ENTRY_OVERHEAD + g_bytes_get_size(fragment),
                     .form = form,
                     .fragment = g_bytes_ref(fragment)};
    memcpy(entry->key, key, KEY_DIGITS);
    count_bytes(entry, 1);
    lru_add(cache->entries, entry);
    return fragment;
}
