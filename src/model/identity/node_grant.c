#include "model/identity/node_grant.h"

#include "base/id.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <string.h>

/* In padded, URL-safe base64. */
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

char *grant_sign(Json *terms, const char *uri, const Secret *node_secret, int64_t now)
{
    const Digest digest = digest_of(uri, strlen(uri));
    const Id nonce = id_random();
    js_set_string(terms, "URI", digest.hex);
    js_set_string(terms, "Nonce", nonce.text);
    js_set_int(terms, "Expires", now + GRANT_LIFE);

    const char *text = js_text(terms);
    g_autofree char *payload = g_base64_encode((const guchar *)text, strlen(text));
    g_autofree char *code = authenticate("HMAC", "SHA256", node_secret, payload, strlen(payload));
    return g_strconcat(payload, ".", code, NULL);
}

static Json *open_terms(const char *grant, const Secret *node_secret)
{
    const char *dot = grant ? strchr(grant, '.') : NULL;
    if (!dot)
        return NULL;
    g_autofree char *code = authenticate("HMAC", "SHA256", node_secret, grant, dot - grant);
    if (!secret_equal(code, dot + 1))
        return NULL;
    g_autofree char *payload = g_strndup(grant, dot - grant);
    size_t size = 0;
    g_base64_decode_inplace(payload, &size);
    payload[size] = '\0';
    return js_parse(payload);
}

Json *grant_verify(const char *grant, const char *uri, const Secret *node_secret, int64_t now,
                   GError **error)
{
    g_autoptr(Json) terms = open_terms(grant, node_secret);
    const Digest digest = digest_of(uri, strlen(uri));
    if (!terms || !g_str_equal(js_string(terms, "URI"), digest.hex))
        fail(error, ERR_DENIED, "Permission denied");
    else if (now > js_int(terms, "Expires"))
        fail(error, ERR_DENIED, "Permission denied: the grant has expired; do the clocks agree?");
    else
        return g_steal_pointer(&terms);
    return NULL;
}
