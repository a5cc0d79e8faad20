/* Signing workload identities for the node that runs them: docs/developing/node-protocol.md. */
#include "api/body.h"
#include "api/store/document.h"
#include "api/store/signing_keys.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "model/identity/signed_token.h"
#include "model/schema/shapes.h"

enum { MAX_BATCH = 256 };

typedef struct {
    const Call *call;
    Rows *subjects; /* see api.identity_subjects */
    Json *node;
    char *key_id;
    Secret *key;
} Signer;

static void clear_signer(Signer *signer)
{
    json_object_put(signer->node);
    rows_free(signer->subjects);
    g_free(signer->key_id);
    secret_free(signer->key);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Signer, clear_signer)

static bool load_subjects(Signer *signer, Json *names, GError **error)
{
    const Call *call = signer->call;
    g_autoptr(GPtrArray) ids = g_ptr_array_new();
    JS_EACH_ITEM (names, name) {
        Id id;
        if (!id_parse(js_string(name.value, "AllocID"), &id, error))
            return fail_within(error, "Identities[%zu].AllocID", name.position);
        js_set_string(name.value, "AllocID", id.text);
        g_ptr_array_add(ids, (char *)js_string(name.value, "AllocID"));
    }
    g_ptr_array_add(ids, NULL);
    g_autofree char *array = db_format_array((const char *const *)ids->pdata);
    const Rows *rows = signer->subjects =
        db_call(call->db, "api.identity_subjects", DB_ARGS(call->subject, array), error);
    if (!rows || !rows_count(rows))
        return rows && fail(error, ERR_DENIED, "Permission denied");

    reply_read_at(call->reply, rows_int(rows, 0, "index"));
    signer->node = js_parse(rows_text(rows, 0, "body"));
    return true;
}

/* Adds the token and its expiry to the name, or else a rejection. */
static bool sign_one(const Signer *signer, Json *name, const Json *alloc, GError **error)
{
    const char *rejection = NULL;
    g_autoptr(Json) claims = identity_claims(
        name, alloc, signer->node, &signer->call->options->identities, clock_now(), &rejection);
    if (!claims) {
        js_set_string(name, "Rejection", rejection);
        return true;
    }
    g_autoptr(Secret) token = token_sign(claims, signer->key_id, signer->key, error);
    if (!token)
        return false;
    js_set_string(name, "JWT", token);
    js_set_int(name, "IssuedAt", js_int(claims, "iat") * SECOND);
    js_set_int(name, "Expiration", js_int(claims, "exp") * SECOND);
    metric_add(METRIC_TOKENS_SIGNED, 1);
    return true;
}

/* Signs for the allocations that were found. Only one job is parsed at a time. */
static bool sign_found(const Signer *signer, const Json *names, GError **error)
{
    g_autoptr(Json) job = NULL;
    for (int row = 1; row < rows_count(signer->subjects); row++) {
        if (rows_text(signer->subjects, row, "job")) {
            json_object_put(job);
            job = js_parse(rows_text(signer->subjects, row, "job"));
        }
        g_autoptr(Json) alloc = js_parse(rows_text(signer->subjects, row, "body"));
        js_set(alloc, "Job", json_object_get(job));
        JS_EACH_ITEM (names, name)
            if (g_str_equal(js_string(name.value, "AllocID"), js_string(alloc, "ID")) &&
                !sign_one(signer, name.value, alloc, error))
                return false;
    }
    return true;
}

/* Keeps the key for as long as the tokens need it. The tokens stay out of the database. */
static bool note_signed(const Signer *signer, const Json *names, GError **error)
{
    g_autoptr(Json) noted = json_object_new_array();
    JS_EACH_ITEM (names, name)
        if (js_has(name.value, "JWT"))
            js_remove(js_append(noted, js_copy(name.value)), "JWT");
    return !js_length(noted) ||
           db_perform(signer->call->db, "api.identities_note",
                      DB_ARGS(signing_keys_stored_id(signer->key_id), js_text(noted)), error);
}

static bool sign(Call *call, GError **error)
{
    g_autoptr(Json) body = body_parse(call, &sign_request_shape, error);
    if (!body)
        return false;
    Json *names = js_member(body, "Identities");
    if (!js_length(names))
        return fail(error, ERR_INVALID, "no identities requested");
    if (js_length(names) > MAX_BATCH)
        return fail(error, ERR_INVALID, "a request takes up to %d identities", MAX_BATCH);

    g_auto(Signer) signer = {call};
    if (!load_subjects(&signer, names, error) ||
        !(signer.key = signing_keys_active(call->options, call->db, &signer.key_id, error)) ||
        !sign_found(&signer, names, error))
        return false;

    /* The request blocks only if one of its allocations is missing, since that may yet appear. */
    call->reply->unseen = true;
    JS_EACH_ITEM (names, name) {
        if (js_has(name.value, "JWT") || js_has(name.value, "Rejection"))
            continue;
        call->reply->unseen = false;
        if (!sign_one(&signer, name.value, NULL, error))
            return false;
    }
    if (!note_signed(&signer, names, error))
        return false;
    reply_watch(call->reply, TOPIC_ALLOCS, NULL);
    reply_json(call->reply, js_text(body));
    return true;
}

/* An agent replaces each token whose key is not among these. */
static bool list_key_ids(Call *call, GError **error)
{
    reply_watch(call->reply, TOPIC_SIGNING_KEYS, NULL);
    const Secret *secret = call->options->identity_secret;
    g_autofree char *secret_id = secret ? token_secret_id(secret) : NULL;
    return document_answer(call, "api.signing_key_ids",
                           DB_ARGS(secret ? HS256_KEY_ID : NULL, secret_id), "", error);
}

const Route signing_routes[] = {
    {HTTP_WRITE,
     "/v1/internal/node/{id}/identities",
     sign,
     {NEED_NODE_ITSELF},
     .most_body = BODY_MEDIUM,
     .lane = LANE_SIGNING,
     .waits = true},
    {HTTP_GET,
     "/v1/internal/node/{id}/keys",
     list_key_ids,
     {NEED_NODE_ITSELF},
     .unshared = FOR_ONE_NODE},
    {0},
};
