#include "base/crypto/secret.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <string.h>

void secret_random(void *bytes, size_t size)
{
    if (RAND_bytes(bytes, (int)size) != 1)
        g_error("the system gives no random bytes");
}

static Digest in_hex(const unsigned char sum[SHA256_DIGEST_LENGTH])
{
    Digest digest;
    OPENSSL_buf2hexstr_ex(digest.hex, sizeof digest.hex, NULL, sum, SHA256_DIGEST_LENGTH, '\0');
    return digest;
}

Digest digest_of(const void *bytes, size_t size)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    return in_hex(SHA256(bytes, size, sum));
}

Digest digest_of_chunks(const GPtrArray *chunks)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    if (!context || !EVP_DigestInit(context, EVP_sha256()))
        g_error("out of memory");
    for (guint i = 0; i < chunks->len; i++)
        EVP_DigestUpdate(context, g_bytes_get_data(chunks->pdata[i], NULL),
                         g_bytes_get_size(chunks->pdata[i]));
    EVP_DigestFinal(context, sum, NULL);
    EVP_MD_CTX_free(context);
    return in_hex(sum);
}

void secret_free(Secret *secret)
{
    if (secret)
        OPENSSL_cleanse(secret, strlen(secret));
    g_free(secret);
}

bool secret_equal(const Secret *a, const Secret *b)
{
    if (!a || !b)
        return a == b;
    return strlen(a) == strlen(b) && CRYPTO_memcmp(a, b, strlen(a)) == 0;
}
