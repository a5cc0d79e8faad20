#include "api/keyring.h"

#include "api/listing.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "model/token_signing.h"

#include <string.h>

enum { MOST_REMEMBERED = 20000 };

/* A token's digest to its claims, as text. No key is ever withdrawn, so a verdict stays true. */
static GHashTable *verified;
static GMutex verified_lock;

static Rows *add_key(const ApiOptions *options, Db *db, int64_t publish_time, bool only_first,
                     GError **error)
{
    g_autoptr(KeyPair) pair = key_pair_generate();

    /* libjwt and json-c export the same names, and linked the wrong way they break each other. */
    g_autoptr(Json) claims = js_parse("{\"sub\":\"self-test\"}");
    g_autoptr(Secret) token = token_sign(claims, pair->id.text, pair->private_pem, NULL);
    g_autoptr(Json) again = token ? token_verify(token, pair->id.text, pair->public_pem) : NULL;
    if (!json_object_equal(claims, again)) {
        fail(error, ERR_INTERNAL,
             "libjwt cannot verify what it signs; link json-c as a shared library");
        return NULL;
    }

    g_autofree char *place = g_strconcat("signing key/", pair->id.text, NULL);
    g_autofree char *sealed = shared_key_seal(options->key, place, pair->private_pem, error);
    return sealed ? db_call(db, "api.signing_key_add",
                            DB_ARGS(pair->id.text, js_text(pair->jwk), pair->public_pem, sealed,
                                    DB_INT(publish_time), DB_BOOL(only_first)),
                            error)
                  : NULL;
}

bool keyring_prepare(const ApiOptions *options, Db *db, GError **error)
{
    g_autoptr(Rows) active = db_call(db, "api.signing_key_active", DB_NO_ARGS, error);
    if (!active || rows_text(active, 0, "id"))
        return active != NULL;
    g_autoptr(Rows) added = add_key(options, db, 0, true, error);
    return added != NULL;
}

Secret *keyring_active(const ApiOptions *options, Db *db, char **key_id, GError **error)
{
    if (options->identity_secret) {
        *key_id = g_strdup(HS256_KEY_ID);
        return g_strdup(options->identity_secret);
    }
    g_autoptr(Rows) row = db_call(db, "api.signing_key_active", DB_NO_ARGS, error);
    if (row && !(*key_id = g_strdup(rows_text(row, 0, "id"))))
        fail(error, ERR_UNAVAILABLE,
             "there is no signing key; run `nomad operator root keyring rotate`");
    if (!row || !*key_id)
        return NULL;
    g_autofree char *place = g_strconcat("signing key/", *key_id, NULL);
    return shared_key_open(options->key, place, rows_text(row, 0, "sealed_pem"), error);
}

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

Json *keyring_verify(const ApiOptions *options, Db *db, const char *token, GError **error)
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
        id_parse(js_string(claims, "nomad_allocation_id"), &(Id){0}, NULL))
        return g_steal_pointer(&claims);
    fail(error, ERR_DENIED, "Permission denied");
    return NULL;
}

static bool rotate(Call *call, GError **error)
{
    int64_t publish_time = 0;
    if (!g_ascii_string_to_signed(request_text(call->request, "publish_time", "0"), 10, 0,
                                  INT64_MAX, &publish_time, NULL))
        return fail(error, ERR_INVALID, "invalid publish_time: it takes nanoseconds since 1970");
    g_autoptr(Rows) row = add_key(call->options, call->db, publish_time, false, error);
    if (!row)
        return false;
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    reply_json(call->reply, rows_text(row, 0, "body"));
    return true;
}

static bool list_keys(Call *call, GError **error)
{
    reply_watch(call->reply, "signing_keys");
    return listing_one(call, "api.signing_key_list", DB_ARGS("false"), "", error);
}

static bool get_jwks(Call *call, GError **error)
{
    reply_watch(call->reply, "signing_keys");
    reply_header(call->reply, "Cache-Control", "max-age=900");
    return listing_one(call, "api.signing_key_list", DB_ARGS("true"), "", error);
}

static bool get_discovery(Call *call, GError **error)
{
    const char *issuer = call->options->identities.issuer;
    if (!issuer)
        return fail(error, ERR_NOT_FOUND, "OIDC Discovery endpoint disabled: set oidc-issuer");
    g_autofree char *keys = g_build_path("/", issuer, ".well-known/jwks.json", NULL);
    g_autoptr(Json) body = js_parse(
        "{\"id_token_signing_alg_values_supported\":[\"RS256\",\"EdDSA\"],"
        "\"response_types_supported\":[\"code\"],\"subject_types_supported\":[\"public\"]}");
    js_set_string(body, "issuer", issuer);
    js_set_string(body, "jwks_uri", keys);
    reply_json(call->reply, js_text(body));
    return true;
}

const Route keyring_routes[] = {
    {HTTP_GET, "/.well-known/jwks.json", get_jwks, {NEED_NOTHING}},
    {HTTP_GET, "/.well-known/openid-configuration", get_discovery, {NEED_NOTHING}},
    {HTTP_GET, "/v1/operator/keyring/keys", list_keys, {NEED_SCOPE, .scope = SCOPE_OPERATOR}},
    {HTTP_WRITE,
     "/v1/operator/keyring/rotate",
     rotate,
     {NEED_SCOPE, .scope = SCOPE_OPERATOR, .level = LEVEL_WRITE},
     .unordered = true},
    {0},
};
