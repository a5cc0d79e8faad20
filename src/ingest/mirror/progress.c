#include "ingest/mirror/progress.h"

#include "base/json/tree.h"

static char **read_names(const char *json)
{
    g_autoptr(Json) names = js_parse(json);
    char **read = names ? g_new0(char *, js_length(names) + 1) : NULL;
    for (size_t i = 0; read && i < js_length(names); i++)
        read[i] = g_strdup(js_as_string(js_item(names, i)));
    return read;
}

bool progress_load(Progress *progress, Db *db, GError **error)
{
    g_autoptr(Rows) rows = db_call(db, "api.mirror_progress", DB_NO_ARGS, error);
    if (!rows)
        return false;
    const int64_t cursor = rows_count(rows) ? rows_int(rows, 0, "cursor") : 0;
    *progress = (Progress){cursor, cursor, cursor, .is_next_break_hard = true};
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        TableProgress *table = &progress->tables[id];
        *table = (TableProgress){.index = -1, .through = -1};
        for (int row = 0; row < rows_count(rows); row++)
            if (!g_strcmp0(rows_text(rows, row, "name"), topic_name(tables[id].topic)))
                *table =
                    (TableProgress){rows_int(rows, row, "index"), rows_int(rows, row, "through"),
                                    rows_int(rows, row, "floor"),
                                    .held = read_names(rows_text(rows, row, "namespaces"))};
        table->must_compare = table->index < 0;
    }
    return true;
}

void progress_clear(Progress *progress)
{
    for (TableId id = 0; id < TABLE_COUNT; id++)
        g_clear_pointer(&progress->tables[id].held, g_strfreev);
}

bool progress_save(Progress *progress, Db *db, bool with_cursor, GError **error)
{
    g_autoptr(Json) raised = json_object_new_array();
    for (TableId id = 0; id < TABLE_COUNT; id++) {
        TableProgress *table = &progress->tables[id];
        if (!table->is_unsaved)
            continue;
        Json *row = js_append(raised, json_object_new_object());
        js_set_string(row, "name", topic_name(tables[id].topic));
        js_set_int(row, "index", table->index);
        /* A job or a node that an event has touched may not be fetched yet. */
        js_set_int(row, "through", MIN(progress_through(progress, id), table->index));
        js_set_int(row, "floor", table->floor);
        js_set_bool(row, "is_ahead", table->newest > table->index);
        table->is_unsaved = false;
    }
    return (!with_cursor && !js_length(raised)) ||
           db_perform(db, "api.mirror_advance",
                      DB_ARGS(with_cursor ? DB_INT(progress->cursor) : NULL, js_text(raised)),
                      error);
}

int64_t progress_through(const Progress *progress, TableId id)
{
    const TableProgress *table = &progress->tables[id];
    return table->through >= progress->last_break && !table->must_compare
               ? MAX(table->through, progress->cursor)
               : table->through;
}

void progress_break(Progress *progress, int64_t at, bool is_hard)
{
    for (TableId id = 0; id < TABLE_COUNT; id++)
        progress->tables[id].through = progress_through(progress, id);
    progress->last_break = MAX(progress->last_break, at);
    if (is_hard)
        progress->last_hard_break = progress->last_break;
}

void progress_pass(Progress *progress, int64_t batch, bool is_break)
{
    if (batch > progress->cursor + 1)
        progress_break(progress, batch - 1, progress->is_next_break_hard);
    if (is_break)
        progress_break(progress, batch, true);
    progress->is_next_break_hard = false;
    progress->cursor = MAX(progress->cursor, batch);
}

bool progress_may_lag(const Progress *progress, TableId id)
{
    const TableProgress *table = &progress->tables[id];
    return table->is_large && !table->must_compare && table->through >= progress->last_hard_break;
}

void progress_raise(Progress *progress, TableId id, int64_t index)
{
    TableProgress *table = &progress->tables[id];
    if (index > table->index && !table->must_compare) {
        table->index = index;
        table->is_unsaved = true;
    }
}

void progress_raise_to_announced(Progress *progress, TableId id)
{
    const int64_t limit =
        progress_may_lag(progress, id) ? progress->cursor : progress_through(progress, id);
    if (progress->tables[id].announced <= limit)
        progress_raise(progress, id, progress->tables[id].announced);
}
