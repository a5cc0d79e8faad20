#include "api/routes/keyring.h"

#include "api/paging/listing.h"
#include "base/clock.h"
#include "base/log.h"
#include "model/identity/signed_token.h"

#define MOST_JWKS_AGE (15 * MINUTE)
#define MOST_GRACE HOUR

/* How long a key is published before it signs. */
static int64_t notice_of(const ApiOptions *options)
{
    return options->key_rotation / 2;
}

/* `notice` is NULL for a key that an operator asks for: see api.signing_key_add. */
static Rows *add_key(const ApiOptions *options, Db *db, int64_t publish_time, const char *notice,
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
                                    DB_INT(publish_time), notice),
                            error)
                  : NULL;
}

static bool add_key_if_due(const ApiOptions *options, Db *db, GError **error)
{
    const int64_t notice = notice_of(options);
    g_autoptr(Rows) row = db_call(db, "api.signing_key_is_due", DB_ARGS(DB_INT(notice)), error);
    if (!row || !rows_bool(row, 0, "is_due"))
        return row != NULL;
    g_autoptr(Rows) added = add_key(options, db, 0, DB_INT(notice), error);
    g_autoptr(Json) body = added ? js_parse(rows_text(added, 0, "body")) : NULL;
    if (body)
        log_info("published a signing key", "key", js_string(js_member(body, "Key"), "KeyID"));
    return added != NULL;
}

bool keyring_prepare(const ApiOptions *options, Db *db, GError **error)
{
    g_autoptr(Rows) active = db_call(db, "api.signing_key_active", DB_NO_ARGS, error);
    return active && (rows_text(active, 0, "id") || add_key_if_due(options, db, error));
}

bool keyring_maintain(const void *data, Db *db, int64_t *pause, GError **error)
{
    const ApiOptions *options = data;
    *pause = MIN(options->key_rotation / 16, MINUTE);
    if (!options->key)
        return true;
    const int64_t grace = MIN(options->key_rotation / 4, MOST_GRACE);
    g_autoptr(Rows) retired = db_call(db, "api.signing_keys_retire", DB_ARGS(DB_INT(grace)), error);
    for (int row = 0; retired && row < rows_count(retired); row++)
        log_info("retired a signing key that no token needs", "key",
                 rows_text(retired, row, "key_id"));
    return retired && add_key_if_due(options, db, error) &&
           db_perform(db, "api.signing_key_uses_prune", DB_NO_ARGS, error);
}

const char *keyring_stored_id(const char *key_id)
{
    return g_str_equal(key_id, HS256_KEY_ID) ? NULL : key_id;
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

static bool rotate(Call *call, GError **error)
{
    int64_t publish_time = 0;
    if (!g_ascii_string_to_signed(request_text(call->request, "publish_time", "0"), 10, 0,
                                  INT64_MAX, &publish_time, NULL))
        return fail(error, ERR_INVALID, "invalid publish_time: it takes nanoseconds since 1970");
    g_autoptr(Rows) row = add_key(call->options, call->db, publish_time, NULL, error);
    if (!row)
        return false;
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    reply_json(call->reply, rows_text(row, 0, "body"));
    return true;
}

/* Nomad 1.6 has no `force`, and removes a key that is in use. Later CLIs always send it. */
static bool remove_key(Call *call, GError **error)
{
    bool is_forced = true;
    Id id;
    if (!request_bool(call->request, "force", &is_forced, error))
        return false;
    if (!*call->subject)
        return fail(error, ERR_INVALID, "root key ID is required");
    if (!id_parse(call->subject, &id, NULL))
        return fail(error, ERR_NOT_FOUND,
                    "root key not found; give the whole ID, as `keyring list -verbose` shows it");
    g_autoptr(Rows) row =
        db_call(call->db, "api.signing_key_remove", DB_ARGS(id.text, DB_BOOL(is_forced)), error);
    if (!row)
        return false;
    log_info("removed a signing key", "key", id.text, "accessor", call->caller->accessor_id);
    g_autofree char *body = g_strdup_printf("{\"Index\":%s}", rows_text(row, 0, "index"));
    reply_written_at(call->reply, rows_int(row, 0, "index"));
    reply_json(call->reply, body);
    return true;
}

static bool list_keys(Call *call, GError **error)
{
    reply_watch(call->reply, TOPIC_SIGNING_KEYS, NULL);
    return listing_one(call, "api.signing_key_list", DB_ARGS("false"), "", error);
}

static bool get_jwks(Call *call, GError **error)
{
    reply_watch(call->reply, TOPIC_SIGNING_KEYS, NULL);
    /* A cached copy must be gone before a key that it lacks begins to sign. */
    g_autofree char *lifetime = g_strdup_printf(
        "max-age=%d", (int)(MIN(notice_of(call->options) / 2, MOST_JWKS_AGE) / SECOND));
    reply_header(call->reply, "Cache-Control", lifetime);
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
    {HTTP_GET,
     "/v1/operator/keyring/keys",
     list_keys,
     {NEED_SCOPE, .scope = SCOPE_OPERATOR, .level = LEVEL_KEYRING_READ}},
    {HTTP_WRITE,
     "/v1/operator/keyring/rotate",
     rotate,
     {NEED_SCOPE, .scope = SCOPE_OPERATOR, .level = LEVEL_KEYRING_ROTATE},
     .unordered = true},
    {HTTP_DELETE,
     "/v1/operator/keyring/key/{id}",
     remove_key,
     {NEED_SCOPE, .scope = SCOPE_OPERATOR, .level = LEVEL_KEYRING_DELETE}},
    {0},
};
