#include "base/crypto/secret.h"

#include <openssl/crypto.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <string.h>

void secret_random(void *bytes, size_t size)
{
    if (RAND_bytes(bytes, (int)size) != 1)
        g_error("the system gives no random bytes");
}

Digest digest_of(const void *bytes, size_t size)
{
    unsigned char sum[SHA256_DIGEST_LENGTH];
    Digest digest;
    OPENSSL_buf2hexstr_ex(digest.hex, sizeof digest.hex, NULL, SHA256(bytes, size, sum), sizeof sum,
                          '\0');
    return digest;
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
