#include "model/identity/node_grant.h"

#include "base/id.h"
#include "model/schema/contract.h"

#include <openssl/evp.h>
#include <string.h>

static const Member options_members[] = {
    {"Task", FIELD(GrantOptions, task)},
    {"Signal", FIELD(GrantOptions, signal)},
    {"AllTasks", FIELD(GrantOptions, all_tasks)},
    {0},
};

static const Member refusal_members[] = {
    {"Code", FIELD(GrantRefusal, code)},
    {"Reason", FIELD(GrantRefusal, reason)},
    {0},
};

static const Member grant_members[] = {
    {"Action", FIELD(Grant, action)},
    {"AllocID", FIELD(Grant, alloc_id)},
    {"Options", STRUCT_FIELD(Grant, options, options_members), MAY_BE_ABSENT},
    {"Refusal", STRUCT_FIELD(Grant, refusal, refusal_members), MAY_BE_ABSENT},
    {"AwaitsToken", FIELD(Grant, awaits_token), MAY_BE_ABSENT},
    {"Ticket", FIELD(Grant, ticket)},
    {"Audited", FIELD(Grant, is_audited)},
    {"URI", FIELD(Grant, uri_digest)},
    {"Nonce", FIELD(Grant, nonce)},
    {"Expires", FIELD(Grant, expires)},
    {0},
};

/* A message authentication code, in padded, URL-safe base64. */
static char *authenticate(const char *algorithm, const char *digest, const Secret *key,
                          const char *text, size_t size)
{
    unsigned char code[EVP_MAX_MD_SIZE];
    size_t length = 0;
    if (!EVP_Q_mac(NULL, algorithm, NULL, digest, NULL, key, strlen(key), (const guchar *)text,
                   size, code, sizeof code, &length))
        g_error("OpenSSL lacks %s", algorithm);
    return g_strdelimit(g_strdelimit(g_base64_encode(code, length), "+", '-'), "/", '_');
}

Secret *migrate_token(const char *alloc_id, const Secret *node_secret)
{
    return authenticate("BLAKE2BMAC", NULL, node_secret, alloc_id, strlen(alloc_id));
}

GrantRefusal grant_refusal(bool is_token_known)
{
    enum { CLOSE_POLICY = 1008, CLOSE_ERROR = 1011 };
    return is_token_known ? (GrantRefusal){CLOSE_ERROR, "Permission denied"}
                          : (GrantRefusal){CLOSE_POLICY, "rpc error: Permission denied"};
}

char *grant_sign(const Grant *grant, const char *uri, const Secret *node_secret, int64_t now)
{
    const Digest digest = digest_of(uri, strlen(uri));
    const Id nonce = id_random();
    Grant whole = *grant;
    whole.uri_digest = digest.hex;
    whole.nonce = nonce.text;
    whole.expires = now + GRANT_LIFE;

    g_autoptr(Json) json = contract_encode(grant_members, &whole);
    const char *text = js_text(json);
    g_autofree char *payload = g_base64_encode((const guchar *)text, strlen(text));
    g_autofree char *code = authenticate("HMAC", "SHA256", node_secret, payload, strlen(payload));
    return g_strconcat(payload, ".", code, NULL);
}

/* NULL unless the signature is right. */
static Json *signed_payload(const char *header, const Secret *node_secret)
{
    const char *dot = header ? strchr(header, '.') : NULL;
    if (!dot)
        return NULL;
    g_autofree char *code = authenticate("HMAC", "SHA256", node_secret, header, dot - header);
    if (!secret_equal(code, dot + 1))
        return NULL;
    g_autofree char *payload = g_strndup(header, dot - header);
    size_t size = 0;
    g_base64_decode_inplace(payload, &size);
    payload[size] = '\0';
    return js_parse(payload);
}

Grant *grant_verify(const char *header, const char *uri, const Secret *node_secret, int64_t now,
                    GError **error)
{
    g_autoptr(Json) json = signed_payload(header, node_secret);
    g_autoptr(Grant) grant = g_new0(Grant, 1);
    g_autoptr(GError) fault = NULL;
    const Digest digest = digest_of(uri, strlen(uri));
    if (json && !contract_decode(grant_members, json, grant, &fault))
        fail(error, ERR_DENIED, "Permission denied: the grant is malformed: %s", fault->message);
    else if (!json || !g_str_equal(grant->uri_digest, digest.hex))
        fail(error, ERR_DENIED, "Permission denied");
    else if (now > grant->expires)
        fail(error, ERR_DENIED, "Permission denied: the grant has expired; do the clocks agree?");
    else
        return g_steal_pointer(&grant);
    return NULL;
}

void grant_set_ticket(Grant *grant, const char *ticket)
{
    contract_set_text(&grant->ticket, ticket);
}

void grant_free(Grant *grant)
{
    contract_clear(grant_members, grant);
    g_free(grant);
}
