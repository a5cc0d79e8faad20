#include "api/body.h"

#include "base/json/cost.h"
#include "model/schema/shape_cost.h"

/* A null in a list of records becomes a whole record. */
static bool check_cost(const Call *call, const Shape *shape, const Json *body, GError **error)
{
    const size_t limit = request_tree_limit(call->request);
    return js_cost(body) + shape_cost(shape, body) <= limit ||
           fail(error, ERR_TOO_LARGE,
                "the body holds too many values: with the members that it leaves out, they need "
                "more than the limit of %zu MiB of memory",
                limit >> 20);
}

Json *body_parse(const Call *call, const Shape *shape, GError **error)
{
    g_autoptr(Json) body = request_json(call->request, error);
    return body && shape_check(shape, body, error) && check_cost(call, shape, body, error)
               ? shape_project(shape, body)
               : NULL;
}

bool write_without_answer(Call *call, const char *function, DbArgs args, GError **error)
{
    g_autoptr(Rows) row = db_call(call->db, function, args, error);
    if (row)
        reply_written_at(call->reply, rows_int(row, 0, "index"));
    return row != NULL;
}
