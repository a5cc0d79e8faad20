/* What an agent asks about its node's allocations: docs/developing/node-protocol.md. */
#include "api/routes/tables.h"
#include "api/store/document.h"
#include "base/id.h"
#include "base/json/text.h"
#include "http/reply_memory.h"

#include <string.h>

enum { MAX_IDS = 500, MAX_HELD_JOBS = 50 };

static Rows *read_list(Call *call, int64_t since, GError **error)
{
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    reply_watch(call->reply, TOPIC_ALLOCS_ASSIGNED, id);
    Rows *row = db_call(call->db, "api.node_watch", DB_ARGS(id, DB_INT(since)), error);
    if (row)
        reply_read_at(call->reply, rows_int(row, 0, "index"));
    return row;
}

static bool list_all(Call *call, GError **error)
{
    g_autoptr(Rows) row = read_list(call, 0, error);
    if (row)
        reply_json(call->reply, rows_text(row, 0, "allocs"));
    return row != NULL;
}

static bool list_changes(Call *call, GError **error)
{
    g_autoptr(Rows) row = read_list(call, call->policy->index, error);
    if (!row)
        return false;
    g_autofree char *body =
        g_strdup_printf("{\"Allocs\":%s,\"Epoch\":%s,\"Removed\":%s,\"Whole\":%s}",
                        rows_text(row, 0, "allocs"), rows_text(row, 0, "epoch"),
                        rows_text(row, 0, "removed"), DB_BOOL(rows_bool(row, 0, "is_whole")));
    reply_json(call->reply, body);
    return true;
}

/* The `ids` parameter, as an array for SQL. The reply watches each. */
static char *read_ids(Call *call, GError **error)
{
    g_auto(GStrv) ids = g_strsplit(request_text(call->request, "ids", ""), ",", -1);
    if (!*ids || g_strv_length(ids) > MAX_IDS) {
        fail(error, ERR_INVALID, "ids must name 1 to %d allocations", MAX_IDS);
        return NULL;
    }
    for (char **text = ids; *text; text++) {
        Id id;
        if (!id_parse(*text, &id, error)) {
            fail_within(error, "alloc lookup failed");
            return NULL;
        }
        reply_watch(call->reply, TOPIC_ALLOC, id.text);
    }
    return db_format_array((const char *const *)ids);
}

/* The rows of api.node_batch. */
static Rows *read_records(Call *call, const char *held_jobs, GError **error)
{
    g_autofree char *ids = read_ids(call, error);
    g_autoptr(Rows) rows =
        ids ? db_call(call->db, "api.node_batch", DB_ARGS(call->subject, ids, held_jobs), error)
            : NULL;
    if (!rows)
        return NULL;
    int64_t index = 1;
    for (int row = 0; row < rows_count(rows); row++) {
        if (!rows_text(rows, row, "body")) {
            fail(error, ERR_DENIED, "Permission denied");
            return NULL;
        }
        index = MAX(index, rows_int(rows, row, "index"));
    }
    reply_read_at(call->reply, index);
    return g_steal_pointer(&rows);
}

/* Begins a record in an array, with the member that names or holds its job. */
static void open_record(Reply *reply, int row, const char *member)
{
    reply_json(reply, row ? ",{" : "{");
    reply_json(reply, member);
}

static void close_record(Reply *reply, const Rows *rows, int row)
{
    reply_json(reply, ",");
    reply_json(reply, rows_text(rows, row, "body") + 1);
}

static GBytes *compact_copy(const char *json)
{
    g_autoptr(GString) text = g_string_new(NULL);
    js_compact(text, json);
    return reply_memory_copy(text->str, text->len);
}

/* Each record holds its job. The reply points to one copy of that. */
static bool get_batch(Call *call, GError **error)
{
    g_autoptr(Rows) rows = read_records(call, "{}", error);
    if (!rows)
        return false;
    g_autoptr(GHashTable) jobs =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_bytes_unref);
    reply_json(call->reply, "[");
    for (int row = 0; row < rows_count(rows); row++) {
        const char *key = rows_text(rows, row, "job_key"), *job = rows_text(rows, row, "job");
        if (job)
            g_hash_table_insert(jobs, (char *)key, compact_copy(job));
        open_record(call->reply, row, "\"Job\":");
        reply_share(call->reply, g_bytes_ref(g_hash_table_lookup(jobs, key)));
        close_record(call->reply, rows, row);
    }
    reply_json(call->reply, "]");
    return true;
}

/* The `have` parameter, as an array for SQL. */
static char *read_held_jobs(const Call *call, GError **error)
{
    const char *given = request_text(call->request, "have", "");
    g_auto(GStrv) keys = g_strsplit(given, ",", MAX_HELD_JOBS + 1);
    if (g_strv_length(keys) > MAX_HELD_JOBS || given[strspn(given, "0123456789abcdef,")]) {
        fail(error, ERR_INVALID, "have must name up to %d keys of jobs", MAX_HELD_JOBS);
        return NULL;
    }
    return db_format_array((const char *const *)keys);
}

static bool get_records(Call *call, GError **error)
{
    g_autofree char *held_jobs = read_held_jobs(call, error);
    g_autoptr(Rows) rows = held_jobs ? read_records(call, held_jobs, error) : NULL;
    if (!rows)
        return false;
    reply_json(call->reply, "{\"Allocs\":[");
    for (int row = 0; row < rows_count(rows); row++) {
        g_autofree char *key =
            g_strdup_printf("\"JobKey\":\"%s\"", rows_text(rows, row, "job_key"));
        open_record(call->reply, row, key);
        close_record(call->reply, rows, row);
    }
    reply_json(call->reply, "],\"Jobs\":{");
    for (int row = 0, sent = 0; row < rows_count(rows); row++) {
        if (!rows_text(rows, row, "job"))
            continue;
        g_autofree char *name =
            g_strdup_printf("%s\"%s\":", sent++ ? "," : "", rows_text(rows, row, "job_key"));
        reply_json(call->reply, name);
        reply_json(call->reply, rows_text(rows, row, "job"));
    }
    reply_json(call->reply, "}}");
    return true;
}

static bool list_collectable(Call *call, GError **error)
{
    g_autofree char *ids = read_ids(call, error);
    return ids &&
           document_answer(call, "api.node_collectable", DB_ARGS(call->subject, ids), "", error);
}

static bool take_inventory(Call *call, GError **error)
{
    Id first, last;
    if (!id_parse(request_text(call->request, "first", ""), &first, error) ||
        !id_parse(request_text(call->request, "last", ""), &last, error))
        return fail_within(error, "first and last must be ids");
    g_autofree char *ids =
        *request_text(call->request, "ids", "") ? read_ids(call, error) : g_strdup("{}");
    g_autoptr(Rows) row = ids ? db_call(call->db, "api.node_inventory",
                                        DB_ARGS(call->subject, ids, first.text, last.text), error)
                              : NULL;
    if (row)
        reply_json(call->reply, rows_text(row, 0, "body"));
    return row != NULL;
}

const Route node_alloc_routes[] = {
    {HTTP_GET,
     "/v1/internal/node/{id}/changes",
     list_changes,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {HTTP_GET,
     "/v1/internal/node/{id}/records",
     get_records,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {HTTP_GET,
     "/v1/internal/node/{id}/allocations",
     list_all,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {HTTP_GET,
     "/v1/internal/node/{id}/batch",
     get_batch,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {HTTP_GET,
     "/v1/internal/node/{id}/collectable",
     list_collectable,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {HTTP_WRITE,
     "/v1/internal/node/{id}/inventory",
     take_inventory,
     {NEED_NODE_ITSELF},
     .lane = LANE_QUICK},
    {0},
};
