#include "ingest/mirror/store.h"

#include "base/id.h"
#include "db/step.h"
#include "ingest/ingest.h"
#include "model/alloc/alloc.h"
#include "model/schema/keys.h"

#include <string.h>

struct Store {
    Copy *copy;
    TableId id;
    bool are_present;

    Ingest *ingest;        /* NULL while it has nothing */
    GHashTable *alloc_ids; /* of what that has */
    size_t merged;

    Json *rows; /* of api.mirrored_record */
    size_t bytes;
};

Store *store_new(Copy *copy, TableId id, bool are_present)
{
    Store *store = g_new(Store, 1);
    *store = (Store){copy, id, are_present,
                     .alloc_ids = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     .rows = json_object_new_array()};
    return store;
}

void store_free(Store *store)
{
    g_clear_pointer(&store->ingest, ingest_free);
    g_hash_table_unref(store->alloc_ids);
    json_object_put(store->rows);
    g_free(store);
}

static void note_record(const Store *store, const Json *record)
{
    TableProgress *table = &store->copy->progress.tables[store->id];
    table->newest = MAX(table->newest, js_int(record, "ModifyIndex"));
    table->newest = MAX(table->newest, js_int(js_member(record, "JobSummary"), "ModifyIndex"));
}

static bool merge_ingest(Store *store, GError **error)
{
    g_autoptr(Ingest) ingest = g_steal_pointer(&store->ingest);
    if (!ingest)
        return true;
    g_autofree const char **ids =
        (const char **)g_hash_table_get_keys_as_array(store->alloc_ids, NULL);
    g_autofree char *array = db_format_array(ids);
    g_hash_table_remove_all(store->alloc_ids);
    store->merged = 0;
    return db_perform(store->copy->db, "api.mirror_adopt", DB_ARGS(array), error) &&
           ingest_merge(ingest, store->copy->db, (MergeWatcher){0}, &(IngestResult){0}, error);
}

bool store_merge(Store *store, Json *record, GError **error)
{
    const Json *payload = js_member(js_member(record, "Payload"), tables[store->id].event_topic);
    const Json *subject = payload ? payload : record;
    g_autofree char *namespace = g_strdup(js_string(subject, "Namespace"));
    Id alloc = ID_LOWEST;
    const bool has_alloc =
        id_parse(js_string(subject, store->id == TABLE_ALLOCS ? "ID" : "AllocID"), &alloc, NULL);

    /* One merge keeps one state of an allocation. */
    if ((store->merged == STEP_ROWS ||
         (store->id == TABLE_ALLOCS && g_hash_table_contains(store->alloc_ids, alloc.text))) &&
        !merge_ingest(store, error))
        return false;
    if (!store->ingest)
        store->ingest = ingest_new();
    note_record(store, subject);

    g_autoptr(GError) failure = NULL;
    if (ingest_add(store->ingest, record, &failure)) {
        store->merged++;
        if (has_alloc)
            g_hash_table_add(store->alloc_ids, g_strdup(alloc.text));
        store->copy->has_stray_namespace |=
            !readable_has_namespace(&store->copy->readable, namespace);
        return true;
    }
    if (error_status(failure) != ERR_INVALID)
        return fail(error, error_status(failure), "%s", failure->message);
    nomad_leave_out(failure->message, NULL);
    copy_note_left_out(store->copy, store->id, namespace);
    return true;
}

static bool drop_allocs(const Store *store, GError **error)
{
    const char *ids[STEP_ROWS + 1] = {0};
    JS_EACH_ITEM (store->rows, row)
        ids[row.position] = js_string(row.value, "id");
    const Progress *progress = &store->copy->progress;
    const int64_t index = MAX(progress->cursor, progress->tables[TABLE_ALLOCS].floor);
    for (const char **first = ids; *first;) {
        g_autofree char *array = db_format_array(first);
        g_autoptr(Rows) row = db_call(store->copy->db, "api.mirror_drop_allocs",
                                      DB_ARGS(array, DB_INT(index)), error);
        if (!row)
            return false;
        first += rows_int(row, 0, "taken");
    }
    return true;
}

static bool store_rows(const Store *store, GError **error)
{
    g_autoptr(Rows) outdated = db_call(store->copy->db, "api.mirror_store",
                                       DB_ARGS(topic_name(tables[store->id].topic),
                                               js_text(store->rows), DB_BOOL(store->are_present)),
                                       error);
    for (int row = 0; outdated && row < rows_count(outdated); row++)
        g_hash_table_insert(store->copy->touched[store->id],
                            record_key(rows_text(outdated, row, "namespace"),
                                       rows_text(outdated, row, "outdated_id")),
                            GINT_TO_POINTER(true));
    return outdated != NULL;
}

static bool write_rows(Store *store, GError **error)
{
    if (!js_length(store->rows))
        return true;
    const bool written = store->id == TABLE_ALLOCS ? drop_allocs(store, error)
                         : store->id == TABLE_SERVICES
                             ? db_perform(store->copy->db, "api.mirror_drop_services",
                                          DB_ARGS(js_text(store->rows)), error)
                             : store_rows(store, error);
    json_object_array_del_idx(store->rows, 0, js_length(store->rows));
    store->bytes = 0;
    return written;
}

static Json *add_row(const Store *store, const char *namespace, const char *id)
{
    Json *row = js_append(store->rows, json_object_new_object());
    js_set_string(row, "namespace", namespace);
    js_set_string(row, "id", id);
    return row;
}

static bool write_if_full(Store *store, GError **error)
{
    return (js_length(store->rows) < STEP_ROWS && store->bytes < STEP_BYTES) ||
           write_rows(store, error);
}

bool store_can_keep_job(const Json *job)
{
    static const char *const numbers[] = {"CreateIndex", "JobModifyIndex", "ModifyIndex",
                                          "Version"};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        if (!js_as_int(js_member(job, numbers[i]), &(int64_t){0}))
            return false;
    return *js_string(job, "ID") && strlen(js_string(job, "ID")) <= KEY_MAX_BYTES &&
           key_is_name(js_string(job, "Namespace"));
}

static bool can_keep(TableId id, const Json *record, const Json *document)
{
    if (id == TABLE_JOBS)
        return !document || store_can_keep_job(document);
    return id_parse(js_string(record, "ID"), &(Id){0}, NULL) &&
           strlen(js_string(record, "JobID")) <= KEY_MAX_BYTES &&
           (id == TABLE_NODES || key_is_name(js_string(record, "Namespace"))) &&
           (!document || js_as_int(js_member(document, "ModifyIndex"), &(int64_t){0}));
}

void store_drop_secrets(TableId id, Json *record)
{
    if (id == TABLE_ALLOCS)
        alloc_drop_secrets(record);
    if (id == TABLE_JOBS)
        job_drop_secrets(record);
    if (id == TABLE_NODES && *js_string(record, "SecretID"))
        js_set_string(record, "SecretID", "");
    if (id == TABLE_EVALS)
        js_remove(record, "LeaderACL");
}

bool store_put(Store *store, Json *stub, Json *document, GError **error)
{
    const Json *record = stub ? stub : document;
    if (!can_keep(store->id, record, document)) {
        nomad_leave_out("a record has no valid ID, namespace or index", NULL);
        copy_note_left_out(store->copy, store->id, js_string(record, "Namespace"));
        return true;
    }
    store_drop_secrets(store->id, document);
    note_record(store, record);

    Json *row = add_row(store, js_string(record, "Namespace"), js_string(record, "ID"));
    js_set_string(row, "job_id", js_string(record, stub ? "ID" : "JobID"));
    js_set_int(row, "create_index", js_int(record, "CreateIndex"));
    js_set_int(row, "modify_index", js_int(record, "ModifyIndex"));
    js_set_int(row, "summary_index", js_int(js_member(stub, "JobSummary"), "ModifyIndex"));
    js_set(row, "stub", json_object_get(stub));
    js_set(row, "document", json_object_get(document));
    store->bytes += strlen(js_text(row));
    return write_if_full(store, error);
}

bool store_drop(Store *store, const char *key, GError **error)
{
    g_autofree char *namespace = record_key_namespace(key);
    add_row(store, namespace, record_key_id(key));
    return write_if_full(store, error);
}

bool store_finish(Store *store, GError **error)
{
    return write_rows(store, error) && merge_ingest(store, error);
}
