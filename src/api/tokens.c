/* ACL tokens. A secret is made here, shown once, and stored only as its digest. */
#include "api/route.h"
#include "base/id.h"

static bool bootstrap(Call *call, GError **error)
{
    const Id secret = id_random();
    const Digest digest = digest_of(secret.text, ID_LENGTH);
    g_autoptr(Rows) row = db_call(call->db, "api.token_bootstrap", DB_ARGS(digest.hex), error);
    if (!row)
        return false;

    g_autoptr(Json) token = js_parse(rows_text(row, 0, "body"));
    js_set_string(token, "SecretID", secret.text);
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    reply_json(call->reply, js_text(token));
    return true;
}

const Route token_routes[] = {
    {HTTP_WRITE, "/v1/acl/bootstrap", bootstrap, {NEED_NOTHING}},
    {0},
};
