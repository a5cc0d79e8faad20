/* The topics that a run of writes touched, as one call of api.changes_since gives them. */
#pragma once
#include "base/topic.h"
#include "db/rows.h"

/* Indexes that the counter has skipped, since lost writes may have had them. */
typedef struct {
    int64_t last_before, first_after;
} IndexGap;

typedef struct {
    int64_t index;         /* the counter, when it was read */
    GHashTable *topics;    /* by full name; a whole table's has its index as the value */
    TopicSet whole_tables; /* those of which any topic may have changed */
    GArray *gaps;          /* with TOPIC_ALL, every IndexGap; otherwise none */
} Changes;

/* From the rows of api.changes_since. */
Changes *changes_new(const Rows *rows);

Changes *changes_ref(Changes *changes);
void changes_unref(Changes *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Changes, changes_unref)

/* Whether the topic changed, or may have: TOPIC_ALL includes every other, and a
 * table's wildcard all of that table's. */
bool changes_include(const Changes *changes, Topic topic, const char *key);

/* As changes_include, for a full name. */
bool changes_include_name(const Changes *changes, const char *name);

/* As changes_include, for any of these full names. */
bool changes_touch(const Changes *changes, const GPtrArray *topics);
