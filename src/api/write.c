#include "api/write.h"

Json *write_body(const Call *call, const Shape *shape, GError **error)
{
    g_autoptr(Json) body = request_json(call->request, error);
    return body && shape_check(shape, body, error) ? shape_project(shape, body) : NULL;
}

bool write_without_answer(Call *call, const char *function, DbArgs args, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, function, args, error);
    if (row)
        reply_written_at(call->reply, rows_int(row, 0, "index"));
    return row != NULL;
}
