#include "api/auth/identity_verifier.h"

#include "base/clock.h"
#include "base/metrics.h"
#include "model/identity/signed_token.h"

#include <string.h>

enum { MOST_REMEMBERED = 20000 };

/* A token's digest to its claims, as text. A signature that was right stays right, whatever becomes
 * of its key. */
static GHashTable *verified;
static GMutex verified_lock;

static Json *recall(const Digest *digest)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&verified_lock);
    const char *claims = verified ? g_hash_table_lookup(verified, digest->hex) : NULL;
    return claims ? js_parse(claims) : NULL;
}

static void remember(const Digest *digest, Json *claims)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&verified_lock);
    if (!verified)
        verified = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
    if (g_hash_table_size(verified) >= MOST_REMEMBERED)
        g_hash_table_remove_all(verified);
    g_hash_table_insert(verified, g_strdup(digest->hex), g_strdup(js_text(claims)));
}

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

Json *verifier_check(const ApiOptions *options, Db *db, const char *token, GError **error)
{
    const Digest digest = digest_of(token, strlen(token));
    g_autoptr(Json) claims = recall(&digest);
    if (!claims) {
        if (!check_signature(options, db, token, &claims, error))
            return NULL;
        if (claims)
            remember(&digest, claims);
    }
    if (claims && token_is_current(claims, clock_now()) &&
        token_is_for(claims, IDENTITY_AUDIENCE) &&
        id_parse(js_string(claims, "nomad_allocation_id"), &(Id){0}, NULL))
        return g_steal_pointer(&claims);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}
