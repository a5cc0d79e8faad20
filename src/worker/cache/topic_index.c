#include "worker/cache/topic_index.h"

struct TopicIndex {
    GHashTable *topics_of;   /* watcher to GPtrArray */
    GHashTable *watchers_on; /* topic to set of watchers */
};

TopicIndex *topic_index_new(void)
{
    TopicIndex *index = g_new(TopicIndex, 1);
    index->topics_of = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_ptr_array_unref);
    index->watchers_on =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_hash_table_unref);
    return index;
}

void topic_index_free(TopicIndex *index)
{
    g_hash_table_unref(index->topics_of);
    g_hash_table_unref(index->watchers_on);
    g_free(index);
}

void topic_index_add(TopicIndex *index, void *watcher, GPtrArray *topics)
{
    g_hash_table_insert(index->topics_of, watcher, g_ptr_array_ref(topics));
    for (guint i = 0; i < topics->len; i++) {
        GHashTable *watchers = g_hash_table_lookup(index->watchers_on, topics->pdata[i]);
        if (!watchers) {
            watchers = g_hash_table_new(NULL, NULL);
            g_hash_table_insert(index->watchers_on, g_strdup(topics->pdata[i]), watchers);
        }
        g_hash_table_add(watchers, watcher);
    }
}

void topic_index_remove(TopicIndex *index, void *watcher)
{
    const GPtrArray *topics = g_hash_table_lookup(index->topics_of, watcher);
    for (guint i = 0; topics && i < topics->len; i++) {
        GHashTable *watchers = g_hash_table_lookup(index->watchers_on, topics->pdata[i]);
        if (watchers && g_hash_table_remove(watchers, watcher) && g_hash_table_size(watchers) == 0)
            g_hash_table_remove(index->watchers_on, topics->pdata[i]);
    }
    g_hash_table_remove(index->topics_of, watcher);
}

static void add_to_set(void *watcher, G_GNUC_UNUSED void *value, void *set)
{
    g_hash_table_add(set, watcher);
}

GList *topic_index_find(const TopicIndex *index, const Changes *changes)
{
    if (!changes || changes_include(changes, TOPIC_ALL, NULL))
        return g_hash_table_get_keys(index->topics_of);

    g_autoptr(GHashTable) found = g_hash_table_new(NULL, NULL);
    GHashTableIter topics;
    g_hash_table_iter_init(&topics, changes->topics);
    for (void *topic; g_hash_table_iter_next(&topics, &topic, NULL);) {
        GHashTable *watchers = g_hash_table_lookup(index->watchers_on, topic);
        if (watchers)
            g_hash_table_foreach(watchers, add_to_set, found);
    }
    return g_hash_table_get_keys(found);
}
