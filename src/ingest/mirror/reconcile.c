#include "ingest/mirror/reconcile.h"

#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"
#include "db/step.h"
#include "model/schema/keys.h"

#include <inttypes.h>
#include <string.h>

enum { PAGE_ROWS = 1000, COPY_ROWS = STEP_ROWS };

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
    nomad_leave_out(failure->message, NULL);
    return true;
}

bool mirror_merge(Ingest *ingest, Db *db, GError **error)
{
    return ingest_merge(ingest, db, (MergeWatcher){0}, &(IngestResult){0}, error);
}

static bool store_namespaces(Db *db, Json *listed, GError **error)
{
    for (const char *text = js_text(listed);;) {
        g_autoptr(Rows) row = db_call(db, "api.mirror_namespaces", DB_ARGS(text), error);
        if (!row || !rows_bool(row, 0, "more"))
            return row != NULL;
    }
}

bool reconcile_namespaces(Reconciler *reconciler, const char *wait, GError **error)
{
    g_autofree char *path = g_strdup_printf("/v1/namespaces?index=%" PRId64 "&wait=%s",
                                            *wait ? reconciler->namespace_index : 0, wait);
    g_autoptr(Json) listed = nomad_get(reconciler->upstream, reconciler->client, path,
                                       &reconciler->namespace_index, error);
    if (!listed)
        return false;
    if (!js_is_array(listed))
        return fail(error, ERR_INVALID, "GET /v1/namespaces: the reply is not a list");

    g_autoptr(Json) named = json_object_new_array();
    JS_EACH_ITEM (listed, namespace) {
        if (key_is_name(js_string(namespace.value, "Name")))
            js_append(named, json_object_get(namespace.value));
        else
            nomad_leave_out("a namespace has no valid Name", NULL);
    }
    return store_namespaces(reconciler->db, named, error);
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

typedef struct {
    GHashTable *held;
    GPtrArray *wanted;
} Comparison;

/* What is right, or only behind, leaves `held`. One that is ahead of Nomad's is from before a
 * restore: it stays there, to be dropped before it is copied again. */
static bool compare_stub(Json *stub, void *data, GError **error)
{
    const Comparison *comparison = data;
    Id id;
    if (!id_parse(js_string(stub, "ID"), &id, NULL))
        return fail(error, ERR_INVALID, "an allocation of the list has no valid ID");
    const Held *ours = g_hash_table_lookup(comparison->held, id.text);
    const int64_t index = js_int(stub, "ModifyIndex");
    if (!ours || ours->modify_index != index || ours->job_version != js_int(stub, "JobVersion"))
        g_ptr_array_add(comparison->wanted, g_strdup(id.text));
    if (ours && ours->modify_index <= index)
        g_hash_table_remove(comparison->held, id.text);
    return true;
}

static bool compare_alloc(G_GNUC_UNUSED size_t position, Json *alloc, void *data,
                          G_GNUC_UNUSED GError **error)
{
    compare_stub(alloc, data, NULL);
    return true;
}

/* After a list with a hole in it, only a get tells that an allocation is gone. */
static bool confirm_missing(Reconciler *reconciler, Comparison *comparison, GError **error)
{
    guint count = 0;
    g_autofree char **keys = (char **)g_hash_table_get_keys_as_array(comparison->held, &count);
    g_auto(GStrv) ids = g_strdupv(keys);
    return getters_fetch(reconciler->getters, ids, count, compare_alloc, comparison, error);
}

static bool compare_all(Reconciler *reconciler, Comparison *comparison, GError **error)
{
    g_autoptr(GHashTable) tokens = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    ListReader reader = {compare_stub, comparison};
    g_autofree char *token = g_strdup("");
    do {
        if (!g_hash_table_add(tokens, g_strdup(token))) {
            reconciler->is_unpaged = true;
            return fail(error, ERR_CONFLICT, "GET /v1/allocations: its pages repeat");
        }
        g_autofree char *path = g_strdup_printf(
            "/v1/allocations?namespace=*&task_states=false&per_page=%d&next_token=%s",
            reconciler->is_unpaged ? 0 : PAGE_ROWS, token);
        g_autoptr(Fetched) reply =
            nomad_list(reconciler->upstream, reconciler->client, path, &reader, error);
        if (!reply)
            return false;
        reconciler->went_back |= fetched_index(reply) < reconciler->alloc_index;
        reconciler->alloc_index = fetched_index(reply);
        g_free(token);
        token = g_uri_escape_string(fetched_header(reply, "x-nomad-nexttoken"), NULL, FALSE);
    } while (*token);
    return !reader.is_partial || confirm_missing(reconciler, comparison, error);
}

static bool drop(Db *db, GHashTable *held, GError **error)
{
    guint count = 0;
    g_autofree const char **ids = (const char **)g_hash_table_get_keys_as_array(held, &count);
    for (guint first = 0; first < count;) {
        const char *batch[STEP_ROWS + 1] = {0};
        for (guint i = 0; i < STEP_ROWS && first + i < count; i++)
            batch[i] = ids[first + i];
        g_autofree char *array = db_format_array(batch);
        g_autoptr(Rows) row = db_call(db, "api.mirror_drop_allocs", DB_ARGS(array), error);
        if (!row)
            return false;
        first += (guint)rows_int(row, 0, "taken");
    }
    return true;
}

static bool add_alloc(G_GNUC_UNUSED size_t position, Json *alloc, void *ingest, GError **error)
{
    return mirror_add(ingest, alloc, error);
}

static bool copy(Reconciler *reconciler, char *const *ids, size_t count, GError **error)
{
    g_autoptr(Ingest) ingest = ingest_new();
    return getters_fetch(reconciler->getters, ids, count, add_alloc, ingest, error) &&
           mirror_merge(ingest, reconciler->db, error);
}

/* What is held is read first, so that nothing newer than Nomad's list can be taken for deleted. */
bool reconcile_allocs(Reconciler *reconciler, GError **error)
{
    g_autoptr(GHashTable) held = read_holdings(reconciler->db, error);
    g_autoptr(GPtrArray) wanted = g_ptr_array_new_with_free_func(g_free);
    const bool was_unpaged = reconciler->is_unpaged;
    if (!held || !compare_all(reconciler, &(Comparison){held, wanted}, error)) {
        if (reconciler->is_unpaged == was_unpaged)
            return false;
        g_clear_error(error);
        return reconcile_allocs(reconciler, error);
    }
    if (!drop(reconciler->db, held, error))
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

typedef struct {
    Ingest *ingest;
    Json *held;      /* indexes by key; what Nomad still has leaves it, as in compare_stub */
    bool some_ahead; /* of Nomad's, so they can be copied only once they are dropped */
} Services;

static bool compare_service(Json *service, void *data, GError **error)
{
    Services *services = data;
    g_autofree char *key =
        g_strconcat(js_string(service, "Namespace"), ".", js_string(service, "ID"), NULL);
    const int64_t ours = js_int(services->held, key), theirs = js_int(service, "ModifyIndex");
    services->some_ahead |= ours > theirs;
    if (ours <= theirs)
        js_remove(services->held, key);
    return ours >= theirs || mirror_add(services->ingest, service, error);
}

/* A registration's id has its service's name in it. */
static void keep_service(Json *held, const char *namespace, const char *name)
{
    g_autofree char *prefix = g_strconcat(namespace, ".", NULL);
    g_autoptr(GPtrArray) kept = g_ptr_array_new();
    JS_EACH_MEMBER (held, entry)
        if (g_str_has_prefix(entry.name, prefix) && strstr(entry.name, name))
            g_ptr_array_add(kept, (char *)entry.name);
    for (guint i = 0; i < kept->len; i++)
        js_remove(held, kept->pdata[i]);
}

/* Nomad cannot list every service, such as one with a slash in its name. What its events have told
 * of that one stays. */
static bool list_service(Reconciler *reconciler, const char *namespace, const char *name,
                         Services *services, GError **error)
{
    g_autofree char *safe_name = g_uri_escape_string(name, NULL, FALSE);
    g_autofree char *safe_namespace = g_uri_escape_string(namespace, NULL, FALSE);
    g_autofree char *path =
        g_strconcat("/v1/service/", safe_name, "?namespace=", safe_namespace, NULL);
    ListReader reader = {compare_service, services};
    g_autoptr(GError) failure = NULL;
    g_autoptr(Fetched) reply =
        nomad_list(reconciler->upstream, reconciler->client, path, &reader, &failure);
    if (!reply && !nomad_is_records_fault(reconciler->upstream, reconciler->client, failure))
        return fail(error, error_status(failure), "%s", failure->message);
    if (!reply)
        nomad_leave_out(failure->message, NULL);
    if (!reply || reader.is_partial)
        keep_service(services->held, namespace, name);
    return true;
}

static bool copy_services(Reconciler *reconciler, const Json *names, Services *services,
                          GError **error)
{
    g_autoptr(Ingest) ingest = services->ingest = ingest_new();
    JS_EACH_ITEM (names, namespace)
        JS_EACH_ITEM (js_member(namespace.value, "Services"), service)
            if (!list_service(reconciler, js_string(namespace.value, "Namespace"),
                              js_string(service.value, "ServiceName"), services, error))
                return false;
    return mirror_merge(ingest, reconciler->db, error);
}

static bool drop_services(Db *db, const Json *held, GError **error)
{
    for (JsCursor entry = js_cursor(held);;) {
        g_autoptr(Json) batch = json_object_new_object();
        while (js_length(batch) < STEP_ROWS && js_next_member(&entry))
            js_set(batch, entry.name, json_object_get(entry.value));
        if (js_length(batch) == 0)
            return true;
        if (!db_perform(db, "api.mirror_drop_services", DB_ARGS(js_text(batch)), error))
            return false;
    }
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
    for (int row = 0; row < rows_count(rows); row++)
        js_set_int(held, rows_text(rows, row, "key"), rows_int(rows, row, "modify_index"));
    Services services = {.held = held};
    if (!copy_services(reconciler, names, &services, error) ||
        !drop_services(reconciler->db, held, error))
        return false;

    g_autoptr(Json) nothing = json_object_new_object();
    if (services.some_ahead &&
        !copy_services(reconciler, names, &(Services){.held = nothing}, error))
        return false;
    reconciler->service_index = index;
    return true;
}
