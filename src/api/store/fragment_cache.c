#include "api/store/fragment_cache.h"

#include "base/metrics.h"
#include "http/reply_memory.h"

#include <stdint.h>
#include <string.h>

/* An entry, its GBytes, and its place in the table. The reply memory counts the GBytes itself. */
enum { ENTRY_OVERHEAD = 208, OWN_OVERHEAD = 112 };

typedef struct {
    char key[KEY_DIGITS];
    PieceForm form;
    bool was_used; /* since it last came to the head of the queue */
    GBytes *piece;
    GList link;
} Entry;

struct FragmentCache {
    GMutex lock;
    GHashTable *entries; /* a set, by id and form */
    GQueue recent;
    size_t bytes, most_bytes;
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

FragmentCache *fragment_cache_new(size_t most_bytes)
{
    FragmentCache *store = g_new0(FragmentCache, 1);
    g_mutex_init(&store->lock);
    store->entries = g_hash_table_new(hash_entry, equal_entries);
    store->most_bytes = most_bytes;
    return store;
}

static int64_t size_of(const Entry *entry)
{
    return ENTRY_OVERHEAD + (int64_t)g_bytes_get_size(entry->piece);
}

/* For one entry that comes or goes. */
static void count_bytes(FragmentCache *store, int64_t change)
{
    store->bytes += change;
    metric_add(METRIC_CACHE_BYTES, change);
    reply_memory_count(change > 0 ? OWN_OVERHEAD : -OWN_OVERHEAD);
}

static void drop(FragmentCache *store, Entry *entry)
{
    g_hash_table_remove(store->entries, entry);
    g_queue_unlink(&store->recent, &entry->link);
    count_bytes(store, -size_of(entry));
    g_bytes_unref(entry->piece);
    g_free(entry);
}

void fragment_cache_free(FragmentCache *store)
{
    while (store->recent.head)
        drop(store, store->recent.head->data);
    g_hash_table_unref(store->entries);
    g_mutex_clear(&store->lock);
    g_free(store);
}

static Entry *entry_of(const FragmentCache *store, const char *key, PieceForm form)
{
    Entry wanted = {.form = form};
    memcpy(wanted.key, key, KEY_ID_DIGITS);
    return g_hash_table_lookup(store->entries, &wanted);
}

void fragment_cache_find(FragmentCache *store, const char *keys, size_t count, PieceForm form,
                         GBytes **pieces)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    for (size_t i = 0; i < count; i++, keys += KEY_DIGITS) {
        Entry *entry = entry_of(store, keys, form);
        pieces[i] = NULL;
        if (entry && !memcmp(entry->key, keys, KEY_DIGITS)) {
            pieces[i] = g_bytes_ref(entry->piece);
            entry->was_used = true;
        }
    }
}

GBytes *fragment_cache_add(FragmentCache *store, const char *key, PieceForm form, GBytes *piece)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&store->lock);
    Entry *entry = entry_of(store, key, form);
    if (entry && !memcmp(entry->key, key, KEY_DIGITS)) {
        g_bytes_unref(piece);
        return g_bytes_ref(entry->piece);
    }
    if (entry)
        drop(store, entry);

    entry = g_new(Entry, 1);
    *entry = (Entry){.form = form, .piece = g_bytes_ref(piece), .link = {entry}};
    memcpy(entry->key, key, KEY_DIGITS);
    g_hash_table_add(store->entries, entry);
    g_queue_push_head_link(&store->recent, &entry->link);
    count_bytes(store, size_of(entry));
    while (store->bytes > store->most_bytes) {
        Entry *oldest = store->recent.tail->data;
        if (oldest->was_used) {
            oldest->was_used = false;
            g_queue_push_head_link(&store->recent, g_queue_pop_tail_link(&store->recent));
        } else {
            drop(store, oldest);
        }
    }
    return piece;
}
