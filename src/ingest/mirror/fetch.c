#include "ingest/mirror/fetch.h"

#include "db/step.h"
#include "ingest/mirror/store.h"

/* At most a step's worth of records. */
typedef struct {
    Copy *copy;
    TableId id;
    Store *store;
    char *keys[STEP_ROWS];
    Json *stubs[STEP_ROWS]; /* of jobs and nodes, until the document comes */
    size_t count;
    int64_t index; /* the table's, by the last list */
} Round;

static void clear_round(Round *round)
{
    for (size_t i = 0; i < STEP_ROWS; i++)
        json_object_put(round->stubs[i]);
    store_free(round->store);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Round, clear_round)

static bool has_stubs(TableId id)
{
    return id == TABLE_JOBS || id == TABLE_NODES;
}

/* In a list by prefix, the record with just that id comes first. */
static char *path_of(TableId id, const char *key, bool is_stub)
{
    g_autofree char *namespace = record_key_namespace(key);
    g_autofree char *safe_id = g_uri_escape_string(record_key_id(key), is_stub ? NULL : "/", FALSE);
    g_autofree char *safe_namespace = g_uri_escape_string(namespace, NULL, FALSE);
    if (is_stub)
        return g_strconcat(tables[id].list, "per_page=1&prefix=", safe_id,
                           "&namespace=", safe_namespace, NULL);
    return g_strconcat(tables[id].get, safe_id,
                       id == TABLE_ALLOCS ? NULL : "?namespace=", safe_namespace, NULL);
}

static bool leave_out(const Round *round, size_t position)
{
    g_autofree char *namespace = record_key_namespace(round->keys[position]);
    copy_note_left_out(round->copy, round->id, namespace);
    return true;
}

static bool take_stub(size_t position, Gotten gotten, void *data, GError **error)
{
    Round *round = data;
    Json *stub = js_item(gotten.record, 0);
    if (!js_is_array(gotten.record))
        return leave_out(round, position);
    round->index = MAX(round->index, gotten.index);
    if (!g_str_equal(js_string(stub, "ID"), record_key_id(round->keys[position])))
        return store_drop(round->store, round->keys[position], error);
    round->stubs[position] = json_object_get(stub);
    return true;
}

/* A job whose id ends like a route, as "a/summary" does, is listed and cannot be got. */
static bool take_document(size_t position, Gotten gotten, void *data, GError **error)
{
    Round *round = data;
    const char *key = round->keys[position];
    if (gotten.is_gone && !round->stubs[position])
        return store_drop(round->store, key, error);
    if (g_ascii_strcasecmp(js_string(gotten.record, "ID"), record_key_id(key)) != 0)
        return leave_out(round, position);
    return round->id == TABLE_ALLOCS
               ? store_merge(round->store, gotten.record, error)
               : store_put(round->store, round->stubs[position], gotten.record, error);
}

static bool get_all(Round *round, bool of_stubs, GError **error)
{
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (size_t i = 0; i < round->count; i++)
        g_ptr_array_add(paths, path_of(round->id, round->keys[i], of_stubs));
    return getters_fetch(round->copy->getters, (char *const *)paths->pdata, paths->len,
                         of_stubs ? take_stub : take_document, round, error);
}

/* Stores the stubs of those that are not wanted whole, and keeps the rest in the round. */
static bool keep_wanted_whole(Round *round, GHashTable *wanted_whole, GError **error)
{
    size_t kept = 0;
    for (size_t i = 0; i < round->count; i++) {
        g_autoptr(Json) stub = g_steal_pointer(&round->stubs[i]);
        if (stub && (!wanted_whole || g_hash_table_lookup(wanted_whole, round->keys[i]))) {
            round->keys[kept] = round->keys[i];
            round->stubs[kept++] = g_steal_pointer(&stub);
        } else if (stub && !store_put(round->store, stub, NULL, error)) {
            return false;
        }
    }
    round->count = kept;
    return true;
}

/* All are wanted whole if `wanted_whole` is NULL. `index` rises to the table's, if a list tells it.
 */
static bool fetch_in_rounds(Copy *copy, TableId id, char *const *keys, size_t count,
                            GHashTable *wanted_whole, int64_t *index, GError **error)
{
    for (size_t first = 0; first < count; first += STEP_ROWS) {
        g_auto(Round) round = {copy, id, store_new(copy, id, true)};
        while (round.count < STEP_ROWS && first + round.count < count) {
            round.keys[round.count] = keys[first + round.count];
            round.count++;
        }
        if ((has_stubs(id) &&
             (!get_all(&round, true, error) || !keep_wanted_whole(&round, wanted_whole, error))) ||
            !get_all(&round, false, error) || !store_finish(round.store, error))
            return false;
        *index = MAX(*index, round.index);
    }
    return true;
}

bool fetch_records(Copy *copy, TableId id, char *const *keys, size_t count, GError **error)
{
    return fetch_in_rounds(copy, id, keys, count, NULL, &(int64_t){0}, error);
}

/* Storing a stub may show that its document is needed too. */
static bool fetch_touched_of(Copy *copy, TableId id, GError **error)
{
    int64_t index = 0;
    while (g_hash_table_size(copy->touched[id])) {
        g_autoptr(GHashTable) touched = copy->touched[id];
        copy->touched[id] = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        guint count = 0;
        g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(touched, &count);
        if (!fetch_in_rounds(copy, id, keys, count, touched, &index, error))
            return false;
    }
    progress_raise_to_announced(&copy->progress, id);

    /* Any event may have moved the jobs' index, which covers their summaries. */
    if (id == TABLE_JOBS)
        progress_raise(&copy->progress, id, MIN(index, progress_through(&copy->progress, id)));
    return true;
}

bool fetch_touched(Copy *copy, GError **error)
{
    return fetch_touched_of(copy, TABLE_JOBS, error) && fetch_touched_of(copy, TABLE_NODES, error);
}
