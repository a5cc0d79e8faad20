#include "api/store/alloc_order.h"

#include "base/metrics.h"

#include <string.h>

/* An entry, and its node in each tree. */
enum { ENTRY_BYTES = 176 };

typedef struct {
    GRefString *namespace;
    int64_t create_index;
    StubKey key;
} Entry;

struct AllocOrder {
    size_t most_entries;
    GMutex asking; /* held by the one thread that may change it */

    GMutex lock;
    GTree *by_id, *by_place; /* of entries, which the first owns */
    Heard as_of;             /* its era is 0 until it is first filled */
    int64_t table_index;
    bool is_too_large; /* in that era */
};

static int compare_ids(const void *one, const void *other, G_GNUC_UNUSED void *data)
{
    return memcmp(((const Entry *)one)->key.id, ((const Entry *)other)->key.id, KEY_ID_DIGITS);
}

static int compare_places(const void *one, const void *other, void *data)
{
    const Entry *a = one, *b = other;
    const int names = strcmp(a->namespace, b->namespace);
    if (names || a->create_index != b->create_index)
        return names ? names : a->create_index < b->create_index ? -1 : 1;
    return compare_ids(a, b, data);
}

static void free_entry(void *entry)
{
    metric_add(METRIC_CACHE_BYTES, -ENTRY_BYTES);
    g_ref_string_release(((Entry *)entry)->namespace);
    g_free(entry);
}

AllocOrder *alloc_order_new(size_t most_bytes)
{
    AllocOrder *order = g_new0(AllocOrder, 1);
    order->most_entries = most_bytes / ENTRY_BYTES;
    g_mutex_init(&order->asking);
    g_mutex_init(&order->lock);
    order->by_id = g_tree_new_full(compare_ids, NULL, free_entry, NULL);
    order->by_place = g_tree_new_with_data(compare_places, NULL);
    return order;
}

void alloc_order_free(AllocOrder *order)
{
    g_tree_unref(order->by_place);
    g_tree_unref(order->by_id);
    g_mutex_clear(&order->asking);
    g_mutex_clear(&order->lock);
    g_free(order);
}

static void empty(AllocOrder *order)
{
    g_tree_remove_all(order->by_place);
    g_tree_remove_all(order->by_id);
}

static void apply_row(AllocOrder *order, const Rows *rows, int row)
{
    Entry given = {.create_index = rows_int(rows, row, "create_index")};
    memcpy(&given.key, rows_text(rows, row, "key"), sizeof given.key);
    const Entry *earlier = g_tree_lookup(order->by_id, &given);
    if (earlier) {
        g_tree_remove(order->by_place, earlier);
        g_tree_remove(order->by_id, earlier);
    }

    const char *namespace = rows_text(rows, row, "namespace");
    if (namespace) {
        Entry *entry = g_memdup2(&given, sizeof given);
        entry->namespace = g_ref_string_new_intern(namespace);
        metric_add(METRIC_CACHE_BYTES, ENTRY_BYTES);
        g_tree_insert(order->by_id, entry, entry);
        g_tree_insert(order->by_place, entry, entry);
    }
}

static void apply(AllocOrder *order, const Rows *rows, int64_t era)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    if (rows_bool(rows, 0, "is_whole"))
        empty(order);
    for (int row = 1; row < rows_count(rows); row++)
        apply_row(order, rows, row);
    order->as_of = (Heard){rows_int(rows, 0, "counter"), MAX(era, order->as_of.era)};
    order->table_index = rows_int(rows, 0, "table_index");
    order->is_too_large = (size_t)g_tree_nnodes(order->by_id) > order->most_entries;
    if (order->is_too_large)
        empty(order);
}

static bool is_behind(AllocOrder *order, Heard heard)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    return order->as_of.era < heard.era ||
           (!order->is_too_large && order->as_of.index < heard.index);
}

/* No thread waits for another's call to the database. */
static bool catch_up(AllocOrder *order, Db *db, Heard heard, GError **error)
{
    if (!is_behind(order, heard) || !g_mutex_trylock(&order->asking))
        return true;
    const bool starts_over = order->as_of.era < heard.era || order->is_too_large;
    g_autoptr(Rows) rows = db_call(db, "api.alloc_order_since",
                                   DB_ARGS(DB_INT(starts_over ? -1 : order->as_of.index),
                                           DB_INT((int64_t)order->most_entries + 1)),
                                   error);
    if (rows)
        apply(order, rows, heard.era);
    g_mutex_unlock(&order->asking);
    return rows != NULL;
}

static Entry entry_at(char *namespace, const Position *position)
{
    return (Entry){namespace, position->index, stub_key_at(&position->id)};
}

static void walk(const AllocOrder *order, const OrderQuery *query, StubKeys *keys)
{
    const bool by_id = query->cursor->by_id;
    char *namespace = by_id ? NULL : query->namespaces[0];
    const Entry first = entry_at(namespace, &query->cursor->first);
    const Entry last = entry_at(namespace, &query->cursor->last);
    GString *found = g_string_new(NULL);
    for (GTreeNode *node = g_tree_lower_bound(by_id ? order->by_id : order->by_place, &first);
         node && (!query->most || keys->count < query->most); node = g_tree_node_next(node)) {
        const Entry *entry = g_tree_node_key(node);
        if ((by_id ? compare_ids : compare_places)(entry, &last, NULL) > 0)
            break;
        if (!by_id || !query->namespaces ||
            g_strv_contains((const char *const *)query->namespaces, entry->namespace)) {
            g_string_append_len(found, (const char *)&entry->key, sizeof entry->key);
            keys->count++;
            keys->last_index = entry->create_index;
        }
    }
    keys->items = (StubKey *)g_string_free(found, FALSE);
    keys->table_index = order->table_index;
}

bool alloc_order_list(AllocOrder *order, Db *db, const OrderQuery *query, StubKeys *keys,
                      GError **error)
{
    const Cursor *cursor = query->cursor;
    const bool has_one_namespace = query->namespaces && g_strv_length(query->namespaces) == 1;
    if (!query->heard.era || !order->most_entries || db_may_be_standby(db) || cursor->backwards ||
        cursor->with_collected || !(cursor->by_id || has_one_namespace))
        return true;
    if (!catch_up(order, db, query->heard, error))
        return false;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    if (!order->is_too_large && order->as_of.era >= query->heard.era &&
        order->as_of.index >= query->heard.index)
        walk(order, query, keys);
    return true;
}
