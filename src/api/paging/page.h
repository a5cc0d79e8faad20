/* One page of a list, as `per_page`, `filter`, `prefix`, `reverse` and `next_token` ask for it. */
#pragma once
#include "api/route.h"
#include "model/filter/filter.h"
#include "model/paging/cursor.h"

typedef struct {
    Call *call;
    Filter *filter; /* NULL if there is none */
    int64_t size;   /* 0 for no limit */
    int64_t count;  /* of rows so far */
    bool full;      /* it has its rows and the next page's token, and takes no more */
    int64_t deadline;
} Page;

/* `g_auto(Page) page = {0};` */
void page_clear(Page *page);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Page, page_clear)

/* `shape` is what a filter sees. */
G_GNUC_WARN_UNUSED_RESULT bool page_open(Page *page, Call *call, const Shape *shape,
                                         GError **error);

/* Reads the cursor of a list of records with ids. `kind` is for errors: "alloc". */
G_GNUC_WARN_UNUSED_RESULT
bool page_cursor(const Page *page, const char *kind, Cursor *cursor, GError **error);

/* Has the database find where a loose token starts among the allocations. */
G_GNUC_WARN_UNUSED_RESULT
bool page_seek(const Page *page, Cursor *cursor, GError **error);

/* As the type api.list_range. */
char *page_cursor_text(const Cursor *cursor);

/* Between the batches of a long search. Moves it to the slow lane, and there keeps the deadline. */
G_GNUC_WARN_UNUSED_RESULT bool page_go_on(const Page *page, GError **error);

/* Whether the filter lets a record in. Keeps the deadline as page_go_on does. */
G_GNUC_WARN_UNUSED_RESULT
bool page_test(Page *page, const Json *record, bool *accepted, GError **error);

/* Adds a row, or if the page has enough, names it as the start of the next page. */
void page_add(Page *page, const char *token, const char *json);

/* Names the start of the next page. */
void page_end_before(Page *page, const char *token);

/* Ends the reply's array. */
void page_close(Page *page);

/* Watches a topic such as TOPIC_ALLOCS_IN_NAMESPACE in each of the call's namespaces. */
void page_watch(const Call *call, Topic in_namespace);
