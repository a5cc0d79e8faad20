#include "api/lookup.h"

#include "base/id.h"

bool lookup_by_id(Call *call, const Lookup *lookup, GError **error)
{
    Id id;
    if (!id_parse(call->subject, &id, error))
        return fail_within(error, "%s lookup failed", lookup->kind);

    g_autoptr(Rows) row = db_call(call->db, lookup->function, DB_ARGS(id.text), error);
    if (!row)
        return false;

    /* Before the 404: a client may wait for the record to appear. */
    const char *body = rows_text(row, 0, "body");
    reply_watch(call->reply, "%s/%s", lookup->kind, id.text);
    reply_read_at(call->reply, rows_int(row, 0, body ? "index" : "missing_index"));
    if (!body)
        return fail(error, ERR_NOT_FOUND, "%s not found", lookup->kind);

    reply_json(call->reply, body);
    return true;
}
