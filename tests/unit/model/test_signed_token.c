#include "base/clock.h"
#include "fixture.h"
#include "model/identity/signed_token.h"

#include <string.h>

SUITE(token_signing);

#define CLAIMS "{\"sub\":\"web\"}"
#define SHARED "a secret of thirty-two bytes, or more"

static char *encode(const char *text)
{
    char *out = g_base64_encode((const guchar *)text, strlen(text));
    out[strcspn(out, "=")] = '\0';
    return g_strdelimit(g_strdelimit(out, "+", '-'), "/", '_');
}

static char *assemble(const char *header, const char *claims, const char *signature)
{
    g_autofree char *first = encode(header), *second = encode(claims);
    return g_strjoin(".", first, second, signature, NULL);
}

static Secret *sign(const char *key_id, const char *key)
{
    g_autoptr(Json) claims = js_parse(CLAIMS);
    Secret *token = token_sign(claims, key_id, key, NULL);
    cr_assert_not_null(token);
    return token;
}

static bool verifies(const char *token, const char *key_id, const char *key)
{
    g_autoptr(Json) claims = token_verify(token, key_id, key);
    if (claims)
        EXPECT_TEXT(js_text(claims), CLAIMS);
    return claims != NULL;
}

Test(token_signing, a_token_verifies_with_its_own_key_alone)
{
    g_autoptr(KeyPair) pair = key_pair_generate(), other = key_pair_generate();
    g_autoptr(Secret) token = sign(pair->id.text, pair->private_pem);
    EXPECT_NEW_TEXT(token_key_id(token), pair->id.text);
    cr_expect(verifies(token, pair->id.text, pair->public_pem));
    cr_expect_not(verifies(token, other->id.text, other->public_pem));

    g_autoptr(Secret) shared = sign(HS256_KEY_ID, SHARED);
    cr_expect(verifies(shared, HS256_KEY_ID, SHARED));
    cr_expect_not(verifies(shared, HS256_KEY_ID, SHARED "!"));
}

Test(token_signing, changed_claims_do_not_verify)
{
    g_autoptr(KeyPair) pair = key_pair_generate();
    g_autoptr(Secret) token = sign(pair->id.text, pair->private_pem);
    g_auto(GStrv) parts = g_strsplit(token, ".", 3);
    g_autofree char *claims = encode("{\"sub\":\"other\"}");
    g_autofree char *changed = g_strjoin(".", parts[0], claims, parts[2], NULL);
    cr_expect_not(verifies(changed, pair->id.text, pair->public_pem));
}

Test(token_signing, a_token_without_a_signature_is_refused)
{
    g_autoptr(KeyPair) pair = key_pair_generate();
    const char *const headers[] = {"{\"alg\":\"none\"}", "{\"alg\":\"NONE\",\"typ\":\"JWT\"}", "{}",
                                   "{\"alg\":\"RS256\",\"typ\":\"JWT\"}",
                                   "{\"alg\":\"HS256\",\"typ\":\"JWT\"}"};
    for (size_t i = 0; i < G_N_ELEMENTS(headers); i++) {
        g_autofree char *token = assemble(headers[i], CLAIMS, "");
        cr_expect_not(verifies(token, pair->id.text, pair->public_pem), "%s", headers[i]);
        cr_expect_not(verifies(token, HS256_KEY_ID, SHARED), "%s", headers[i]);
        cr_expect_not(verifies(token, pair->id.text, NULL), "%s", headers[i]);
    }
}

Test(token_signing, the_public_key_is_no_hs256_secret)
{
    g_autoptr(KeyPair) pair = key_pair_generate();
    g_autoptr(Secret) token = sign(HS256_KEY_ID, pair->public_pem);
    cr_expect(verifies(token, HS256_KEY_ID, pair->public_pem));
    cr_expect_not(verifies(token, pair->id.text, pair->public_pem));
}

Test(token_signing, an_unknown_key_verifies_nothing)
{
    g_autoptr(Secret) token = sign(HS256_KEY_ID, SHARED);
    cr_expect_not(verifies(token, HS256_KEY_ID, NULL));
    cr_expect_not(verifies(token, HS256_KEY_ID, ""));
}

Test(token_signing, a_malformed_token_has_no_key_id)
{
    g_autofree char *numbered = assemble("{\"kid\":1}", CLAIMS, "x");
    g_autofree char *padded = assemble("{\"kid\":\"k\"}", CLAIMS, "x==");
    g_autofree char *filler = g_strnfill(16 << 10, 'x');
    g_autofree char *huge = assemble("{\"kid\":\"k\"}", CLAIMS, filler);
    const char *const tokens[] = {"", ".", "..", "a.b.c", "e30.e30.", numbered, padded, huge};
    for (size_t i = 0; i < G_N_ELEMENTS(tokens); i++)
        cr_expect_null(token_key_id(tokens[i]), "%zu", i);
}

Test(token_signing, a_token_is_current_from_a_minute_before_nbf_until_exp)
{
    g_autoptr(Json) claims = js_parse("{\"nbf\":1000,\"exp\":2000}");
    cr_expect_not(token_is_current(claims, 940 * SECOND - 1));
    cr_expect(token_is_current(claims, 940 * SECOND));
    cr_expect(token_is_current(claims, 2000 * SECOND - 1));
    cr_expect_not(token_is_current(claims, 2000 * SECOND));

    g_autoptr(Json) endless = js_parse("{\"nbf\":1000}");
    cr_expect(token_is_current(endless, INT64_MAX));
}
