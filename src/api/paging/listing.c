#include "api/paging/listing.h"

#include "api/paging/page.h"

enum { BATCH_ROWS = 250 };

static Rows *fetch(const Page *page, const Listing *listing, const char *start, int size,
                   GError **error)
{
    const Call *call = page->call;
    g_autofree char *namespaces = db_format_array((const char *const *)call->namespaces);
    g_autofree char *sql = g_strdup_printf(
        "SELECT * FROM %s(api.listing($1, $2, $3, $4, $5, $6, $7))", listing->function);
    const bool backwards = g_str_equal(request_text(call->request, "reverse", ""), "true");
    return db_query(call->db, sql,
                    DB_ARGS(namespaces, request_text(call->request, "prefix", ""), start,
                            DB_BOOL(backwards), DB_INT(size), DB_BOOL(page->filter),
                            listing->options ? js_text(listing->options) : "{}"),
                    error);
}

static bool offer(Page *page, const Listing *listing, const Rows *rows, int row, GError **error)
{
    const char *body = rows_text(rows, row, "body"), *whole = rows_text(rows, row, "record");
    g_autoptr(Json) record =
        page->filter || listing->may_show ? js_parse(whole ? whole : body) : NULL;
    if (listing->may_show && !listing->may_show(page->call, record))
        return true;
    bool accepted = false;
    if (!page_test(page, record, &accepted, error))
        return false;
    if (accepted)
        page_add(page, rows_text(rows, row, "token"), body);
    return true;
}

/* A batch has the index in its first row, and one row too many: the start of the next. */
static bool fill(Page *page, const Listing *listing, GError **error)
{
    const int size = page->size && !page->filter && !listing->may_show
                         ? (int)MIN(page->size + 1, BATCH_ROWS)
                         : BATCH_ROWS;
    g_autofree char *start = g_strdup(request_text(page->call->request, "next_token", ""));
    for (;;) {
        g_autoptr(Rows) rows = fetch(page, listing, start, size + 1, error);
        if (!rows)
            return false;
        reply_read_at(page->call->reply, rows_int(rows, 0, "index"));
        for (int row = 1; row <= size && row < rows_count(rows) && !page->full; row++)
            if (!offer(page, listing, rows, row, error))
                return false;
        if (page->full || rows_count(rows) <= size + 1)
            return true;
        if (page->filter && !page_go_on(page, error))
            return false;
        g_free(start);
        start = g_strdup(rows_text(rows, size + 1, "token"));
    }
}

bool listing_answer(Call *call, const Listing *listing, GError **error)
{
    g_auto(Page) page = {0};
    if (!page_open(&page, call, listing->shape, error))
        return false;
    g_autoptr(DbTransaction) snapshot = db_begin(call->db, DB_SNAPSHOT, error);
    if (!snapshot || !fill(&page, listing, error))
        return false;
    page_close(&page);
    return true;
}

bool listing_option(const Call *call, const char *name, Json *options, GError **error)
{
    bool wanted = false;
    if (!request_bool(call->request, name, &wanted, error))
        return false;
    if (wanted)
        js_set_bool(options, name, true);
    return true;
}

bool listing_one(Call *call, const char *function, DbArgs args, const char *missing, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, function, args, error);
    if (!row)
        return false;
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    if (!rows_text(row, 0, "body"))
        return fail(error, ERR_NOT_FOUND, "%s", missing);
    reply_json(call->reply, rows_text(row, 0, "body"));
    return true;
}
