#include "api/store/lookup.h"

/* An imported record keeps Nomad's index, which may be below one that the client got from us before
 * the import, with a 404. That client has not seen the record, and must not wait. */
static bool notice_import(Call *call, int64_t written_index, GError **error)
{
    const int64_t given = call->policy->index;
    if (given <= call->reply->index || given >= written_index)
        return true;

    g_autoptr(Rows) row = db_call(call->db, "api.index_is_ours", DB_ARGS(DB_INT(given)), error);
    call->reply->unseen = row && rows_bool(row, 0, "ours");
    return row != NULL;
}

/* A restore may take an imported record back from one of Nomad's indexes to an earlier one, and the
 * later need not lie in a gap. So a client that is ahead of the record, with an index from before a
 * gap that followed the record's last write, is given the end of that gap. */
static bool notice_restore(Call *call, int64_t written_index, GError **error)
{
    const int64_t given = call->policy->index;
    const bool is_imported = written_index > call->reply->index;
    if (!is_imported || given <= call->reply->index)
        return true;

    g_autoptr(Rows) row = db_call(call->db, "api.last_gap_end", DB_NO_ARGS, error);
    if (row && rows_int(row, 0, "index") > MAX(given, written_index))
        reply_read_at(call->reply, rows_int(row, 0, "index"));
    return row != NULL;
}

bool lookup_answer(Call *call, Topic kind, const Rows *records, int row, GError **error)
{
    /* Before the 404: a client may wait for the record to appear, or to come into its sight. */
    g_autofree char *id = g_ascii_strdown(call->subject, -1);
    const char *body = call->namespace ? rows_text(records, row, "body") : NULL;
    reply_watch(call->reply, kind, id);
    reply_read_at(call->reply, rows_int(records, row, body ? "index" : "missing_index"));
    if (!body)
        return fail(error, ERR_NOT_FOUND, "%s not found", topic_name(kind));

    reply_json(call->reply, body);
    if (call->policy->mirrored_tables) /* every index is Nomad's */
        return true;
    const int64_t written_index = rows_int(records, row, "written_index");
    call->reply->has_foreign_index = written_index > call->reply->index;
    return notice_import(call, written_index, error) && notice_restore(call, written_index, error);
}
