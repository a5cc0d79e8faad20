/* Listing allocations. */
#include "api/route.h"
#include "model/window.h"

typedef struct {
    const char *namespace; /* NULL for all */
    Window window;
    int64_t page_size; /* 0 for no limit */
    bool task_states, resources;
} Listing;

static bool read_listing(const Request *request, Listing *listing, GError **error)
{
    const char *namespace = request_text(request, "namespace", "default");
    *listing = (Listing){.namespace = g_str_equal(namespace, "*") ? NULL : namespace,
                         .page_size = plan_page_size(request),
                         .task_states = true};
    if (!request_bool(request, "resources", &listing->resources, error) ||
        !request_bool(request, "task_states", &listing->task_states, error))
        return false;

    return window_open(&listing->window, request_text(request, "prefix", ""),
                       g_str_equal(request_text(request, "reverse", ""), "true"),
                       request_text(request, "next_token", ""), error) ||
           fail_within(error, "alloc lookup failed");
}

/* One row more than a page, to name the next one. */
static Rows *fetch(Db *db, const Listing *listing, GError **error)
{
    const Window *window = &listing->window;
    return db_call(db, "api.alloc_list",
                   DB_ARGS(listing->namespace, DB_BOOL(window->by_id), DB_BOOL(window->backwards),
                           DB_INT(window->first.index), window->first.id.text,
                           DB_INT(window->last.index), window->last.id.text, window->loose_token,
                           listing->page_size ? DB_INT(listing->page_size + 1) : NULL,
                           DB_BOOL(listing->task_states), DB_BOOL(listing->resources)),
                   error);
}

static bool list_allocs(Call *call, GError **error)
{
    Listing listing;
    if (!read_listing(call->request, &listing, error))
        return false;
    g_autoptr(Rows) rows = fetch(call->db, &listing, error);
    if (!rows)
        return false;

    reply_read_at(call->reply, rows_int(rows, 0, "index"));
    if (listing.namespace)
        reply_watch(call->reply, "allocs/namespace/%s", listing.namespace);
    else
        reply_watch(call->reply, "allocs");

    int last = rows_count(rows) - 1;
    if (listing.page_size && last > listing.page_size) {
        g_autofree char *token = window_token(&listing.window, rows_int(rows, last, "index"),
                                              rows_text(rows, last, "id"));
        reply_header(call->reply, "X-Nomad-Nexttoken", token);
        last--;
    }

    reply_json(call->reply, "[");
    for (int row = 1; row <= last; row++) {
        reply_json(call->reply, row > 1 ? "," : "");
        reply_json(call->reply, rows_text(rows, row, "stub"));
    }
    reply_json(call->reply, "]");
    return true;
}

const Route alloc_list_routes[] = {
    {HTTP_GET, "/v1/allocations", list_allocs, {NEED_MANAGEMENT}},
    {0},
};
