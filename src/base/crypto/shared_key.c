#include "base/crypto/shared_key.h"

#include "base/os/file.h"
#include "base/text.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <string.h>

/* A sealed text is base64 of: format, nonce, tag, cipher text. */
enum { KEY_SIZE = 32, FORMAT = 1, NONCE_SIZE = 12, TAG_SIZE = 16, MAX_FILE_SIZE = 1024 };
enum { NONCE_AT = 1, TAG_AT = NONCE_AT + NONCE_SIZE, TEXT_AT = TAG_AT + TAG_SIZE };

struct SharedKey {
    unsigned char bytes[KEY_SIZE];
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_CIPHER_CTX, EVP_CIPHER_CTX_free)

void shared_key_free(SharedKey *key)
{
    OPENSSL_cleanse(key, sizeof *key);
    g_free(key);
}

Secret *shared_key_generate(void)
{
    g_autoptr(SharedKey) key = g_new(SharedKey, 1);
    secret_random(key->bytes, KEY_SIZE);
    g_autoptr(Secret) text = g_base64_encode(key->bytes, KEY_SIZE);
    return g_strconcat(text, "\n", NULL);
}

SharedKey *shared_key_load(const char *path, GError **error)
{
    g_autoptr(Secret) text = file_read_text(path, MAX_FILE_SIZE, error);
    if (!text)
        return NULL;
    g_autoptr(GBytes) bytes = text_from_base64(g_strstrip(text));
    if (!bytes || g_bytes_get_size(bytes) != KEY_SIZE) {
        fail(error, ERR_INVALID, "%s is not a shared key, as `allocd keygen` makes them", path);
        return NULL;
    }
    SharedKey *key = g_memdup2(g_bytes_get_data(bytes, NULL), KEY_SIZE);
    OPENSSL_cleanse((void *)g_bytes_get_data(bytes, NULL), KEY_SIZE);
    return key;
}

static bool require(const SharedKey *key, GError **error)
{
    return key || fail(error, ERR_UNAVAILABLE,
                       "this needs the shared key; run `allocd keygen`, and give every worker "
                       "--key-file");
}

static bool run_cipher(const SharedKey *key, const char *place, bool sealing, unsigned char *box,
                       const unsigned char *in, unsigned char *out, size_t size)
{
    g_autoptr(EVP_CIPHER_CTX) cipher = EVP_CIPHER_CTX_new();
    int length = 0;
    return EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, box + NONCE_AT,
                             sealing) &&
           EVP_CipherUpdate(cipher, NULL, &length, (const guchar *)place, (int)strlen(place)) &&
           EVP_CipherUpdate(cipher, out, &length, in, (int)size) &&
           (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, box + TAG_AT)) &&
           EVP_CipherFinal_ex(cipher, out + length, &length) &&
           (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, box + TAG_AT));
}

char *shared_key_seal(const SharedKey *key, const char *place, const Secret *text, GError **error)
{
    if (!require(key, error))
        return NULL;
    const size_t size = strlen(text);
    g_autofree unsigned char *box = g_malloc(TEXT_AT + size);
    box[0] = FORMAT;
    secret_random(box + NONCE_AT, NONCE_SIZE);
    if (!run_cipher(key, place, true, box, (const guchar *)text, box + TEXT_AT, size))
        g_error("OpenSSL lacks AES-256-GCM");
    return g_base64_encode(box, TEXT_AT + size);
}

Secret *shared_key_open(const SharedKey *key, const char *place, const char *sealed, GError **error)
{
    if (!require(key, error))
        return NULL;
    size_t size = 0;
    g_autofree unsigned char *box = g_base64_decode(sealed, &size);
    g_autoptr(Secret) text = g_malloc0(size + 1);
    if (size >= TEXT_AT && box[0] == FORMAT &&
        run_cipher(key, place, false, box, box + TEXT_AT, (guchar *)text, size - TEXT_AT))
        return g_steal_pointer(&text);
    fail(error, ERR_INTERNAL, "a stored secret does not open with the shared key: %s", place);
    return NULL;
}
