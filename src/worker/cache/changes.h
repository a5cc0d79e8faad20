/* What the writes up to some index touched: the answer to one catch-up. */
#pragma once
#include "base/topic.h"
#include "db/rows.h"

/* Indexes that the counter has skipped, since lost writes may have had them. */
typedef struct {
    int64_t last_before, first_after;
} IndexGap;

typedef struct {
    int64_t index;      /* the counter, when it was read */
    GHashTable *topics; /* to the index of a topic that is a table, and otherwise to NULL */
    GArray *gaps;       /* with TOPIC_ALL, every IndexGap; otherwise none */
} Changes;

/* From the rows of api.changes_since. */
Changes *changes_new(const Rows *rows);

Changes *changes_ref(Changes *changes);
void changes_unref(Changes *changes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Changes, changes_unref)

bool changes_include(const Changes *changes, Topic topic, const char *key);

/* Whether any of these topics changed. */
bool changes_touch(const Changes *changes, const GPtrArray *topics);
