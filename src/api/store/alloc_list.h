/* Finding the allocations of a page. The database narrows the search by its columns. Where that
 * does not settle a filter, it sends just the parts that the filter reads, and they are judged
 * here. */
#pragma once
#include "api/paging/page.h"

typedef struct {
    Page *page;
    Cursor cursor;
    PieceForm form;
    const char *member, *value; /* a column that must have this value; NULL for none */
} AllocQuery;

/* Gives the reply the page's stubs, its index and the next page's token, and watches what could
 * change them. */
G_GNUC_WARN_UNUSED_RESULT bool alloc_query_run(const AllocQuery *query, GError **error);
