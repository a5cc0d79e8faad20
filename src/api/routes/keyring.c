/* The routes that publish, list, rotate and remove the keys of workload identities. */
#include "api/route.h"
#include "api/store/document.h"
#include "api/store/signing_keys.h"
#include "base/clock.h"
#include "base/id.h"
#include "base/log.h"

#define MOST_JWKS_AGE (15 * MINUTE)

static bool rotate(Call *call, GError **error)
{
    int64_t publish_time = 0;
    if (!g_ascii_string_to_signed(request_text(call->request, "publish_time", "0"), 10, 0,
                                  INT64_MAX, &publish_time, NULL))
        return fail(error, ERR_INVALID, "invalid publish_time: it takes nanoseconds since 1970");
    g_autoptr(Rows) row = signing_keys_rotate(call->options, call->db, publish_time, error);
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
    g_autoptr(Rows) row = db_call(call->db, "api.signing_key_list", DB_ARGS("false"), error);
    if (row)
        call->reply->good_until = rows_int(row, 0, "next_turn");
    return row && document_send(call, row, "", error);
}

static bool get_jwks(Call *call, GError **error)
{
    reply_watch(call->reply, TOPIC_SIGNING_KEYS, NULL);
    /* A cached copy must be gone before a key that it lacks begins to sign. */
    g_autofree char *lifetime = g_strdup_printf(
        "max-age=%d", (int)(MIN(signing_keys_notice(call->options) / 2, MOST_JWKS_AGE) / SECOND));
    reply_header(call->reply, "Cache-Control", lifetime);
    return document_answer(call, "api.signing_key_list", DB_ARGS("true"), "", error);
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
     .lane = LANE_QUICK},
    {HTTP_DELETE,
     "/v1/operator/keyring/key/{id}",
     remove_key,
     {NEED_SCOPE, .scope = SCOPE_OPERATOR, .level = LEVEL_KEYRING_DELETE}},
    {0},
};
