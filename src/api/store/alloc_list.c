#include "api/store/alloc_list.h"

#include "api/store/stubs.h"
#include "model/filter/projection.h"

#include <string.h>

/* A search that the first batch does not finish moves to the slow lane. There each batch is
 * planned afresh, so later ones are as large as their parts allow. */
enum { QUICK_BATCH = 128, SLOW_BATCH = 1024, LARGEST_BATCH = 16384, BATCH_BYTES = 4 << 20 };

/* The database cannot be told to stop after a quick search's time, so longer conditions move. */
enum { QUICK_TERMS = 32 };

/* Each path is a step of its own for the database, so many cost more than the whole. */
enum { MAX_PATHS = 12 };

enum { ID_DIGITS = 32 };

typedef struct {
    GString *text; /* an array for the database, still open */
    int64_t count;
} Ids;

/* As state.alloc_column has them. */
static const char *const columns[] = {
    "ID",           "Namespace",     "JobID",       "NodeID",      "TaskGroup",  "DeploymentID",
    "ClientStatus", "DesiredStatus", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime",
    "JobType",      "JobVersion",    "Name",        "EvalID",      NULL};

typedef struct {
    Page *page;
    Cursor cursor;
    const char *namespaces, *condition;
    Json *alloc_paths, *job_paths;
    Json *job; /* of the last row */
    int batch_size;
    Ids accepted, rejected;
} Scan;

static void clear_scan(Scan *scan)
{
    json_object_put(scan->alloc_paths);
    json_object_put(scan->job_paths);
    json_object_put(scan->job);
    g_string_free(scan->accepted.text, true);
    g_string_free(scan->rejected.text, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, clear_scan)

static void split_paths(Scan *scan)
{
    g_autoptr(Json) paths = filter_paths(scan->page->filter);
    if (js_length(paths) > MAX_PATHS) {
        scan->alloc_paths = js_parse("[[], [\"JobType\"], [\"JobVersion\"]]");
        scan->job_paths = js_parse("[[]]");
        return;
    }

    scan->alloc_paths = json_object_new_array();
    scan->job_paths = json_object_new_array();
    JS_EACH_ITEM (paths, path) {
        const bool in_job = !g_strcmp0(js_as_string(js_item(path.value, 0)), "Job");
        if (in_job)
            json_object_array_del_idx(path.value, 0, 1);
        js_append(in_job ? scan->job_paths : scan->alloc_paths, json_object_get(path.value));
    }
}

static bool has_enough(const Scan *scan)
{
    return scan->page->size && scan->accepted.count > scan->page->size;
}

static void add_id(Ids *ids, const char *digits)
{
    if (ids->count++)
        g_string_append_c(ids->text, ',');
    g_string_append_len(ids->text, digits, ID_DIGITS);
}

static bool judge(Scan *scan, const char *alloc_parts, const char *job_parts, bool *accepted,
                  GError **error)
{
    if (*job_parts) {
        json_object_put(scan->job);
        scan->job = projection_assemble(scan->job_paths, job_parts);
    }
    g_autoptr(Json) alloc = projection_assemble(scan->alloc_paths, alloc_parts);
    if (scan->job)
        js_set(alloc, "Job", json_object_get(scan->job));
    return page_test(scan->page, alloc, accepted, error);
}

static bool judge_batch(Scan *scan, const Rows *batch, GError **error)
{
    g_autofree char *alloc_text = g_strdup(rows_text(batch, 0, "alloc_parts"));
    g_autofree char *job_text = g_strdup(rows_text(batch, 0, "job_parts"));
    char *alloc_lines = alloc_text, *job_lines = job_text;
    const char *ids = rows_text(batch, 0, "ids"), *last = NULL;

    bool accepted = false;
    for (int row = 0; row < scan->batch_size && alloc_lines && !has_enough(scan); row++) {
        const char *alloc_parts = strsep(&alloc_lines, "\n"), *job_parts = strsep(&job_lines, "\n");

        /* Neighbours mostly share a job, and often all that the filter reads. */
        const bool is_like_the_last = !*job_parts && !g_strcmp0(alloc_parts, last);
        if (!is_like_the_last && !judge(scan, alloc_parts, job_parts, &accepted, error))
            return false;
        add_id(accepted ? &scan->accepted : &scan->rejected, ids + (size_t)row * ID_DIGITS);
        last = alloc_parts;
    }
    return true;
}

/* A page may be full soon, so its batches grow by steps. */
static int next_batch_size(const Scan *scan, const Rows *batch)
{
    const size_t bytes =
        strlen(rows_text(batch, 0, "alloc_parts")) + strlen(rows_text(batch, 0, "job_parts"));
    const size_t fitting = (size_t)scan->batch_size * BATCH_BYTES / bytes;
    const size_t most = scan->page->size ? MIN(2 * scan->batch_size, LARGEST_BATCH) : LARGEST_BATCH;
    return (int)CLAMP(fitting, QUICK_BATCH, most);
}

static bool scan_batch(Scan *scan, bool *ended, GError **error)
{
    g_autofree char *cursor = page_cursor_text(&scan->cursor);
    g_autoptr(Rows) batch =
        db_call(scan->page->call->db, "api.alloc_scan",
                DB_ARGS(cursor, scan->namespaces, scan->condition, DB_INT(scan->batch_size),
                        js_text(scan->alloc_paths), js_text(scan->job_paths)),
                error);
    if (!batch || !judge_batch(scan, batch, error))
        return false;

    const char *next_id = rows_text(batch, 0, "next_id");
    *ended = !next_id || has_enough(scan);
    if (!*ended) {
        g_autofree char *next =
            cursor_token(&scan->cursor, rows_int(batch, 0, "next_index"), next_id);
        cursor_start_at(&scan->cursor, next);
        scan->batch_size = next_batch_size(scan, batch);
    }
    return true;
}

static Rows *fetch_keys(const AllocQuery *query, const char *namespaces, const char *condition,
                        const char *only_ids, const char *except_ids, GError **error)
{
    const Page *page = query->page;
    g_autofree char *cursor = page_cursor_text(&query->cursor);
    return db_call(page->call->db, "api.alloc_list",
                   DB_ARGS(cursor, namespaces, condition,
                           page->size ? DB_INT(page->size + 1) : NULL, only_ids, except_ids),
                   error);
}

static Rows *search(const AllocQuery *query, const char *namespaces, const char *condition,
                    GError **error)
{
    g_auto(Scan) scan = {.page = query->page,
                         .cursor = query->cursor,
                         .namespaces = namespaces,
                         .condition = condition,
                         .accepted = {g_string_new("{")},
                         .rejected = {g_string_new("{")}};
    split_paths(&scan);

    scan.batch_size = query->page->call->policy->lane == LANE_SLOW ? SLOW_BATCH : QUICK_BATCH;
    for (bool ended = false; !ended;)
        if (!scan_batch(&scan, &ended, error) || (!ended && !page_go_on(query->page, error)))
            return NULL;

    /* Name the fewer. A scan stops early only at the list's limit, so no row goes unjudged. */
    const char *accepted = g_string_append_c(scan.accepted.text, '}')->str;
    const char *rejected = g_string_append_c(scan.rejected.text, '}')->str;
    return scan.accepted.count <= scan.rejected.count
               ? fetch_keys(query, namespaces, NULL, accepted, NULL, error)
               : fetch_keys(query, namespaces, condition, NULL, rejected, error);
}

static size_t count_terms(const Json *condition)
{
    size_t count = js_has(condition, "member");
    JS_EACH_ITEM (js_member(condition, js_has(condition, "all") ? "all" : "any"), part)
        count += count_terms(part.value);
    return count;
}

/* Takes the condition. */
static Json *also_equal(Json *condition, const char *member, const char *value)
{
    Json *both = js_parse("{\"all\":[{\"is\":\"=\"}]}");
    Json *terms = js_member(both, "all");
    js_set_string(js_item(terms, 0), "member", member);
    js_set_string(js_item(terms, 0), "value", value);
    if (condition)
        js_append(terms, condition);
    return both;
}

/* A list within one job or one node cannot change with a write to another. */
static bool watch_narrowly(Reply *reply, const Json *condition)
{
    JS_EACH_ITEM (js_member(condition, "all"), part)
        if (watch_narrowly(reply, part.value))
            return true;
    const char *member = js_string(condition, "member");
    const Topic topic = g_str_equal(member, "JobID")    ? TOPIC_ALLOCS_OF_JOB
                        : g_str_equal(member, "NodeID") ? TOPIC_ALLOCS_ON_NODE
                                                        : TOPIC_NONE;
    if (!topic || !g_str_equal(js_string(condition, "is"), "="))
        return false;
    reply_watch(reply, topic, js_string(condition, "value"));
    return true;
}

/* Takes the row, which is NULL after a failure. */
static bool read_listed(Rows *found, Listed *listed)
{
    g_autoptr(Rows) row = found;
    if (row)
        *listed = (Listed){g_strdup(rows_text(row, 0, "keys")), rows_int(row, 0, "index"),
                           rows_int(row, 0, "last_index")};
    return row != NULL;
}

/* The last key may be the next page's first. */
static bool send_listed(const AllocQuery *query, const Listed *listed, bool is_in_snapshot,
                        GError **error)
{
    const Page *page = query->page;
    const size_t count = strlen(listed->keys) / KEY_DIGITS;
    const bool has_next = page->size && count > (size_t)page->size;
    const StubRequest wanted = {listed->keys, count - has_next, query->form,
                                query->cursor.with_collected, is_in_snapshot};
    if (!stubs_send(page->call, &wanted, error))
        return false;

    reply_read_at(page->call->reply, listed->index);
    page->call->reply->index_table = TOPIC_ALLOCS;
    if (has_next) {
        g_autofree char *digits =
            g_strndup(listed->keys + wanted.count * KEY_DIGITS, KEY_ID_DIGITS);
        Id id;
        if (!id_prefix_range(digits, &id, &(Id){0}, error))
            return false;
        g_autofree char *token = cursor_token(&query->cursor, listed->last_index, id.text);
        page_end_before(query->page, token);
    }
    return true;
}

static bool list_exactly(const AllocQuery *query, const char *namespaces, const char *condition,
                         bool is_in_snapshot, GError **error)
{
    const Call *call = query->page->call;
    const OrderQuery plain = {&query->cursor, call->namespaces,
                              query->page->size ? (size_t)query->page->size + 1 : 0, call->heard};
    g_auto(Listed) listed = {0};
    return (condition || is_in_snapshot ||
            alloc_order_list(call->options->order, call->db, &plain, &listed, error)) &&
           (listed.keys ||
            read_listed(fetch_keys(query, namespaces, condition, NULL, NULL, error), &listed)) &&
           send_listed(query, &listed, is_in_snapshot, error);
}

/* A snapshot costs two more calls, and most lists turn out to need none. */
static bool list(const AllocQuery *query, const char *condition, bool is_exact, GError **error)
{
    const Call *call = query->page->call;
    g_autofree char *namespaces = db_format_array((const char *const *)call->namespaces);
    if (is_exact && list_exactly(query, namespaces, condition, false, error))
        return true;
    if (is_exact && rerun_wanted(*error) != RERUN_IN_SNAPSHOT)
        return false;
    g_clear_error(error);

    g_autoptr(DbTransaction) snapshot = db_begin(call->db, DB_SNAPSHOT, error);
    if (!snapshot || is_exact)
        return snapshot && list_exactly(query, namespaces, condition, true, error);
    g_auto(Listed) listed = {0};
    return read_listed(search(query, namespaces, condition, error), &listed) &&
           send_listed(query, &listed, true, error);
}

bool alloc_query_run(const AllocQuery *query, GError **error)
{
    const Page *page = query->page;
    bool exact = true;
    g_autoptr(Json) narrowing =
        page->filter ? filter_condition(page->filter, columns, &exact) : NULL;
    if (narrowing && count_terms(narrowing) > QUICK_TERMS && !page_go_on(page, error))
        return false;

    if (query->member)
        narrowing = also_equal(narrowing, query->member, query->value);
    if (!watch_narrowly(page->call->reply, narrowing))
        page_watch(page->call, TOPIC_ALLOCS_IN_NAMESPACE);
    if (query->cursor.with_collected)
        reply_watch(page->call->reply, TOPIC_COLLECTED_ALLOCS, NULL);
    return list(query, narrowing ? js_text(narrowing) : NULL, exact, error);
}
