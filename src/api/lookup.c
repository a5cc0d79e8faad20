#include "api/lookup.h"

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
    return true;
}
