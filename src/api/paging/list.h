/* The list engine. It reads `prefix`, `per_page`, `next_token`, `reverse` and `filter`, takes rows
 * from a source until the page is full, and moves a long search to the slow lane.
 *
 * Most lists are a SQL function, and need only listing.h. */
#pragma once
#include "api/call.h"
#include "model/filter/filter.h"
#include "model/paging/cursor.h"

typedef enum {
    LIST_BY_KEY,   /* the source makes and reads its own tokens */
    LIST_BY_INDEX, /* oldest first, or by id under a prefix; see cursor.h */
    LIST_UNPAGED,  /* as in Nomad, it takes `prefix` and ignores the other parameters */
} ListOrder;

/* What the engine must know of a resource. */
typedef struct {
    const Shape *shape; /* of the record that a filter sees */
    ListOrder order;
    const char *noun; /* with LIST_BY_INDEX, for the error of a bad prefix: "alloc" */
    bool (*may_show)(const Caller *caller, const Json *record); /* NULL to show all */
} ListKind;

/* One request for a list. `g_auto(List) list = {0};` */
typedef struct {
    Call *call;
    const ListKind *kind;
    const char *const *namespaces; /* those that the source may read; NULL for all */
    const Caller *caller;          /* for `may_show` */
    const char *prefix;            /* "" for none */
    bool reverse;
    size_t per_page; /* 0 for no limit */
    Filter *filter;  /* NULL for none */
    int64_t deadline;

    /* Where the next batch starts. */
    char *start;   /* the token of its first row, or "" */
    Cursor cursor; /* with LIST_BY_INDEX */

    bool is_in_snapshot;
    size_t count; /* of the rows on the page so far */
} List;

void list_clear(List *list);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(List, list_clear)

typedef struct {
    size_t count;
    bool has_more; /* the row at `count` starts the next batch; only its token is asked for */
} ListBatch;

/* Where a list's rows come from. Each function gets `data`, and `row` counts within the last batch.
 * The source gives the reply its rows, with commas between, and its index. */
typedef struct {
    void *data;

    /* The first batch is sure to hold the page. That saves the two calls of a snapshot. */
    bool needs_one_batch;

    bool (*fetch)(void *data, ListBatch *batch, GError **error);

    /* Lends the record of each row in turn, if there is a filter or `may_show`. It may give false
     * instead for one that equals the row before. NULL if the source applies the filter itself. */
    bool (*record)(void *data, size_t row, const Json **record);

    /* The `next_token` that starts a page at this row. The caller frees it. */
    char *(*token)(void *data, size_t row, GError **error);

    /* A source may send each row of the page as it is taken, or all of them at the end. Either may
     * be NULL. Outside a snapshot `send` may ask for RERUN_IN_SNAPSHOT, if nothing was sent. */
    void (*take)(void *data, size_t row);
    bool (*send)(void *data, GError **error);
} ListSource;

/* Reads the request's parameters. */
G_GNUC_WARN_UNUSED_RESULT
bool list_open(List *list, Call *call, const ListKind *kind, GError **error);

/* Answers with one page, and the token of the next. */
G_GNUC_WARN_UNUSED_RESULT bool list_send(List *list, const ListSource *source, GError **error);

/* Comes before work that may take long. In the quick lane it fails, to move the request to the slow
 * one; there it fails only past the deadline. */
G_GNUC_WARN_UNUSED_RESULT bool list_allow_long_search(const List *list, GError **error);

/* Watches a whole table, or a topic such as TOPIC_JOBS_IN_NAMESPACE in the call's namespaces. */
void list_watch(const Call *call, Topic topic);
