/* Listing allocations. */
#include "api/alloc_query.h"
#include "model/shapes.h"

static bool list_allocs(Call *call, GError **error)
{
    g_auto(Page) page = {0};
    AllocQuery query = {.page = &page, .task_states = true};
    if (!request_bool(call->request, "resources", &query.resources, error) ||
        !request_bool(call->request, "task_states", &query.task_states, error) ||
        !page_open(&page, call, &alloc_filter_shape, error) ||
        !page_window(&page, "alloc", &query.window, error) ||
        !page_seek(&page, "allocs", &query.window, error))
        return false;

    g_autoptr(Rows) rows = alloc_query_run(&query, error);
    if (!rows)
        return false;

    reply_read_at(call->reply, rows_int(rows, 0, "index"));
    page_watch(&page, "allocs");
    for (int row = 1; row < rows_count(rows); row++) {
        g_autofree char *token = row > page.size && page.size
                                     ? window_token(&query.window, rows_int(rows, row, "index"),
                                                    rows_text(rows, row, "id"))
                                     : NULL;
        page_add(&page, token, rows_text(rows, row, "stub"));
    }
    page_close(&page);
    return true;
}

const Route alloc_list_routes[] = {
    {HTTP_GET, "/v1/allocations", list_allocs, {NEED_ACROSS_NAMESPACES, CAP_READ_JOB}},
    {0},
};
