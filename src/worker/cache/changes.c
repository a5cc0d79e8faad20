#include "worker/cache/changes.h"

Changes *changes_new(const Rows *rows)
{
    Changes *changes = g_rc_box_new0(Changes);
    changes->index = rows_int(rows, 0, "index");
    changes->topics = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    changes->gaps = g_array_new(FALSE, FALSE, sizeof(IndexGap));
    for (int row = 1; row < rows_count(rows); row++) {
        const int64_t index = rows_int(rows, row, "index");
        const char *topic = rows_text(rows, row, "topic");
        const Topic whole_table = topic ? topic_parse_wildcard(topic) : TOPIC_NONE;
        if (whole_table)
            changes->whole_tables |= TOPIC_BIT(whole_table);
        else if (topic)
            g_hash_table_insert(changes->topics, g_strdup(topic),
                                index ? g_memdup2(&index, sizeof index) : NULL);
        else
            g_array_append_vals(changes->gaps, &(IndexGap){rows_int(rows, row, "gap_after"), index},
                                1);
    }
    return changes;
}

Changes *changes_ref(Changes *changes)
{
    return g_rc_box_acquire(changes);
}

static void clear(void *data)
{
    const Changes *changes = data;
    g_hash_table_unref(changes->topics);
    g_array_unref(changes->gaps);
}

void changes_unref(Changes *changes)
{
    g_rc_box_release_full(changes, clear);
}

bool changes_include_name(const Changes *changes, const char *name)
{
    return g_hash_table_contains(changes->topics, name) ||
           g_hash_table_contains(changes->topics, topic_name(TOPIC_ALL)) ||
           (changes->whole_tables &&
            changes->whole_tables & TOPIC_BIT(topic_table(topic_parse(name))));
}

bool changes_include(const Changes *changes, Topic topic, const char *key)
{
    g_autofree char *name = topic_format(topic, key);
    return changes_include_name(changes, name);
}

bool changes_touch(const Changes *changes, const GPtrArray *topics)
{
    for (guint i = 0; i < topics->len; i++)
        if (changes_include_name(changes, topics->pdata[i]))
            return true;
    return false;
}
