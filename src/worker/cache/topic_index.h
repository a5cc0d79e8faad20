/* An index from topics to their watchers, such as waiting requests or cached replies, for finding
 * those that a change concerns. A watcher is only a pointer here. On the loop. */
#pragma once
#include "worker/cache/changes.h"

typedef struct TopicIndex TopicIndex;

TopicIndex *topic_index_new(void);
void topic_index_free(TopicIndex *index);

/* `topics` holds full names, as topic_format gives them. The index keeps a reference to it. */
void topic_index_add(TopicIndex *index, void *watcher, GPtrArray *topics);
void topic_index_remove(TopicIndex *index, void *watcher);

/* The watchers that the changes touch, each once; with NULL, all. They stay in the index. */
GList *topic_index_find(const TopicIndex *index, const Changes *changes);
