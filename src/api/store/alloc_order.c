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

/* A point in the database's history. A restore can turn the counter back, so indexes compare only
 * within a generation. The next begins whenever anything at all may have changed. */
typedef struct {
    int64_t generation; /* 0 before the first */
    int64_t index;
} Version;

struct AllocOrder {
    size_t most_entries;

    GMutex heard_lock; /* apart from `lock`, since the worker's loop takes it */
    Version heard;

    GMutex refresh_lock; /* held by the one thread that may change the copy */
    GMutex lock;
    GTree *by_id, *by_place; /* of entries, which the first owns */
    Version copied;
    int64_t table_index;
    bool is_too_large; /* it stays so until the next generation */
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
    g_mutex_init(&order->heard_lock);
    g_mutex_init(&order->refresh_lock);
    g_mutex_init(&order->lock);
    order->by_id = g_tree_new_full(compare_ids, NULL, free_entry, NULL);
    order->by_place = g_tree_new_with_data(compare_places, NULL);
    return order;
}

void alloc_order_free(AllocOrder *order)
{
    g_tree_unref(order->by_place);
    g_tree_unref(order->by_id);
    g_mutex_clear(&order->heard_lock);
    g_mutex_clear(&order->refresh_lock);
    g_mutex_clear(&order->lock);
    g_free(order);
}

void alloc_order_hear(AllocOrder *order, int64_t index, bool anything_changed)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->heard_lock);
    order->heard = (Version){order->heard.generation + anything_changed, index};
}

static Version last_heard(AllocOrder *order)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->heard_lock);
    return order->heard;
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

static void apply(AllocOrder *order, const Rows *rows, int64_t generation)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    if (rows_bool(rows, 0, "is_whole"))
        empty(order);
    for (int row = 1; row < rows_count(rows); row++)
        apply_row(order, rows, row);
    order->copied =
        (Version){MAX(generation, order->copied.generation), rows_int(rows, 0, "counter")};
    order->table_index = rows_int(rows, 0, "table_index");
    order->is_too_large = rows_bool(rows, 0, "is_too_large") ||
                          (size_t)g_tree_nnodes(order->by_id) > order->most_entries;
    if (order->is_too_large)
        empty(order);
}

static bool is_behind(AllocOrder *order, Version heard)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    return order->copied.generation < heard.generation ||
           (!order->is_too_large && order->copied.index < heard.index);
}

/* Fetches what was written since the copy's version. If another thread is doing so, this one does
 * not wait, and the copy may stay behind. */
static bool catch_up(AllocOrder *order, Db *db, Version heard, GError **error)
{
    if (!is_behind(order, heard) || !g_mutex_trylock(&order->refresh_lock))
        return true;
    const bool starts_over = order->copied.generation < heard.generation || order->is_too_large;
    g_autoptr(Rows) rows = db_call(db, "api.alloc_order_since",
                                   DB_ARGS(DB_INT(starts_over ? -1 : order->copied.index),
                                           DB_INT((int64_t)order->most_entries + 1)),
                                   error);
    if (rows)
        apply(order, rows, heard.generation);
    g_mutex_unlock(&order->refresh_lock);
    return rows != NULL;
}

static Entry entry_at(char *namespace, const Position *position)
{
    return (Entry){namespace, position->index, stub_key_at(&position->id)};
}

static void walk(const AllocOrder *order, const Cursor *cursor, char **namespaces, size_t most,
                 StubKeys *keys)
{
    const bool by_id = cursor->by_id;
    char *namespace = by_id ? NULL : namespaces[0];
    const Entry first = entry_at(namespace, &cursor->first);
    const Entry last = entry_at(namespace, &cursor->last);
    GString *found = g_string_new(NULL);
    for (GTreeNode *node = g_tree_lower_bound(by_id ? order->by_id : order->by_place, &first);
         node && keys->count < most; node = g_tree_node_next(node)) {
        const Entry *entry = g_tree_node_key(node);
        if ((by_id ? compare_ids : compare_places)(entry, &last, NULL) > 0)
            break;
        if (!by_id || !namespaces ||
            g_strv_contains((const char *const *)namespaces, entry->namespace)) {
            g_string_append_len(found, (const char *)&entry->key, sizeof entry->key);
            keys->count++;
            keys->last_index = entry->create_index;
        }
    }
    keys->items = (StubKey *)g_string_free(found, FALSE);
    keys->table_index = order->table_index;
}

bool alloc_order_list(AllocOrder *order, Db *db, const Cursor *cursor, char **namespaces,
                      size_t most, StubKeys *keys, GError **error)
{
    const Version heard = last_heard(order);
    const bool has_one_namespace = namespaces && g_strv_length(namespaces) == 1;
    if (!heard.generation || !order->most_entries || db_may_be_standby(db) || cursor->backwards ||
        cursor->with_collected || !(cursor->by_id || has_one_namespace))
        return true;
    if (!catch_up(order, db, heard, error))
        return false;

    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&order->lock);
    if (!order->is_too_large && order->copied.generation >= heard.generation &&
        order->copied.index >= heard.index)
        walk(order, cursor, namespaces, most, keys);
    return true;
}
