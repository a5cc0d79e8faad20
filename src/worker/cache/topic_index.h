/* An index from topics to their watchers, such as waiting requests or cached replies, for finding
 * those that a change concerns. On the loop. */
#pragma once
#include "worker/cache/changes.h"

typedef struct TopicIndex TopicIndex;

/* A member of its owner's struct. The owner sets `link.data` to itself, and zeroes the rest. */
typedef struct {
    GList link;
    struct Interest *interests; /* one for each topic */
    bool is_indexed, is_found;
} Watcher;

TopicIndex *topic_index_new(void);
void topic_index_free(TopicIndex *index);

/* Adds to what it watches. `topics` holds full names, as topic_format gives them; it may be NULL.
 */
void topic_index_add(TopicIndex *index, Watcher *watcher, const GPtrArray *topics);

/* Does nothing unless it is in the index. */
void topic_index_remove(TopicIndex *index, Watcher *watcher);

/* The owners of the watchers that the changes touch, each once; with NULL, of all. They stay in the
 * index. */
GPtrArray *topic_index_find(const TopicIndex *index, const Changes *changes);
