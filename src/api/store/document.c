#include "api/store/document.h"

bool document_send(Call *call, const Rows *row, const char *missing, GError **error)
{
    reply_read_at(call->reply, rows_int(row, 0, "index"));
    if (!rows_text(row, 0, "body"))
        return fail(error, ERR_NOT_FOUND, "%s", missing);
    reply_json(call->reply, rows_text(row, 0, "body"));
    return true;
}

bool document_answer(Call *call, const char *function, DbArgs args, const char *missing,
                     GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, function, args, error);
    return row && document_send(call, row, missing, error);
}
