#include "api/lookup.h"

/* An imported record keeps Nomad's index, which may be below one that the client got from us before
 * the import, with a 404. That client has not seen the record, and must not wait. */
static bool notice_import(Call *call, const Rows *record, GError **error)
{
    const int64_t given = call->plan->index;
    if (given <= rows_int(record, 0, "index") || given >= rows_int(record, 0, "written_index"))
        return true;

    g_autoptr(Rows) row = db_call(call->db, "api.index_is_ours", DB_ARGS(DB_INT(given)), error);
    call->reply->unseen = row && rows_bool(row, 0, "ours");
    return row != NULL;
}

bool lookup_by_id(Call *call, const Lookup *lookup, GError **error)
{
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    g_autoptr(Rows) row = db_call(call->db, lookup->function, DB_ARGS(id, call->namespace), error);
    if (!row)
        return false;

    /* Before the 404: a client may wait for the record to appear. */
    const char *body = rows_text(row, 0, "body");
    if (!call->concealed)
        reply_watch(call->reply, "%s/%s", lookup->kind, id);
    reply_read_at(call->reply, rows_int(row, 0, body ? "index" : "missing_index"));
    if (!body)
        return fail(error, ERR_NOT_FOUND, "%s not found", lookup->kind);

    reply_json(call->reply, body);
    return notice_import(call, row, error);
}
