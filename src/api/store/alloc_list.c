#include "api/store/alloc_list.h"

#include "api/store/alloc_scan.h"
#include "api/store/stubs.h"
#include "http/reply_memory.h"
#include "model/schema/shapes.h"

/* A query cannot be cut off at the quick lane's deadline, so one with more terms is not run there.
 */
enum { QUICK_TERMS = 32 };

/* The most keys that one query gives. A longer list moves to the slow lane, and counts its keys,
 * and the arrays that send it, as reply memory. */
enum { KEY_BATCH = 16384, BYTES_PER_KEY = sizeof(StubKey) + 3 * sizeof(void *) };

const char *const alloc_columns[] = {
    "ID",           "Namespace",     "JobID",       "NodeID",      "TaskGroup",  "DeploymentID",
    "ClientStatus", "DesiredStatus", "CreateIndex", "ModifyIndex", "CreateTime", "ModifyTime",
    "JobType",      "JobVersion",    "Name",        "EvalID",      NULL};

static const ListKind allocs = {&alloc_filter_shape, LIST_BY_INDEX, "alloc"};

/* The source for a list that the columns settle. Its one batch is the page and one row more. */
typedef struct {
    const List *list;
    const char *condition;
    FragmentForm form;
    StubKeys keys;
    int64_t counted_bytes;
} Query;

static bool ask_for_keys(const Query *query, const Cursor *cursor, size_t most, StubKeys *keys,
                         GError **error)
{
    g_autofree char *range = cursor_range(cursor);
    g_autofree char *namespaces = db_format_array(query->list->namespaces);
    g_autoptr(Rows) row =
        db_call(query->list->call->db, "api.alloc_list",
                DB_ARGS(range, namespaces, query->condition, DB_INT((int64_t)most)), error);
    if (row)
        stub_keys_read(keys, row);
    return row != NULL;
}

static char *token_of_last(void *data, size_t row, G_GNUC_UNUSED GError **error)
{
    const Query *query = data;
    const Id id = stub_key_id(&query->keys.items[row]);
    return cursor_token(&query->list->cursor, query->keys.last_index, id.text);
}

/* Goes on from a full first batch, to `most` keys or the end of the list. */
static bool ask_for_further_keys(Query *query, size_t most, GError **error)
{
    if (!list_allow_long_search(query->list, error))
        return false;
    if (!query->list->is_in_snapshot)
        return rerun(error, RERUN_IN_SNAPSHOT);

    StubKeys *keys = &query->keys;
    for (bool has_more = true; has_more && keys->count < most;) {
        const size_t wanted = MIN(most - keys->count + 1, KEY_BATCH);
        g_autofree char *token = token_of_last(query, keys->count - 1, error);
        Cursor cursor = query->list->cursor;
        cursor_start_at(&cursor, token);
        g_auto(StubKeys) next = {0};
        if (!reply_memory_await(wanted * BYTES_PER_KEY, error) ||
            !ask_for_keys(query, &cursor, wanted, &next, error))
            return false;
        query->counted_bytes += (int64_t)(next.count * BYTES_PER_KEY);
        reply_memory_count((int64_t)(next.count * BYTES_PER_KEY));
        stub_keys_extend(keys, &next);
        has_more = next.count == wanted;
    }
    return true;
}

static bool fetch_keys(void *data, ListBatch *batch, GError **error)
{
    Query *query = data;
    const List *list = query->list;
    const Call *call = list->call;
    const size_t most = list->per_page ? list->per_page + 1 : SIZE_MAX;
    const bool may_use_copy =
        !query->condition && !list->is_in_snapshot && call->policy->is_caught_up;
    stub_keys_clear(&query->keys);
    if (may_use_copy && !alloc_order_list(call->options->order, call->db, &list->cursor,
                                          call->namespaces, most, &query->keys, error))
        return false;

    if (!query->keys.items) {
        if (!ask_for_keys(query, &list->cursor, MIN(most, KEY_BATCH), &query->keys, error))
            return false;
        if (query->keys.count == KEY_BATCH && most > KEY_BATCH &&
            !ask_for_further_keys(query, most, error))
            return false;
    }
    batch->count = query->keys.count;
    return true;
}

static bool send_stubs(void *data, GError **error)
{
    const Query *query = data;
    return stubs_send(query->list, query->keys.items, query->keys.table_index, query->form, error);
}

static bool send_by_columns(List *list, const char *condition, FragmentForm form, GError **error)
{
    Query query = {list, condition, form};
    const bool sent = list_send(list,
                                &(ListSource){.data = &query,
                                              .needs_one_batch = true,
                                              .fetch = fetch_keys,
                                              .token = token_of_last,
                                              .send = send_stubs},
                                error);
    stub_keys_clear(&query.keys);
    reply_memory_count(-query.counted_bytes);
    return sent;
}

static size_t count_terms(const Json *condition)
{
    size_t count = js_has(condition, "member");
    JS_EACH_ITEM (js_member(condition, js_has(condition, "all") ? "all" : "any"), part)
        count += count_terms(part.value);
    return count;
}

/* The condition, which it takes and which may be NULL, and also `member == value`. */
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

/* A job's list leaves out what remains of a purged job with the same id, unless `all` is set. */
static bool keep_to_current_job(const List *list, const char *job, Json *condition, GError **error)
{
    bool wants_all = false;
    if (!request_bool(list->call->request, "all", &wants_all, error))
        return false;
    if (!wants_all && !list->cursor.with_collected) {
        js_append(js_member(condition, "all"), js_parse("{\"of_current_job\":true}"));
        reply_watch(list->call->reply, TOPIC_JOB, job);
    }
    return true;
}

/* Watches the one job or node that a condition keeps to. False if there is none. */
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

/* Has the database find the row at which a malformed `next_token` starts the list. */
static bool seek_loose_token(List *list, GError **error)
{
    /* A write to any allocation can move that start, whatever the list is narrowed to. */
    list_watch(list->call, TOPIC_ALLOCS_IN_NAMESPACE);

    Cursor *cursor = &list->cursor;
    g_autofree char *range = cursor_range(cursor);
    g_autofree char *namespaces = db_format_array(list->namespaces);
    g_autoptr(Rows) row = db_call(list->call->db, "api.range_seek",
                                  DB_ARGS(range, namespaces, cursor->loose_token), error);
    if (row && rows_text(row, 0, "token"))
        cursor_start_at(cursor, rows_text(row, 0, "token"));
    else
        cursor_make_empty(cursor);
    return row != NULL;
}

static bool read_form(const Request *request, FragmentForm *form, GError **error)
{
    bool task_states = true, resources = false;
    if (!request_bool(request, "resources", &resources, error) ||
        !request_bool(request, "task_states", &task_states, error))
        return false;
    *form = (task_states ? FRAGMENT_TASK_STATES : 0) | (resources ? FRAGMENT_RESOURCES : 0);
    return true;
}

static bool send_list(List *list, FragmentForm form, const char *member, const char *value,
                      GError **error)
{
    const Call *call = list->call;
    bool is_exact = true;
    g_autoptr(Json) condition =
        list->filter ? filter_condition(list->filter, alloc_columns, &is_exact) : NULL;
    if (condition && count_terms(condition) > QUICK_TERMS && !list_allow_long_search(list, error))
        return false;
    if (member)
        condition = also_equal(condition, member, value);
    if (!g_strcmp0(member, "JobID") && !keep_to_current_job(list, value, condition, error))
        return false;

    if (!watch_narrowly(call->reply, condition))
        list_watch(call, TOPIC_ALLOCS_IN_NAMESPACE);
    if (list->cursor.with_collected)
        reply_watch(call->reply, TOPIC_COLLECTED_ALLOCS, NULL);

    const char *text = condition ? js_text(condition) : NULL;
    return is_exact ? send_by_columns(list, text, form, error)
                    : alloc_scan_send(list, text, form, error);
}

bool alloc_list_answer(Call *call, const char *member, const char *value, GError **error)
{
    g_auto(List) list = {0};
    FragmentForm form = FRAGMENT_TASK_STATES;
    return read_form(call->request, &form, error) && list_open(&list, call, &allocs, error) &&
           request_bool(call->request, "collected", &list.cursor.with_collected, error) &&
           (!list.cursor.loose_token || seek_loose_token(&list, error)) &&
           send_list(&list, form, member, value, error);
}

bool alloc_list_answer_whole(Call *call, const char *member, const char *value, GError **error)
{
    static const ListKind unpaged = {.order = LIST_UNPAGED};
    g_auto(List) list = {0};
    if (!list_open(&list, call, &unpaged, error) ||
        !cursor_open(&list.cursor, "", false, "", error))
        return false;
    list.cursor.by_id = true;
    return request_bool(call->request, "collected", &list.cursor.with_collected, error) &&
           send_list(&list, FRAGMENT_TASK_STATES, member, value, error);
}
