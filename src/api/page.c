#include "api/page.h"

#include "base/clock.h"

enum { FILTER_SECONDS = 5 };

void page_clear(Page *page)
{
    g_clear_pointer(&page->filter, filter_free);
}

bool page_open(Page *page, Call *call, const Shape *shape, GError **error)
{
    *page = (Page){.call = call,
                   .size = plan_page_size(call->request),
                   .deadline = clock_steady() + FILTER_SECONDS * SECOND};
    reply_json(call->reply, "[");

    const char *text = request_text(call->request, "filter", NULL);
    return !text || (page->filter = filter_new(text, shape, error)) ||
           fail_within(error,
                       "failed to create result paginator: failed to read filter expression");
}

bool page_window(const Page *page, const char *kind, Window *window, GError **error)
{
    const Request *request = page->call->request;
    return window_open(window, request_text(request, "prefix", ""),
                       g_str_equal(request_text(request, "reverse", ""), "true"),
                       request_text(request, "next_token", ""), error) ||
           fail_within(error, "%s lookup failed", kind);
}

bool page_test(Page *page, const Json *record, bool *accepted, GError **error)
{
    const FilterVerdict verdict =
        page->filter ? filter_apply(page->filter, record, page->deadline, error) : FILTER_ACCEPTS;
    *accepted = verdict == FILTER_ACCEPTS;
    if (verdict == FILTER_LATE)
        fail(error, ERR_INVALID,
             "the filter ran past the limit of %d s; narrow it, or use per_page", FILTER_SECONDS);
    return *accepted || verdict == FILTER_REJECTS ||
           fail_within(error, "failed to read result page");
}

void page_add(Page *page, const char *token, const char *json)
{
    Reply *reply = page->call->reply;
    page->full = page->size && page->count == page->size;
    if (page->full) {
        reply_header(reply, "X-Nomad-Nexttoken", token);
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

void page_watch(const Page *page, const char *table)
{
    const Call *call = page->call;
    if (!call->namespaces)
        reply_watch(call->reply, "%s", table);
    for (char **name = call->namespaces; name && *name; name++)
        reply_watch(call->reply, "%s/namespace/%s", table, *name);
}
