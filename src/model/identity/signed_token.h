/* Signing and verifying JSON Web Tokens, with libjwt. Pure: no I/O. Safe on any thread. */
#pragma once
#include "base/crypto/secret.h"
#include "base/id.h"
#include "base/json/tree.h"

/* The `kid` of tokens that are signed with the operator's shared secret. */
#define HS256_KEY_ID "hs256"

typedef struct {
    Id id;
    Secret *private_pem;
    char *public_pem;
    Json *jwk;
} KeyPair;

/* RSA, of 2048 bits. */
KeyPair *key_pair_generate(void);
void key_pair_free(KeyPair *pair);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(KeyPair, key_pair_free)

/* The key id decides the algorithm, here and in token_verify: never the token's own word. `key` is
 * a PEM for RS256, or the secret for HS256. */
G_GNUC_WARN_UNUSED_RESULT
Secret *token_sign(Json *claims, const char *key_id, const Secret *key, GError **error);

/* Whether a caller's token has the form of one. */
bool token_is_jwt(const char *token);

/* What its header claims; NULL if it has none. */
char *token_key_id(const char *token);

/* Every HS256 secret has the same `kid`. This id tells them apart, and does not give them away. */
char *token_secret_id(const Secret *secret);

/* The id of the secret that its header names, or else its `kid`. */
char *token_signer_id(const char *token);

/* The claims if the signature is right, else NULL. `key` may be NULL. Times are not looked at. */
Json *token_verify(const char *token, const char *key_id, const char *key);

/* Whether `nbf` has come and `exp` has not. */
bool token_is_current(const Json *claims, int64_t now);

/* Whether `aud` is that audience, or an array that has it. */
bool token_is_for(const Json *claims, const char *audience);
