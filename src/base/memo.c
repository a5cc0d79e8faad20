#include "base/memo.h"

#include "base/crypto/secret.h"
#include "base/lru.h"

#include <string.h>

struct Memo {
    GMutex lock;
    Lru *entries;
    size_t least_cost; /* what a small entry counts as, so that the bytes bound the count too */
};

typedef struct {
    LruEntry lru;
    Digest key;
    char *text; /* not a tree, since threads cannot share one */
} Entry;

static guint hash_entry(const void *entry)
{
    return g_str_hash(((const Entry *)entry)->key.hex);
}

static gboolean equal_entries(const void *a, const void *b)
{
    return g_str_equal(((const Entry *)a)->key.hex, ((const Entry *)b)->key.hex);
}

static void free_entry(void *entry, G_GNUC_UNUSED void *data)
{
    g_free(((Entry *)entry)->text);
    g_free(entry);
}

Memo *memo_new(size_t most_entries, size_t most_bytes)
{
    static const LruType type = {hash_entry, equal_entries, free_entry};
    Memo *memo = g_new(Memo, 1);
    g_mutex_init(&memo->lock);
    memo->entries = lru_new(&type, most_bytes, NULL);
    memo->least_cost = most_bytes / most_entries;
    return memo;
}

void memo_free(Memo *memo)
{
    lru_free(memo->entries);
    g_mutex_clear(&memo->lock);
    g_free(memo);
}

Json *memo_recall(Memo *memo, const char *secret)
{
    const Entry wanted = {.key = digest_of(secret, strlen(secret))};
    g_mutex_lock(&memo->lock);
    const Entry *found = lru_find(memo->entries, &wanted);
    g_autofree char *text = found ? g_strdup(found->text) : NULL;
    g_mutex_unlock(&memo->lock);
    return text ? js_parse(text) : NULL;
}

void memo_remember(Memo *memo, const char *secret, Json *value, int64_t expires_at)
{
    char *text = g_strdup(js_text(value));
    Entry *entry = g_new(Entry, 1);
    *entry = (Entry){.lru = {.cost = MAX(strlen(text), memo->least_cost), .expires_at = expires_at},
                     .key = digest_of(secret, strlen(secret)),
                     .text = text};
    g_mutex_lock(&memo->lock);
    lru_add(memo->entries, entry);
    g_mutex_unlock(&memo->lock);
}
