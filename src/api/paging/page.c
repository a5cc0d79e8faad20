#include "api/paging/page.h"

#include "base/clock.h"

#include <inttypes.h>

enum { FILTER_SECONDS = 5, QUICK_MILLISECONDS = 10 };

static bool is_slow(const Call *call)
{
    return call->policy->lane == LANE_SLOW;
}

void page_clear(Page *page)
{
    g_clear_pointer(&page->filter, filter_free);
}

bool page_open(Page *page, Call *call, const Shape *shape, GError **error)
{
    *page = (Page){.call = call,
                   .size = request_page_size(call->request),
                   .deadline = clock_steady() + (is_slow(call) ? FILTER_SECONDS * SECOND
                                                               : QUICK_MILLISECONDS * MILLISECOND)};
    reply_json(call->reply, "[");

    const char *text = request_text(call->request, "filter", NULL);
    return !text || (page->filter = filter_new(text, shape, error)) ||
           fail_within(error,
                       "failed to create result paginator: failed to read filter expression");
}

bool page_cursor(const Page *page, const char *kind, Cursor *cursor, GError **error)
{
    const Request *request = page->call->request;
    return cursor_open(cursor, request_text(request, "prefix", ""),
                       g_str_equal(request_text(request, "reverse", ""), "true"),
                       request_text(request, "next_token", ""), error) ||
           fail_within(error, "%s lookup failed", kind);
}

bool page_seek(const Page *page, Cursor *cursor, GError **error)
{
    if (!cursor->loose_token)
        return true;

    g_autofree char *text = page_cursor_text(cursor);
    g_autofree char *namespaces = db_format_array((const char *const *)page->call->namespaces);
    g_autoptr(Rows) row = db_call(page->call->db, "api.range_seek",
                                  DB_ARGS(text, namespaces, cursor->loose_token), error);
    if (row && rows_text(row, 0, "token"))
        cursor_start_at(cursor, rows_text(row, 0, "token"));
    else
        cursor_make_empty(cursor);
    return row != NULL;
}

char *page_cursor_text(const Cursor *cursor)
{
    return g_strdup_printf("(%d,%d,%" PRId64 ",%s,%" PRId64 ",%s,%d)", cursor->by_id,
                           cursor->backwards, cursor->first.index, cursor->first.id.text,
                           cursor->last.index, cursor->last.id.text, cursor->with_collected);
}

static bool fail_late(const Page *page, GError **error)
{
    if (!is_slow(page->call))
        return rerun(error, RERUN_IN_SLOW_LANE);
    return fail(error, ERR_INVALID,
                "the filter ran past the limit of %d s; narrow it, or use per_page",
                FILTER_SECONDS);
}

bool page_go_on(const Page *page, GError **error)
{
    return (is_slow(page->call) && clock_steady() < page->deadline) || fail_late(page, error);
}

bool page_test(Page *page, const Json *record, bool *accepted, GError **error)
{
    const FilterVerdict verdict =
        page->filter ? filter_apply(page->filter, record, page->deadline, error) : FILTER_ACCEPTS;
    *accepted = verdict == FILTER_ACCEPTS;
    if (verdict == FILTER_LATE)
        return fail_late(page, error);
    return verdict != FILTER_FAILED || fail_within(error, "failed to read result page");
}

void page_end_before(Page *page, const char *token)
{
    page->full = true;
    reply_header(page->call->reply, "X-Nomad-Nexttoken", token);
}

void page_add(Page *page, const char *token, const char *json)
{
    Reply *reply = page->call->reply;
    if (page->size && page->count == page->size) {
        page_end_before(page, token);
        return;
    }
    if (page->count++)
        reply_json(reply, ",");
    reply_json(reply, json);
}

void page_close(Page *page)
{
    reply_json(page->call->reply, "]");
}

void page_watch(const Call *call, Topic in_namespace)
{
    if (!call->namespaces)
        reply_watch(call->reply, topic_table(in_namespace), NULL);
    for (char **name = call->namespaces; name && *name; name++)
        reply_watch(call->reply, in_namespace, *name);
}
