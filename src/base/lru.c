#include "base/lru.h"

#include "base/clock.h"

enum { MOST_IDLE_AT_ONCE = 4096 };

struct Lru {
    const LruType *type;
    void *data;
    GHashTable *entries;
    GQueue queue; /* entries come in at the head, and room is made at the tail */
    size_t cost, most_cost;
};

Lru *lru_new(const LruType *type, size_t most_cost, void *data)
{
    Lru *lru = g_new(Lru, 1);
    *lru = (Lru){.type = type,
                 .data = data,
                 .entries = g_hash_table_new(type->hash, type->equal),
                 .most_cost = most_cost};
    return lru;
}

static void drop(Lru *lru, LruEntry *entry)
{
    g_hash_table_remove(lru->entries, entry);
    g_queue_unlink(&lru->queue, &entry->link);
    lru->cost -= entry->cost;
    lru->type->free(entry, lru->data);
}

void lru_free(Lru *lru)
{
    while (lru->queue.head)
        drop(lru, lru->queue.head->data);
    g_hash_table_unref(lru->entries);
    g_free(lru);
}

void *lru_find(Lru *lru, const void *wanted)
{
    LruEntry *entry = g_hash_table_lookup(lru->entries, wanted);
    if (!entry)
        return NULL;
    if (entry->expires_at && clock_now() >= entry->expires_at) {
        drop(lru, entry);
        return NULL;
    }
    entry->was_used = true;
    return entry;
}

static void pass_over_oldest(Lru *lru, int64_t now)
{
    LruEntry *oldest = lru->queue.tail->data;
    oldest->was_used = false;
    oldest->queued_at = now;
    g_queue_push_head_link(&lru->queue, g_queue_pop_tail_link(&lru->queue));
}

static void make_room(Lru *lru, size_t cost)
{
    while (lru->cost + cost > lru->most_cost && lru->queue.tail) {
        LruEntry *oldest = lru->queue.tail->data;
        if (oldest->was_used)
            pass_over_oldest(lru, clock_steady());
        else
            drop(lru, oldest);
    }
}

void lru_add(Lru *lru, void *entry)
{
    LruEntry *added = entry;
    lru_remove(lru, added);
    if (added->cost > lru->most_cost) {
        lru->type->free(added, lru->data);
        return;
    }
    make_room(lru, added->cost);
    added->was_used = false;
    added->queued_at = clock_steady();
    added->link = (GList){.data = added};
    g_hash_table_add(lru->entries, added);
    g_queue_push_head_link(&lru->queue, &added->link);
    lru->cost += added->cost;
}

void lru_remove(Lru *lru, const void *wanted)
{
    LruEntry *entry = g_hash_table_lookup(lru->entries, wanted);
    if (entry)
        drop(lru, entry);
}

void lru_remove_if(Lru *lru, bool (*should_go)(const void *entry))
{
    for (const GList *link = lru->queue.head, *next; link; link = next) {
        next = link->next;
        if (should_go(link->data))
            drop(lru, link->data);
    }
}

void lru_remove_idle(Lru *lru, int64_t now, int64_t idle, bool (*may_go)(const void *entry))
{
    for (int seen = 0; seen < MOST_IDLE_AT_ONCE && lru->queue.tail; seen++) {
        LruEntry *oldest = lru->queue.tail->data;
        if (now - oldest->queued_at < idle)
            return;
        if (oldest->was_used || !may_go(oldest))
            pass_over_oldest(lru, now);
        else
            drop(lru, oldest);
    }
}

void lru_add_shared_cost(Lru *lru, int64_t cost)
{
    lru->cost += (size_t)cost;
}
