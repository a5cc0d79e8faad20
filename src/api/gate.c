#include "api/gate.h"

#include <string.h>

static bool deny(GError **error)
{
    return fail(error, ERR_DENIED, "Permission denied");
}

bool gate_admit(Call *call, const Route *route, GError **error)
{
    const char *token = call->request->token;
    if (route->access == ACCESS_PUBLIC)
        return true;
    if (!token)
        return deny(error);

    const Digest digest = digest_of(token, strlen(token));
    g_autoptr(Rows) row = db_call(call->db, "api.token_resolve", DB_ARGS(digest.hex), error);
    if (!row)
        return false;
    if (!rows_bool(row, 0, "management"))
        return deny(error);

    reply_watch(call->reply, "token/%s", rows_text(row, 0, "accessor_id"));
    return true;
}
