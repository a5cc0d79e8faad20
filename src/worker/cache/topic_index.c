#include "worker/cache/topic_index.h"

struct Parking {
    GHashTable *topics_of;  /* waiter to GPtrArray */
    GHashTable *waiters_on; /* topic to set of waiters */
};

Parking *parking_new(void)
{
    Parking *parking = g_new(Parking, 1);
    parking->topics_of = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    parking->waiters_on =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    return parking;
}

void parking_free(Parking *parking)
{
    g_hash_table_unref(parking->topics_of);
    g_hash_table_unref(parking->waiters_on);
    g_free(parking);
}

void parking_add(Parking *parking, void *waiter, GPtrArray *topics)
{
    g_hash_table_insert(parking->topics_of, waiter, g_ptr_array_ref(topics));
    for (guint i = 0; i < topics->len; i++) {
        GHashTable *waiters = g_hash_table_lookup(parking->waiters_on, topics->pdata[i]);
        if (!waiters) {
            waiters = g_hash_table_new(NULL, NULL);
            g_hash_table_insert(parking->waiters_on, g_strdup(topics->pdata[i]), waiters);
        }
        g_hash_table_add(waiters, waiter);
    }
}

void parking_remove(Parking *parking, void *waiter)
{
    const GPtrArray *topics = g_hash_table_lookup(parking->topics_of, waiter);
    for (guint i = 0; topics && i < topics->len; i++) {
        GHashTable *waiters = g_hash_table_lookup(parking->waiters_on, topics->pdata[i]);
        if (waiters && g_hash_table_remove(waiters, waiter) && g_hash_table_size(waiters) == 0)
            g_hash_table_remove(parking->waiters_on, topics->pdata[i]);
    }
    g_hash_table_remove(parking->topics_of, waiter);
}

static void add_to_set(void *waiter, G_GNUC_UNUSED void *value, void *set)
{
    g_hash_table_add(set, waiter);
}

GList *parking_find(const Parking *parking, const Changes *changes)
{
    if (!changes || changes_include(changes, TOPIC_ALL, NULL))
        return g_hash_table_get_keys(parking->topics_of);

    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
    GHashTableIter topics;
    g_hash_table_iter_init(&topics, changes->topics);
    for (void *topic; g_hash_table_iter_next(&topics, &topic, NULL);) {
        GHashTable *waiters = g_hash_table_lookup(parking->waiters_on, topic);
        if (waiters)
            g_hash_table_foreach(waiters, add_to_set, found);
    }
    return g_hash_table_get_keys(found);
}
