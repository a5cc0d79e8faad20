#include "ingest/mirror/reconcile.h"

#include "base/log.h"
#include "db/step.h"
#include "ingest/mirror/events.h"
#include "ingest/mirror/fetch.h"
#include "ingest/mirror/store.h"

enum { LOGGED_ROWS = 1000, LARGE_TABLE_ROWS = 2000 };

/* Both hold record keys. */
typedef struct {
    GPtrArray *gone, *wanted;
    bool has_unannounced; /* a record has changed since the copy was whole, and no event said so */
} Differences;

static void clear_differences(Differences *differences)
{
    g_ptr_array_unref(differences->gone);
    g_ptr_array_unref(differences->wanted);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Differences, clear_differences)

static bool was_listed(const Survey *survey, const char *namespace)
{
    return !survey->namespaces ||
           g_strv_contains((const char *const *)survey->namespaces, namespace);
}

/* Whether the copy of the table is still that from before a restore. */
static bool is_from_before(const Copy *copy, TableId id)
{
    return copy->went_back && copy->progress.tables[id].index < 0;
}

static void want(const Copy *copy, const Survey *survey, const char *key, int64_t held_index,
                 Differences *differences)
{
    const int64_t index = ((const Listed *)g_hash_table_lookup(survey->listed, key))->modify_index;
    differences->has_unannounced |=
        index > held_index && index > copy->progress.tables[survey->id].through;
    g_ptr_array_add(differences->wanted, g_strdup(key));
}

/* A record that is newer than the list came from an event since. One that is only newer than its
 * own entry is from before a restore, and must go before it can be copied again. A node's stub does
 * not show every change, so after lost events all are fetched. */
static void compare_row(const Copy *copy, const Survey *survey, const char *key, const Rows *held,
                        int row, Differences *differences)
{
    const Listed *listed = g_hash_table_lookup(survey->listed, key);
    const int64_t index = rows_int(held, row, "modify_index");
    const int64_t detail = rows_int(held, row, "detail");
    const bool is_newer = index > survey->lowest_index && !is_from_before(copy, survey->id);
    if (!listed) {
        /* A list of all namespaces leaves out a deleted one, unless the token is for management. */
        const bool may_be_hidden =
            survey->is_partial ||
            (survey->id != TABLE_NODES &&
             !readable_has_namespace(&copy->readable, rows_text(held, row, "namespace")));
        const bool needs_get = may_be_hidden && tables[survey->id].get;
        if (!is_newer && (needs_get || !survey->is_partial))
            g_ptr_array_add(needs_get ? differences->wanted : differences->gone, g_strdup(key));
    } else if (index > listed->modify_index && !is_newer) {
        g_ptr_array_add(differences->gone, g_strdup(key));
        want(copy, survey, key, index, differences);
    } else if (index < listed->modify_index ||
               (index == listed->modify_index && detail != listed->detail) ||
               (survey->id == TABLE_NODES && copy->may_lack_events)) {
        want(copy, survey, key, index, differences);
    }
}

static bool compare(const Copy *copy, const Survey *survey, Differences *differences,
                    GError **error)
{
    g_autoptr(Rows) held = db_call(copy->db, "api.mirror_holdings",
                                   DB_ARGS(topic_name(tables[survey->id].topic)), error);
    if (!held)
        return false;
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (int row = 0; row < rows_count(held); row++) {
        const char *namespace = rows_text(held, row, "namespace");
        char *key = record_key(namespace, rows_text(held, row, "id"));
        if (was_listed(survey, namespace))
            compare_row(copy, survey, key, held, row, differences);
        g_hash_table_add(seen, key);
    }

    GHashTableIter each;
    g_hash_table_iter_init(&each, survey->listed);
    for (void *key; g_hash_table_iter_next(&each, &key, NULL);)
        if (!g_hash_table_contains(seen, key))
            want(copy, survey, key, -1, differences);
    return true;
}

static bool drop(Copy *copy, TableId id, const GPtrArray *keys, GError **error)
{
    g_autoptr(Store) store = store_new(copy, id, true);
    for (guint i = 0; i < keys->len; i++)
        if (!store_drop(store, keys->pdata[i], error))
            return false;
    return store_finish(store, error);
}

static bool copy_services(Copy *copy, const Survey *survey, const GPtrArray *keys, GError **error)
{
    g_autoptr(Store) store = store_new(copy, TABLE_SERVICES, true);
    for (guint i = 0; i < keys->len; i++) {
        const Listed *listed = g_hash_table_lookup(survey->listed, keys->pdata[i]);
        g_autoptr(Json) service = js_parse(listed->text);
        if (!store_merge(store, service, error))
            return false;
    }
    return store_finish(store, error);
}

static int by_listed_index(const void *one, const void *other, void *listed)
{
    const Listed *a = g_hash_table_lookup(listed, *(char *const *)one);
    const Listed *b = g_hash_table_lookup(listed, *(char *const *)other);
    const int64_t first = a ? a->modify_index : 0, second = b ? b->modify_index : 0;
    return (first > second) - (first < second);
}

/* In Nomad's order, which also keeps a job's allocations together. Events are stored in between. */
static bool copy_records(Copy *copy, const Survey *survey, GPtrArray *keys, GError **error)
{
    g_ptr_array_sort_with_data(keys, by_listed_index, survey->listed);
    for (guint first = 0; first < keys->len; first += STEP_ROWS) {
        const guint count = MIN(keys->len - first, (guint)STEP_ROWS);
        if ((first && !events_follow(copy, 0, error)) ||
            !fetch_records(copy, survey->id, (char *const *)keys->pdata + first, count, error))
            return false;
        g_autofree char *done = g_strdup_printf("%u of %u", first + count, keys->len);
        if (keys->len > STEP_ROWS &&
            ((first + count) % LOGGED_ROWS == 0 || first + count == keys->len))
            log_info("copying", "table", topic_name(tables[survey->id].topic), "done", done);
    }
    return keys->len < LOGGED_ROWS || db_perform(copy->db, "api.ingest_analyze", DB_NO_ARGS, error);
}

/* The empty name stands for none, where the token does have the right. */
char **reconcile_coverage(const Copy *copy, TableId id)
{
    GHashTable *lacking = copy->lacking[id];
    g_auto(GStrv) readable =
        readable_namespaces(&copy->readable, id, g_hash_table_size(lacking) > 0);
    if (!g_hash_table_size(lacking))
        return g_steal_pointer(&readable);
    g_autoptr(GStrvBuilder) whole = g_strv_builder_new();
    g_strv_builder_add(whole, "");
    for (char **name = readable; *name && !g_hash_table_contains(lacking, ""); name++)
        if (!g_hash_table_contains(lacking, *name))
            g_strv_builder_add(whole, *name);
    return g_strv_builder_end(whole);
}

static bool conclude(Copy *copy, TableId id, int64_t index, int64_t known, GError **error)
{
    TableProgress *table = &copy->progress.tables[id];
    g_strfreev(table->held);
    table->held = reconcile_coverage(copy, id);
    table->must_compare = false;
    table->through = MAX(index, known);
    table->index = MAX(table->index, index);
    table->floor = MIN(table->floor, table->through);
    table->is_unsaved = true;

    /* With several streams, this is the one moment at which all have been read up to the cursor. */
    const bool saves_cursor = id == TABLE_ALLOCS && (!copy->has_one_stream || copy->went_back);
    g_autofree char *held = db_format_array((const char *const *)table->held);
    return db_perform(copy->db, "api.mirror_hold", DB_ARGS(topic_name(tables[id].topic), held),
                      error) &&
           progress_save(&copy->progress, copy->db, saves_cursor, error);
}

/* History has the states of allocations, and the versions of jobs. */
static bool note_missed_states(Copy *copy, const Survey *survey, const Differences *differences,
                               GError **error)
{
    const TableId id = survey->id;
    const bool has_changed = survey->highest_index > progress_through(&copy->progress, id);
    const bool is_first = copy->progress.tables[id].index < 0 && !copy->is_unproven;
    const char *cause = NULL;
    if ((id == TABLE_ALLOCS || id == TABLE_JOBS) && has_changed && !feed_state(copy->feed).is_live)
        cause = "the mirror had no event stream";
    else if (id == TABLE_ALLOCS && copy->is_unproven)
        cause = "Nomad no longer had the events since the mirror's last";
    else if (id == TABLE_ALLOCS && differences->has_unannounced && !copy->has_open_gap)
        cause = "Nomad's events left changes out";
    const bool is_noted =
        !cause || is_first || copy_note_gap(copy, cause, survey->highest_index, error);
    copy->has_open_gap &= id != TABLE_ALLOCS;
    return is_noted;
}

bool reconcile_table(Copy *copy, const Survey *survey, GError **error)
{
    const TableId id = survey->id;
    TableProgress *table = &copy->progress.tables[id];
    g_auto(Differences) differences = {g_ptr_array_new_with_free_func(g_free),
                                       g_ptr_array_new_with_free_func(g_free)};
    if (!compare(copy, survey, &differences, error) ||
        !note_missed_states(copy, survey, &differences, error))
        return false;

    const int losses = copy->losses;
    const bool has_skipped_events = is_from_before(copy, id);
    table->floor =
        has_skipped_events ? survey->lowest_index : MAX(table->floor, survey->lowest_index);
    if (has_skipped_events)
        progress_break(&copy->progress, copy->progress.cursor, true);
    table->is_large = id != TABLE_JOBS && id != TABLE_EVALS &&
                      g_hash_table_size(survey->listed) > LARGE_TABLE_ROWS;
    g_hash_table_remove_all(copy->lacking[id]);
    if (survey->is_partial)
        copy_note_left_out(copy, id, "");
    if (id == TABLE_NODES && feed_state(copy->feed).is_live)
        copy->may_lack_events = false;
    const bool is_done =
        drop(copy, id, differences.gone, error) &&
        (id == TABLE_SERVICES ? copy_services(copy, survey, differences.wanted, error)
                              : copy_records(copy, survey, differences.wanted, error)) &&
        fetch_touched(copy, error) &&
        conclude(copy, id, survey->lowest_index, survey->known, error);
    table->must_compare |= copy->losses != losses;
    return is_done;
}

static bool take_namespace(size_t position, Gotten gotten, void *names,
                           G_GNUC_UNUSED GError **error)
{
    if (!gotten.is_gone)
        ((char **)names)[position][0] = '\0';
    return true;
}

/* One that the token may not read is missing from the list too. Only a get tells that it is gone.
 */
static char **find_gone_namespaces(Copy *copy, GError **error)
{
    g_autoptr(Rows) held = db_call(copy->db, "api.mirrored_namespaces", DB_NO_ARGS, error);
    g_autoptr(GStrvBuilder) missing = g_strv_builder_new();
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);
    for (int row = 0; held && row < rows_count(held); row++) {
        const char *name = rows_text(held, row, "name");
        if (!readable_has_namespace(&copy->readable, name) &&
            acl_sees_namespace(copy->readable.acl, name)) {
            g_strv_builder_add(missing, name);
            g_ptr_array_add(paths, g_strconcat(tables[TABLE_NAMESPACES].get, name, NULL));
        }
    }
    g_auto(GStrv) names = g_strv_builder_end(missing);
    return held && getters_fetch(copy->getters, (char *const *)paths->pdata, paths->len,
                                 take_namespace, names, error)
               ? g_steal_pointer(&names)
               : NULL;
}

static bool note_hidden(const Copy *copy, GError **error)
{
    g_auto(GStrv) readable = readable_namespaces(&copy->readable, TABLE_ALLOCS, false);
    g_autofree char *array = db_format_array((const char *const *)readable);
    g_autoptr(Rows) hidden = db_call(copy->db, "api.mirror_note_hidden",
                                     DB_ARGS(array, DB_INT(copy->highest_index)), error);
    for (int row = 0; hidden && row < rows_count(hidden); row++)
        log_warn("history has a gap", "cause", "the mirror's token may not read the namespace",
                 "namespace", rows_text(hidden, row, "hidden"));
    return hidden != NULL;
}

bool reconcile_namespaces(Copy *copy, GError **error)
{
    g_auto(GStrv) gone = find_gone_namespaces(copy, error);
    g_autofree char *array = db_format_array((const char *const *)gone);
    for (bool has_more = true; has_more;) {
        g_autoptr(Rows) row =
            gone ? db_call(copy->db, "api.mirror_namespaces",
                           DB_ARGS(js_text(copy->readable.namespaces), array), error)
                 : NULL;
        if (!row)
            return false;
        has_more = rows_bool(row, 0, "more");
    }
    copy->has_stray_namespace = false;
    return note_hidden(copy, error) &&
           conclude(copy, TABLE_NAMESPACES, copy->readable.namespaces_index, 0, error);
}
