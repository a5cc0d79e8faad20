#include "api/store/signing_keys.h"

#include "base/clock.h"
#include "base/log.h"
#include "model/identity/signed_token.h"

#define MOST_GRACE HOUR

int64_t signing_keys_notice(const ApiOptions *options)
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
    const int64_t notice = signing_keys_notice(options);
    g_autoptr(Rows) row = db_call(db, "api.signing_key_is_due", DB_ARGS(DB_INT(notice)), error);
    if (!row || !rows_bool(row, 0, "is_due"))
        return row != NULL;
    g_autoptr(Rows) added = add_key(options, db, 0, DB_INT(notice), error);
    g_autoptr(Json) body = added ? js_parse(rows_text(added, 0, "body")) : NULL;
    if (body)
        log_info("published a signing key", "key", js_string(js_member(body, "Key"), "KeyID"));
    return added != NULL;
}

bool signing_keys_prepare(const ApiOptions *options, Db *db, GError **error)
{
    g_autoptr(Rows) active = db_call(db, "api.signing_key_active", DB_NO_ARGS, error);
    return active && (rows_text(active, 0, "id") || add_key_if_due(options, db, error));
}

Rows *signing_keys_rotate(const ApiOptions *options, Db *db, int64_t publish_time, GError **error)
{
    return add_key(options, db, publish_time, NULL, error);
}

bool signing_keys_maintain(const void *data, Db *db, int64_t *pause, GError **error)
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

const char *signing_keys_stored_id(const char *key_id)
{
    return g_str_equal(key_id, HS256_KEY_ID) ? NULL : key_id;
}

Secret *signing_keys_active(const ApiOptions *options, Db *db, char **key_id, GError **error)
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
