#include "worker/cache/topic_index.h"

#include <string.h>

typedef struct {
    GQueue interests;
    char name[];
} WatchedTopic;

/* One watcher's place among those of one topic. */
typedef struct Interest {
    GList link; /* its data is the Watcher */
    WatchedTopic *topic;
    struct Interest *next;
} Interest;

struct TopicIndex {
    GQueue watchers;
    GHashTable *topics; /* WatchedTopics by name */
};

TopicIndex *topic_index_new(void)
{
    TopicIndex *index = g_new0(TopicIndex, 1);
    index->topics = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    return index;
}

void topic_index_free(TopicIndex *index)
{
    g_hash_table_unref(index->topics);
    g_free(index);
}

static WatchedTopic *topic_named(TopicIndex *index, const char *name)
{
    WatchedTopic *topic = g_hash_table_lookup(index->topics, name);
    if (!topic) {
        const size_t size = strlen(name) + 1;
        topic = g_malloc0(sizeof *topic + size);
        g_hash_table_insert(index->topics, memcpy(topic->name, name, size), topic);
    }
    return topic;
}

void topic_index_add(TopicIndex *index, Watcher *watcher, const GPtrArray *topics)
{
    if (!watcher->is_indexed)
        g_queue_push_tail_link(&index->watchers, &watcher->link);
    watcher->is_indexed = true;
    for (guint i = 0; topics && i < topics->len; i++) {
        Interest *interest = g_new(Interest, 1);
        *interest = (Interest){{watcher}, topic_named(index, topics->pdata[i]), watcher->interests};
        g_queue_push_tail_link(&interest->topic->interests, &interest->link);
        watcher->interests = interest;
    }
}

void topic_index_remove(TopicIndex *index, Watcher *watcher)
{
    if (watcher->is_indexed)
        g_queue_unlink(&index->watchers, &watcher->link);
    watcher->is_indexed = false;
    while (watcher->interests) {
        g_autofree Interest *interest = watcher->interests;
        watcher->interests = interest->next;
        g_queue_unlink(&interest->topic->interests, &interest->link);
        if (!interest->topic->interests.length)
            g_hash_table_remove(index->topics, interest->topic->name);
    }
}

static void add_watchers(GPtrArray *found, const WatchedTopic *topic)
{
    for (const GList *link = topic ? topic->interests.head : NULL; link; link = link->next) {
        Watcher *watcher = link->data;
        if (!watcher->is_found)
            g_ptr_array_add(found, watcher);
        watcher->is_found = true;
    }
}

GPtrArray *topic_index_find(const TopicIndex *index, const Changes *changes)
{
    GPtrArray *found = g_ptr_array_new();
    if (!changes || changes_include(changes, TOPIC_ALL, NULL)) {
        for (const GList *link = index->watchers.head; link; link = link->next)
            g_ptr_array_add(found, link->data);
        return found;
    }

    GHashTableIter each;
    g_hash_table_iter_init(&each, changes->whole_tables ? index->topics : changes->topics);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
        if (!changes->whole_tables || changes_include_name(changes, name))
            add_watchers(found, g_hash_table_lookup(index->topics, name));

    for (guint i = 0; i < found->len; i++) {
        Watcher *watcher = found->pdata[i];
        watcher->is_found = false;
        found->pdata[i] = watcher->link.data;
    }
    return found;
}
