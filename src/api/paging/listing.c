#include "api/paging/listing.h"

enum { BATCH_ROWS = 250 };

typedef struct {
    const Listing *listing;
    const List *list;
    const char *options;
    size_t batch_rows; /* 0 for the whole list */
    Rows *rows;        /* a first row with the index, and then the batch */
    Json *record;      /* of the row that was last tested, until that is taken */
} Source;

static void clear_source(Source *source)
{
    rows_free(source->rows);
    json_object_put(source->record);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Source, clear_source)

static const char *column(const Source *source, size_t row, const char *name)
{
    return rows_text(source->rows, (int)row + 1, name);
}

static Rows *call_function(const Source *source, GError **error)
{
    const List *list = source->list;
    const bool has_range = list->kind->order == LIST_BY_INDEX;
    const char *start = !has_range                 ? list->start
                        : list->cursor.loose_token ? list->cursor.loose_token
                                                   : "";
    g_autofree char *range = has_range ? cursor_range(&list->cursor) : NULL;
    g_autofree char *namespaces = db_format_array(list->namespaces);
    g_autofree char *sql =
        g_strdup_printf("SELECT * FROM %s(api.listing($1, $2, $3, $4, $5, $6, $7)%s)",
                        source->listing->function, has_range ? ", $8" : "");
    DbArgs args = DB_ARGS(namespaces, list->prefix, start, DB_BOOL(list->reverse),
                          source->batch_rows ? DB_INT((int64_t)source->batch_rows + 1) : NULL,
                          DB_BOOL(list->filter), source->options, range);
    args.count -= !has_range;
    return db_query(list->call->db, sql, args, error);
}

static TopicSet index_tables(const Listing *listing)
{
    TopicSet tables = 0;
    for (size_t i = 0; i < LISTING_MOST_TOPICS && listing->topics[i]; i++)
        tables |= TOPIC_BIT(topic_table(listing->topics[i]));
    return listing->index_tables ? listing->index_tables : tables;
}

static bool fetch_rows(void *data, ListBatch *batch, GError **error)
{
    Source *source = data;
    rows_free(source->rows);
    if (!(source->rows = call_function(source, error)))
        return false;
    reply_read_tables_at(source->list->call->reply, index_tables(source->listing),
                         rows_int(source->rows, 0, "index"));
    const size_t count = (size_t)rows_count(source->rows) - 1;
    batch->has_more = source->batch_rows && count > source->batch_rows;
    batch->count = count - batch->has_more;
    return true;
}

static Json *parse_record(const Source *source, size_t row)
{
    const char *text = column(source, row, "record");
    Json *record = js_parse(text ? text : column(source, row, "body"));
    if (source->listing->make_record)
        source->listing->make_record(record);
    return record;
}

static bool lend_record(void *data, size_t row, const Json **record)
{
    Source *source = data;
    json_object_put(source->record);
    *record = source->record = parse_record(source, row);
    return true;
}

static char *copy_token(void *data, size_t row, G_GNUC_UNUSED GError **error)
{
    return g_strdup(column(data, row, "token"));
}

static void send_row(void *data, size_t row)
{
    Source *source = data;
    Reply *reply = source->list->call->reply;
    if (source->list->count)
        reply_json(reply, ",");
    if (!source->listing->make_stub) {
        reply_json(reply, column(source, row, "body"));
        return;
    }

    g_autoptr(Json) stub =
        source->record ? g_steal_pointer(&source->record) : parse_record(source, row);
    source->listing->make_stub(stub);
    reply_json(reply, js_text(stub));
}

static bool read_flags(const Call *call, const Listing *listing, Json *options, GError **error)
{
    for (size_t i = 0; i < LISTING_MOST_FLAGS && listing->flags[i]; i++) {
        bool is_set = false;
        if (!request_bool(call->request, listing->flags[i], &is_set, error))
            return false;
        if (is_set)
            js_set_bool(options, listing->flags[i], true);
    }
    return true;
}

static bool send_rows(List *list, const Listing *listing, Json *options, GError **error)
{
    const bool is_unpaged = list->kind->order == LIST_UNPAGED;
    const bool is_short_page =
        list->per_page && list->per_page < BATCH_ROWS && !list->filter && !list->kind->may_show;
    g_auto(Source) source = {listing, list, js_text(options)};
    if (!is_unpaged)
        source.batch_rows = is_short_page ? list->per_page + 1 : BATCH_ROWS;
    return list_send(list,
                     &(ListSource){.data = &source,
                                   .needs_one_batch = is_unpaged || is_short_page,
                                   .fetch = fetch_rows,
                                   .record = lend_record,
                                   .token = copy_token,
                                   .take = send_row},
                     error);
}

bool listing_answer(Call *call, const Listing *listing, Json *options, GError **error)
{
    for (size_t i = 0; i < LISTING_MOST_TOPICS && listing->topics[i]; i++)
        list_watch(call, listing->topics[i]);

    g_autoptr(Json) all_options = options ? json_object_get(options) : json_object_new_object();
    g_auto(List) list = {0};
    if (!read_flags(call, listing, all_options, error) ||
        !list_open(&list, call, &listing->kind, error))
        return false;
    if (listing->ignores_prefix)
        list.prefix = "";
    if (!send_rows(&list, listing, all_options, error))
        return false;
    if (!list.count && listing->if_empty)
        g_string_assign(call->reply->body, listing->if_empty);
    return true;
}
