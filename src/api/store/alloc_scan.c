#include "api/store/alloc_scan.h"

#include "api/store/stubs.h"
#include "model/filter/projection.h"

#include <string.h>

/* A filter that scans more than one batch of 128 rows moves to the slow lane. PostgreSQL plans each
 * batch afresh, so there they are as large as BATCH_BYTES allows. */
enum { QUICK_BATCH = 128, SLOW_BATCH = 1024, LARGEST_BATCH = 16384, BATCH_BYTES = 4 << 20 };

/* The database extracts each path separately, so more than this cost more than the whole record. */
enum { MAX_PATHS = 12 };

/* A line for each row of a batch. */
typedef struct {
    char *text, *unread;
} Lines;

typedef struct {
    const List *list;
    const char *namespaces, *condition;
    FragmentForm form;
    Json *alloc_paths, *job_paths;
    size_t batch_rows; /* of the next batch */
    GArray *taken;     /* of StubKey: the page so far */

    /* The current batch. */
    StubKeys keys;
    Lines alloc_lines, job_lines;

    /* The row that was read last. */
    const char *alloc_parts;
    Json *alloc, *job;
} Scan;

static void clear_scan(Scan *scan)
{
    json_object_put(scan->alloc_paths);
    json_object_put(scan->job_paths);
    g_array_unref(scan->taken);
    stub_keys_clear(&scan->keys);
    g_free(scan->alloc_lines.text);
    g_free(scan->job_lines.text);
    json_object_put(scan->alloc);
    json_object_put(scan->job);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Scan, clear_scan)

/* An allocation's job is stored apart from it, so the filter's paths are split between the two. */
static void split_paths(Scan *scan)
{
    g_autoptr(Json) paths = filter_paths(scan->list->filter);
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

static void set_lines(Lines *lines, const char *text)
{
    g_free(lines->text);
    lines->unread = lines->text = g_strdup(text);
}

/* With `per_page` the next few rows may fill the page, so a batch is at most twice the last. */
static size_t next_batch_rows(const Scan *scan)
{
    const size_t bytes = strlen(scan->alloc_lines.text) + strlen(scan->job_lines.text);
    const size_t fitting = scan->batch_rows * BATCH_BYTES / bytes;
    const size_t most =
        scan->list->per_page ? MIN(2 * scan->batch_rows, LARGEST_BATCH) : LARGEST_BATCH;
    return CLAMP(fitting, QUICK_BATCH, most);
}

static bool fetch_parts(void *data, ListBatch *batch, GError **error)
{
    Scan *scan = data;
    g_autofree char *range = cursor_range(&scan->list->cursor);
    g_autoptr(Rows) row = db_call(scan->list->call->db, "api.alloc_scan",
                                  DB_ARGS(range, scan->namespaces, scan->condition,
                                          DB_INT((int64_t)scan->batch_rows + 1),
                                          js_text(scan->alloc_paths), js_text(scan->job_paths)),
                                  error);
    if (!row)
        return false;

    stub_keys_read(&scan->keys, row);
    set_lines(&scan->alloc_lines, rows_text(row, 0, "alloc_parts"));
    set_lines(&scan->job_lines, rows_text(row, 0, "job_parts"));
    scan->alloc_parts = NULL;
    batch->has_more = scan->keys.count > scan->batch_rows;
    batch->count = scan->keys.count - batch->has_more;
    if (batch->has_more)
        scan->batch_rows = next_batch_rows(scan);
    return true;
}

/* Neighbouring rows mostly share a job, and often all the parts that the filter reads. */
static bool assemble_record(void *data, G_GNUC_UNUSED size_t row, const Json **record)
{
    Scan *scan = data;
    const char *alloc_parts = strsep(&scan->alloc_lines.unread, "\n");
    const char *job_parts = strsep(&scan->job_lines.unread, "\n");
    if (!*job_parts && !g_strcmp0(alloc_parts, scan->alloc_parts))
        return false;

    if (*job_parts) {
        json_object_put(scan->job);
        scan->job = projection_assemble(scan->job_paths, job_parts);
    }
    json_object_put(scan->alloc);
    scan->alloc = projection_assemble(scan->alloc_paths, alloc_parts);
    scan->alloc_parts = alloc_parts;
    if (scan->job)
        js_set(scan->alloc, "Job", json_object_get(scan->job));
    *record = scan->alloc;
    return true;
}

/* A batch comes with the create index of its last row only. */
static char *find_token(void *data, size_t row, GError **error)
{
    const Scan *scan = data;
    const Cursor *cursor = &scan->list->cursor;
    const Id id = stub_key_id(&scan->keys.items[row]);
    if (cursor->by_id || row + 1 == scan->keys.count)
        return cursor_token(cursor, scan->keys.last_index, id.text);

    g_autoptr(Rows) found =
        db_call(scan->list->call->db, "api.alloc_create_index", DB_ARGS(id.text), error);
    return found ? cursor_token(cursor, rows_int(found, 0, "index"), id.text) : NULL;
}

static void take_key(void *data, size_t row)
{
    Scan *scan = data;
    g_array_append_val(scan->taken, scan->keys.items[row]);
}

static bool send_taken(void *data, GError **error)
{
    const Scan *scan = data;
    return stubs_send(scan->list, (const StubKey *)scan->taken->data, scan->keys.table_index,
                      scan->form, error);
}

bool alloc_scan_send(List *list, const char *condition, FragmentForm form, GError **error)
{
    g_autofree char *namespaces = db_format_array(list->namespaces);
    g_auto(Scan) scan = {
        .list = list,
        .namespaces = namespaces,
        .condition = condition,
        .form = form,
        .batch_rows = list->call->policy->lane == LANE_SLOW ? SLOW_BATCH : QUICK_BATCH,
        .taken = g_array_new(false, false, sizeof(StubKey)),
    };
    split_paths(&scan);
    return list_send(list,
                     &(ListSource){.data = &scan,
                                   .fetch = fetch_parts,
                                   .record = assemble_record,
                                   .token = find_token,
                                   .take = take_key,
                                   .send = send_taken},
                     error);
}
