/* Listing allocations. */
#include "api/alloc_query.h"
#include "model/shapes.h"

static bool list_where(Call *call, const char *member, const char *value, GError **error)
{
    g_auto(Page) page = {0};
    AllocQuery query = {.page = &page, .task_states = true, .member = member, .value = value};
    if (!request_bool(call->request, "resources", &query.resources, error) ||
        !request_bool(call->request, "task_states", &query.task_states, error) ||
        !page_open(&page, call, &alloc_filter_shape, error) ||
        !page_window(&page, "alloc", &query.window, error) ||
        !request_bool(call->request, "collected", &query.window.with_collected, error) ||
        !page_seek(&page, &query.window, error))
        return false;

    g_autoptr(Rows) rows = alloc_query_run(&query, error);
    if (!rows)
        return false;

    reply_read_at(call->reply, rows_int(rows, 0, "index"));
    call->reply->index_table = "allocs";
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

static bool list_allocs(Call *call, GError **error)
{
    return list_where(call, NULL, NULL, error);
}

static bool list_of_job(Call *call, GError **error)
{
    return list_where(call, "JobID", call->subject, error);
}

static bool list_of_eval(Call *call, GError **error)
{
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    reply_watch(call->reply, "eval/%s", id);
    if (!call->namespace)
        return fail(error, ERR_NOT_FOUND, "eval not found");
    return list_where(call, "EvalID", id, error);
}

const Route alloc_list_routes[] = {
    {HTTP_GET,
     "/v1/allocations",
     list_allocs,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .cached = true,
     .in_mirror = MIRROR_ANSWERS},
    {HTTP_GET,
     "/v1/job/{id...}/allocations",
     list_of_job,
     {NEED_ACROSS_NAMESPACES, CAP_READ_JOB},
     .cached = true},
    {HTTP_GET, "/v1/evaluation/{id}/allocations", list_of_eval, {NEED_ON_EVAL, CAP_READ_JOB}},
    {0},
};
