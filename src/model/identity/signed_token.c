#include "model/identity/signed_token.h"

#include "base/clock.h"

#include <jwt.h>
#include <openssl/core_names.h>
#include <openssl/pem.h>
#include <openssl/rsa.h>
#include <string.h>

#define SECRET_ID_HEADER "secret_id"

enum { KEY_BITS = 2048, MAX_TOKEN_BYTES = 16 << 10, CLOCK_SLACK_SECONDS = 60 };

G_DEFINE_AUTOPTR_CLEANUP_FUNC(jwt_t, jwt_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free_all)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIGNUM, BN_free)

static char *text_in(BIO *memory)
{
    char *bytes = NULL;
    const long size = BIO_get_mem_data(memory, &bytes);
    return g_strndup(bytes, (size_t)size);
}

static void set_number(Json *jwk, const char *name, const EVP_PKEY *key, const char *parameter)
{
    g_autoptr(BIGNUM) number = NULL;
    unsigned char bytes[KEY_BITS / 8];
    EVP_PKEY_get_bn_param(key, parameter, &number);
    g_autofree char *text = g_base64_encode(bytes, (size_t)BN_bn2bin(number, bytes));
    text[strcspn(text, "=")] = '\0';
    js_set_string(jwk, name, g_strdelimit(g_strdelimit(text, "+", '-'), "/", '_'));
}

KeyPair *key_pair_generate(void)
{
    g_autoptr(EVP_PKEY) key = EVP_RSA_gen(KEY_BITS);
    g_autoptr(BIO) private = BIO_new(BIO_s_secmem());
    g_autoptr(BIO) public = BIO_new(BIO_s_mem());
    if (!key || !PEM_write_bio_PrivateKey(private, key, NULL, NULL, 0, NULL, NULL) ||
        !PEM_write_bio_PUBKEY(public, key))
        g_error("OpenSSL cannot make an RSA key");

    KeyPair *pair = g_new(KeyPair, 1);
    *pair = (KeyPair){id_random(), text_in(private), text_in(public),
                      js_parse("{\"use\":\"sig\",\"kty\":\"RSA\",\"alg\":\"RS256\"}")};
    js_set_string(pair->jwk, "kid", pair->id.text);
    set_number(pair->jwk, "n", key, OSSL_PKEY_PARAM_RSA_N);
    set_number(pair->jwk, "e", key, OSSL_PKEY_PARAM_RSA_E);
    return pair;
}

void key_pair_free(KeyPair *pair)
{
    secret_free(pair->private_pem);
    g_free(pair->public_pem);
    json_object_put(pair->jwk);
    g_free(pair);
}

static jwt_alg_t algorithm_of(const char *key_id)
{
    return g_str_equal(key_id, HS256_KEY_ID) ? JWT_ALG_HS256 : JWT_ALG_RS256;
}

char *token_secret_id(const Secret *secret)
{
    g_autofree char *digest = g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const guchar *)secret,
                                                        strlen(secret), SECRET_ID_HEADER, -1);
    return g_strdup_printf("%s-%.16s", HS256_KEY_ID, digest);
}

Secret *token_sign(Json *claims, const char *key_id, const Secret *key, GError **error)
{
    g_autofree char *secret_id = g_str_equal(key_id, HS256_KEY_ID) ? token_secret_id(key) : NULL;
    g_autoptr(jwt_t) jwt = NULL;
    Secret *token = jwt_new(&jwt) == 0 && jwt_add_grants_json(jwt, js_text(claims)) == 0 &&
                            jwt_add_header(jwt, "kid", key_id) == 0 &&
                            (!secret_id || jwt_add_header(jwt, SECRET_ID_HEADER, secret_id) == 0) &&
                            jwt_set_alg(jwt, algorithm_of(key_id), (const unsigned char *)key,
                                        (int)strlen(key)) == 0
                        ? jwt_encode_str(jwt)
                        : NULL;
    if (!token)
        fail(error, ERR_INTERNAL, "libjwt cannot sign with the key %s", key_id);
    return token;
}

bool token_is_jwt(const char *token)
{
    return token && strchr(token, '.');
}

static char *read_header(const char *token, const char *name)
{
    static const char alphabet[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_.";
    if (strlen(token) > MAX_TOKEN_BYTES || token[strspn(token, alphabet)])
        return NULL;
    const size_t length = strcspn(token, ".");
    g_autofree char *encoded =
        g_strdup_printf("%.*s%.*s", (int)length, token, (int)(-length % 4), "===");
    size_t size = 0;
    g_autofree char *text =
        (char *)g_base64_decode(g_strdelimit(g_strdelimit(encoded, "-", '+'), "_", '/'), &size);
    g_autoptr(Json) header = js_parse_bytes(text, size, NULL, NULL);
    return g_strdup(js_as_string(js_member(header, name)));
}

char *token_key_id(const char *token)
{
    return read_header(token, "kid");
}

char *token_signer_id(const char *token)
{
    char *secret_id = read_header(token, SECRET_ID_HEADER);
    return secret_id ? secret_id : token_key_id(token);
}

/* Without a key libjwt accepts anything, and with one it believes the token's algorithm. */
Json *token_verify(const char *token, const char *key_id, const char *key)
{
    g_autoptr(jwt_t) jwt = NULL;
    if (!key || !*key ||
        jwt_decode(&jwt, token, (const unsigned char *)key, (int)strlen(key)) != 0 ||
        jwt_get_alg(jwt) != algorithm_of(key_id))
        return NULL;
    g_autofree char *claims = jwt_get_grants_json(jwt, NULL);
    return claims ? js_parse(claims) : NULL;
}

bool token_is_current(const Json *claims, int64_t now)
{
    return js_int(claims, "nbf") <= now / SECOND + CLOCK_SLACK_SECONDS &&
           (!js_has(claims, "exp") || now / SECOND < js_int(claims, "exp"));
}

bool token_is_for(const Json *claims, const char *audience)
{
    const Json *named = js_member(claims, "aud");
    JS_EACH_ITEM (named, each)
        if (!g_strcmp0(js_as_string(each.value), audience))
            return true;
    return !g_strcmp0(js_as_string(named), audience);
}
