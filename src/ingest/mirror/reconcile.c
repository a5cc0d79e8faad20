#include "ingest/mirror/reconcile.h"

#include "base/clock.h"
#include "base/log.h"

#include <inttypes.h>

enum { PAGE_ROWS = 1000, COPY_ROWS = 250 };

typedef struct {
    int64_t modify_index, job_version;
} Held;

bool mirror_add(Ingest *ingest, Json *record, GError **error)
{
    g_autoptr(GError) failure = NULL;
    if (ingest_add(ingest, record, &failure))
        return true;
    if (error_status(failure) != ERR_INVALID)
        return fail(error, error_status(failure), "%s", failure->message);
    log_error("a record of Nomad's is left out", "cause", failure->message);
    return true;
}

bool reconcile_namespaces(Reconciler *reconciler, const char *wait, GError **error)
{
    g_autofree char *path = g_strdup_printf("/v1/namespaces?index=%" PRId64 "&wait=%s",
                                            *wait ? reconciler->namespace_index : 0, wait);
    g_autoptr(Json) listed = nomad_get(reconciler->upstream, reconciler->client, path,
                                       &reconciler->namespace_index, error);
    return listed &&
           db_perform(reconciler->db, "api.mirror_namespaces", DB_ARGS(js_text(listed)), error);
}

static GHashTable *read_holdings(Db *db, GError **error)
{
    g_autoptr(Rows) rows = db_call(db, "api.mirror_holdings", DB_NO_ARGS, error);
    GHashTable *held = rows ? g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free) : NULL;
    for (int row = 0; rows && row < rows_count(rows); row++) {
        const Held one = {rows_int(rows, row, "modify_index"), rows_int(rows, row, "job_version")};
        g_hash_table_insert(held, g_strdup(rows_text(rows, row, "id")),
                            g_memdup2(&one, sizeof one));
    }
    return held;
}

/* What is right, or only behind, leaves `held`. One that is ahead of Nomad's is from before a
 * restore: it stays there, to be dropped before it is copied again. */
static void compare_page(const Json *page, GHashTable *held, GPtrArray *wanted)
{
    JS_EACH_ITEM (page, stub) {
        const char *id = js_string(stub.value, "ID");
        const Held *ours = g_hash_table_lookup(held, id);
        const int64_t index = js_int(stub.value, "ModifyIndex");
        if (!ours || ours->modify_index != index ||
            ours->job_version != js_int(stub.value, "JobVersion"))
            g_ptr_array_add(wanted, g_strdup(id));
        if (ours && ours->modify_index <= index)
            g_hash_table_remove(held, id);
    }
}

static bool compare_all(Reconciler *reconciler, GHashTable *held, GPtrArray *wanted, GError **error)
{
    g_autofree char *token = g_strdup("");
    do {
        g_autofree char *path = g_strdup_printf(
            "/v1/allocations?namespace=*&task_states=false&per_page=%d&next_token=%s", PAGE_ROWS,
            token);
        g_autoptr(Fetched) reply = nomad_fetch(reconciler->upstream, reconciler->client, path,
                                               (Fetch){.silence = MINUTE}, error);
        g_autoptr(Json) page = reply ? fetched_json(reply, error) : NULL;
        if (!js_is_array(page) && page)
            fail(error, ERR_INVALID, "the reply is not a list");
        if (!js_is_array(page))
            return fail_within(error, "GET /v1/allocations");
        compare_page(page, held, wanted);
        reconciler->went_back |= fetched_index(reply) < reconciler->alloc_index;
        reconciler->alloc_index = fetched_index(reply);
        g_free(token);
        token = g_uri_escape_string(fetched_header(reply, "x-nomad-nexttoken"), NULL, FALSE);
    } while (*token);
    return true;
}

static bool drop(Db *db, GHashTable *held, GError **error)
{
    guint count = 0;
    g_autofree const char **ids = (const char **)g_hash_table_get_keys_as_array(held, &count);
    for (guint first = 0; first < count; first += COPY_ROWS) {
        const char *batch[COPY_ROWS + 1] = {0};
        for (guint i = 0; i < COPY_ROWS && first + i < count; i++)
            batch[i] = ids[first + i];
        g_autofree char *array = db_format_array(batch);
        if (!db_perform(db, "api.mirror_drop_allocs", DB_ARGS(array), error))
            return false;
    }
    return true;
}

static bool copy(Reconciler *reconciler, char *const *ids, size_t count, GError **error)
{
    g_autoptr(GPtrArray) replies = getters_fetch(reconciler->getters, ids, count, error);
    g_autoptr(Ingest) ingest = replies ? ingest_begin(reconciler->db, error) : NULL;
    for (guint i = 0; ingest && i < replies->len; i++) {
        g_autoptr(Json) alloc = fetched_json(replies->pdata[i], NULL);
        if (alloc && !mirror_add(ingest, alloc, error))
            return false;
    }
    return ingest && ingest_commit(ingest, &(IngestResult){0}, error);
}

/* What is held is read first, so that nothing newer than Nomad's list can be taken for deleted. */
bool reconcile_allocs(Reconciler *reconciler, GError **error)
{
    g_autoptr(GHashTable) held = read_holdings(reconciler->db, error);
    g_autoptr(GPtrArray) wanted = g_ptr_array_new_with_free_func(g_free);
    if (!held || !compare_all(reconciler, held, wanted, error) ||
        !drop(reconciler->db, held, error))
        return false;

    for (guint first = 0; first < wanted->len; first += COPY_ROWS) {
        const guint count = MIN(wanted->len - first, (guint)COPY_ROWS);
        if (!copy(reconciler, (char *const *)wanted->pdata + first, count, error))
            return false;
        const bool is_milestone = (first + count) % PAGE_ROWS == 0 || first + count == wanted->len;
        g_autofree char *progress = g_strdup_printf("%u of %u", first + count, wanted->len);
        if (wanted->len > COPY_ROWS && is_milestone)
            log_info("copying allocations", "done", progress);
    }
    return wanted->len < PAGE_ROWS ||
           db_perform(reconciler->db, "api.ingest_analyze", DB_NO_ARGS, error);
}

/* What Nomad still has leaves `held`, as in compare_page. */
static bool list_service(Reconciler *reconciler, const char *namespace, const char *name,
                         Json *held, Json *found, GError **error)
{
    g_autofree char *safe_name = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *safe_namespace = g_uri_escape_string(namespace, NULL, FALSE);
    g_autofree char *path =
        g_strconcat("/v1/service/", safe_name, "?namespace=", safe_namespace, NULL);
    g_autoptr(Json) listed = nomad_get(reconciler->upstream, reconciler->client, path, NULL, error);
    JS_EACH_ITEM (listed, service) {
        g_autofree char *key = g_strconcat(namespace, ".", js_string(service.value, "ID"), NULL);
        const int64_t ours = js_int(held, key), theirs = js_int(service.value, "ModifyIndex");
        if (ours != theirs)
            js_append(found, json_object_get(service.value));
        if (ours <= theirs)
            js_remove(held, key);
    }
    return listed != NULL;
}

bool reconcile_services(Reconciler *reconciler, GError **error)
{
    g_autoptr(Rows) rows = db_call(reconciler->db, "api.mirror_services", DB_NO_ARGS, error);
    int64_t index = 0;
    g_autoptr(Json) names = rows ? nomad_get(reconciler->upstream, reconciler->client,
                                             "/v1/services?namespace=*", &index, error)
                                 : NULL;
    if (!names || index == reconciler->service_index)
        return names != NULL;

    g_autoptr(Json) held = json_object_new_object();
    g_autoptr(Json) found = json_object_new_array();
    for (int row = 0; row < rows_count(rows); row++)
        js_set_int(held, rows_text(rows, row, "key"), rows_int(rows, row, "modify_index"));
    JS_EACH_ITEM (names, namespace)
        JS_EACH_ITEM (js_member(namespace.value, "Services"), service)
            if (!list_service(reconciler, js_string(namespace.value, "Namespace"),
                              js_string(service.value, "ServiceName"), held, found, error))
                return false;
    if (js_length(held) &&
        !db_perform(reconciler->db, "api.mirror_drop_services", DB_ARGS(js_text(held)), error))
        return false;

    g_autoptr(Ingest) ingest = ingest_begin(reconciler->db, error);
    JS_EACH_ITEM (ingest ? found : NULL, service)
        if (!mirror_add(ingest, service.value, error))
            return false;
    if (!ingest || !ingest_commit(ingest, &(IngestResult){0}, error))
        return false;
    reconciler->service_index = index;
    return true;
}
