#include "api/lookup.h"

/* An imported record keeps Nomad's index, which may be below one that the client got from us before
 * the import, with a 404. That client has not seen the record, and must not wait. */
static bool notice_import(Call *call, int64_t written_index, GError **error)
{
    const int64_t given = call->plan->index;
    if (given <= call->reply->index || given >= written_index)
        return true;

    g_autoptr(Rows) row = db_call(call->db, "api.index_is_ours", DB_ARGS(DB_INT(given)), error);
    call->reply->unseen = row && rows_bool(row, 0, "ours");
    return row != NULL;
}

bool lookup_answer(Call *call, const char *kind, const Rows *records, int row, GError **error)
{
    /* Before the 404: a client may wait for the record to appear, or to come into its sight. */
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    const char *body = call->namespace ? rows_text(records, row, "body") : NULL;
    reply_watch(call->reply, "%s/%s", kind, id);
    reply_read_at(call->reply, rows_int(records, row, body ? "index" : "missing_index"));
    if (!body)
        return fail(error, ERR_NOT_FOUND, "%s not found", kind);

    reply_json(call->reply, body);
    return notice_import(call, rows_int(records, row, "written_index"), error);
}
