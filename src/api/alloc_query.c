#include "api/alloc_query.h"

#include "model/parts.h"

/* A search that the first batch does not finish moves to the slow lane. */
enum { QUICK_BATCH = 128, SLOW_BATCH = 2048 };

/* Each path costs the database a pass over the document, so many cost more than the whole. */
enum { MAX_PATHS = 12 };

/* As state.alloc_column has them. */
static const char *const columns[] = {
    "ID",           "Namespace",    "JobID",         "NodeID",      "TaskGroup",
    "DeploymentID", "ClientStatus", "DesiredStatus", "CreateIndex", "ModifyIndex",
    "CreateTime",   "ModifyTime",   "JobType",       "JobVersion",  NULL};

typedef struct {
    Page *page;
    Window window;
    const char *namespaces, *condition;
    Json *alloc_paths, *job_paths;
    Json *job; /* of the last row */
    GPtrArray *found;
} Scan;

static void clear_scan(Scan *scan)
{
    json_object_put(scan->alloc_paths);
    json_object_put(scan->job_paths);
    json_object_put(scan->job);
    g_ptr_array_unref(scan->found);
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
    return scan->page->size && scan->found->len > scan->page->size;
}

/* Neighbours mostly share a job, and often all that the filter reads. */
static bool is_like_the_last(const Rows *rows, int row)
{
    return row > 0 && !rows_text(rows, row, "job_parts") &&
           !g_strcmp0(rows_text(rows, row, "alloc_parts"), rows_text(rows, row - 1, "alloc_parts"));
}

static bool judge(Scan *scan, const Rows *rows, int row, bool *accepted, GError **error)
{
    const char *job_parts = rows_text(rows, row, "job_parts");
    if (job_parts) {
        json_object_put(scan->job);
        scan->job = parts_assemble(scan->job_paths, job_parts);
    }
    g_autoptr(Json) alloc = parts_assemble(scan->alloc_paths, rows_text(rows, row, "alloc_parts"));
    js_set(alloc, "Job", json_object_get(scan->job));
    return page_test(scan->page, alloc, accepted, error);
}

static bool scan_batch(Scan *scan, int size, bool *ended, GError **error)
{
    g_autofree char *window = page_window_text(&scan->window);
    g_autoptr(Rows) rows =
        db_call(scan->page->call->db, "api.alloc_scan",
                DB_ARGS(window, scan->namespaces, scan->condition, DB_INT(size + 1),
                        js_text(scan->alloc_paths), js_text(scan->job_paths)),
                error);
    if (!rows)
        return false;

    bool accepted = false;
    for (int row = 0; row < MIN(rows_count(rows), size) && !has_enough(scan); row++) {
        if (!is_like_the_last(rows, row) && !judge(scan, rows, row, &accepted, error))
            return false;
        if (accepted)
            g_ptr_array_add(scan->found, g_strdup(rows_text(rows, row, "id")));
    }

    *ended = rows_count(rows) <= size || has_enough(scan);
    if (!*ended) {
        g_autofree char *next =
            window_token(&scan->window, rows_int(rows, size, "index"), rows_text(rows, size, "id"));
        window_start_at(&scan->window, next);
    }
    return true;
}

/* The ids that the filter accepts, as an array for the database. */
static char *find_ids(const AllocQuery *query, const char *namespaces, const char *condition,
                      GError **error)
{
    g_auto(Scan) scan = {.page = query->page,
                         .window = query->window,
                         .namespaces = namespaces,
                         .condition = condition,
                         .found = g_ptr_array_new_with_free_func(g_free)};
    split_paths(&scan);

    const int size = query->page->call->plan->lane == LANE_SLOW ? SLOW_BATCH : QUICK_BATCH;
    for (bool ended = false; !ended;)
        if (!scan_batch(&scan, size, &ended, error) || (!ended && !page_go_on(query->page, error)))
            return NULL;

    g_ptr_array_add(scan.found, NULL);
    return db_format_array((const char *const *)scan.found->pdata);
}

static Rows *fetch_stubs(const AllocQuery *query, const char *namespaces, const char *condition,
                         const char *ids, GError **error)
{
    const Page *page = query->page;
    g_autofree char *window = page_window_text(&query->window);
    return db_call(page->call->db, "api.alloc_list",
                   DB_ARGS(window, namespaces, condition,
                           page->size ? DB_INT(page->size + 1) : NULL, ids,
                           DB_BOOL(query->task_states), DB_BOOL(query->resources)),
                   error);
}

Rows *alloc_query_run(const AllocQuery *query, GError **error)
{
    const Page *page = query->page;
    g_autofree char *namespaces = db_format_array((const char *const *)page->call->namespaces);
    bool exact = true;
    g_autoptr(Json) narrowing =
        page->filter ? filter_condition(page->filter, columns, &exact) : NULL;
    const char *condition = narrowing ? js_text(narrowing) : NULL;
    if (exact)
        return fetch_stubs(query, namespaces, condition, NULL, error);

    g_autoptr(DbTransaction) snapshot = db_begin(page->call->db, DB_SNAPSHOT, error);
    g_autofree char *ids = snapshot ? find_ids(query, namespaces, condition, error) : NULL;
    return ids ? fetch_stubs(query, namespaces, NULL, ids, error) : NULL;
}
