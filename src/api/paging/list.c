#include "api/paging/list.h"

#include "api/auth/authorize.h"
#include "base/clock.h"

enum { FILTER_SECONDS = 5, QUICK_MILLISECONDS = 10 };

/* A list without a filter moves to the slow lane if it has this many rows, and goes on. */
enum { QUICK_ROWS = 2000 };

static bool is_slow(const Call *call)
{
    return call->policy->lane == LANE_SLOW;
}

void list_clear(List *list)
{
    g_clear_pointer(&list->filter, filter_free);
    g_clear_pointer(&list->start, g_free);
}

bool list_open(List *list, Call *call, const ListKind *kind, GError **error)
{
    const Request *request = call->request;
    const bool is_paged = kind->order != LIST_UNPAGED;
    const char *token = is_paged ? request_text(request, "next_token", "") : "";
    const char *filter = is_paged ? request_text(request, "filter", NULL) : NULL;
    *list = (List){
        .call = call,
        .kind = kind,
        .namespaces = authorize_namespaces(call),
        .caller = kind->may_show ? authorize_records(call) : NULL,
        .prefix = request_text(request, "prefix", ""),
        .reverse = is_paged && g_str_equal(request_text(request, "reverse", ""), "true"),
        .per_page = is_paged ? (size_t)request_page_size(request) : 0,
        .deadline = clock_steady() + FILTER_SECONDS * SECOND,
        .start = g_strdup(token),
    };
    if (filter && !(list->filter = filter_new(filter, kind->shape, error)))
        return fail_within(error,
                           "failed to create result paginator: failed to read filter expression");
    return kind->order != LIST_BY_INDEX ||
           cursor_open(&list->cursor, list->prefix, list->reverse, token, error) ||
           fail_within(error, "%s lookup failed", kind->noun);
}

static bool fail_late(const List *list, GError **error)
{
    if (!is_slow(list->call))
        return rerun(error, RERUN_IN_SLOW_LANE);
    return fail(error, ERR_INVALID,
                "the filter ran past the limit of %d s; narrow it, or use per_page",
                FILTER_SECONDS);
}

bool list_allow_long_search(const List *list, GError **error)
{
    return (is_slow(list->call) && clock_steady() < list->deadline) || fail_late(list, error);
}

/* Sets `accepted` to whether the row belongs in the list. It comes in as that of the row before. */
static bool test_row(const List *list, const ListSource *source, size_t row, bool *accepted,
                     GError **error)
{
    const bool has_test = source->record && (list->filter || list->kind->may_show);
    const Json *record = NULL;
    if (!has_test || !source->record(source->data, row, &record))
        return true;
    *accepted = !list->kind->may_show || list->kind->may_show(list->caller, record);
    if (!*accepted || !list->filter)
        return true;

    const FilterVerdict verdict = filter_apply(list->filter, record, list->deadline, error);
    *accepted = verdict == FILTER_ACCEPTS;
    if (verdict == FILTER_LATE)
        return fail_late(list, error);
    return verdict != FILTER_FAILED || fail_within(error, "failed to read result page");
}

static bool move_to_next_batch(List *list, const ListSource *source, size_t row, GError **error)
{
    if (list->filter && !list_allow_long_search(list, error))
        return false;
    if (list->count >= QUICK_ROWS && !is_slow(list->call))
        return rerun(error, RERUN_IN_SLOW_LANE);
    g_free(list->start);
    list->start = source->token(source->data, row, error);
    if (list->start && list->kind->order == LIST_BY_INDEX)
        cursor_start_at(&list->cursor, list->start);
    return list->start != NULL;
}

/* `next_token` is that of the first accepted row for which the page has no room, if any. */
static bool fill_page(List *list, const ListSource *source, char **next_token, GError **error)
{
    list->count = 0;
    for (;;) {
        ListBatch batch = {0};
        if (!source->fetch(source->data, &batch, error))
            return false;

        /* The quick lane times only the filter. If the wait for its one batch counted, a busy
         * database would send every cheap filter to queue behind the slow ones. */
        if (!is_slow(list->call))
            list->deadline = clock_steady() + QUICK_MILLISECONDS * MILLISECOND;

        bool accepted = true;
        for (size_t row = 0; row < batch.count; row++) {
            if (!test_row(list, source, row, &accepted, error))
                return false;
            if (!accepted)
                continue;
            if (list->per_page && list->count == list->per_page)
                return (*next_token = source->token(source->data, row, error)) != NULL;
            if (source->take)
                source->take(source->data, row);
            list->count++;
        }
        if (!batch.has_more)
            return true;
        if (!move_to_next_batch(list, source, batch.count, error))
            return false;
    }
}

static bool send_page(List *list, const ListSource *source, GError **error)
{
    Reply *reply = list->call->reply;
    g_autofree char *next_token = NULL;
    if (!fill_page(list, source, &next_token, error) ||
        (source->send && !source->send(source->data, error)))
        return false;
    reply_json(reply, "]");
    if (next_token)
        reply_header(reply, "X-Nomad-Nexttoken", next_token);
    return true;
}

bool list_send(List *list, const ListSource *source, GError **error)
{
    reply_json(list->call->reply, "[");
    if (source->needs_one_batch) {
        const bool sent = send_page(list, source, error);
        if (sent || rerun_wanted(*error) != RERUN_IN_SNAPSHOT)
            return sent;
        g_clear_error(error);
    }

    g_autoptr(DbTransaction) snapshot = db_begin(list->call->db, DB_SNAPSHOT, error);
    list->is_in_snapshot = true;
    return snapshot && send_page(list, source, error);
}

void list_watch(const Call *call, Topic topic)
{
    if (!topic_has_key(topic) || !call->namespaces) {
        reply_watch(call->reply, topic_table(topic), NULL);
        return;
    }
    for (char **name = call->namespaces; *name; name++)
        reply_watch(call->reply, topic, *name);
}
