#include "api/auth/identity_verifier.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "model/identity/signed_token.h"

/* Leaves `claims` NULL for a token that is not genuine. */
static bool check_signature(const ApiOptions *options, Db *db, const char *token, Json **claims,
                            GError **error)
{
    g_autofree char *key_id = token_key_id(token);
    const bool is_shared = !g_strcmp0(key_id, HS256_KEY_ID);
    if (!is_shared && (!key_id || !id_parse(key_id, &(Id){0}, NULL)))
        return true;
    g_autoptr(Rows) row =
        is_shared ? NULL : db_call(db, "api.signing_key_public", DB_ARGS(key_id), error);
    if (!is_shared && !row)
        return false;
    metric_add(METRIC_SIGNATURE_CHECKS, 1);
    *claims =
        token_verify(token, key_id, row ? rows_text(row, 0, "pem") : options->identity_secret);
    return true;
}

Json *identity_verify(const ApiOptions *options, Db *db, const char *token, GError **error)
{
    /* A signature that was right stays right, whatever becomes of its key. */
    g_autoptr(Json) claims = memo_recall(options->verified_identities, token);
    if (!claims) {
        if (!check_signature(options, db, token, &claims, error))
            return NULL;
        if (claims)
            memo_remember(options->verified_identities, token, claims, 0);
    }
    if (claims && token_is_current(claims, clock_now()) &&
        token_is_for(claims, IDENTITY_AUDIENCE) &&
        id_parse(js_string(claims, "nomad_allocation_id"), &(Id){0}, NULL))
        return g_steal_pointer(&claims);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}
