#include "base/crypto/shared_key.h"
#include "fixture.h"

#include <unistd.h>

SUITE(shared_key);

static SharedKey *load(const char *text, GError **error)
{
    g_autofree char *path = NULL;
    close(g_file_open_tmp(NULL, &path, NULL));
    cr_assert(g_file_set_contents(path, text, -1, NULL));
    SharedKey *key = shared_key_load(path, error);
    unlink(path);
    return key;
}

static SharedKey *new_key(void)
{
    g_autoptr(Secret) text = shared_key_generate();
    SharedKey *key = load(text, NULL);
    cr_assert_not_null(key);
    return key;
}

static void expect_shut(const SharedKey *key, const char *place, const char *sealed)
{
    g_autoptr(GError) error = NULL;
    cr_expect_null(shared_key_open(key, place, sealed, &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "does not open");
}

Test(shared_key, a_sealed_text_opens_and_never_looks_the_same)
{
    static const char *const texts[] = {"", "x", "a text that is longer than one block of AES"};
    g_autoptr(SharedKey) key = new_key();
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autofree char *sealed = shared_key_seal(key, "node/1", texts[i], NULL);
        g_autofree char *again = shared_key_seal(key, "node/1", texts[i], NULL);
        cr_expect_str_neq(sealed, again);
        EXPECT_NEW_TEXT(shared_key_open(key, "node/1", sealed, NULL), texts[i]);
    }
}

Test(shared_key, it_opens_with_no_other_key_and_in_no_other_place)
{
    g_autoptr(SharedKey) key = new_key();
    g_autoptr(SharedKey) other = new_key();
    g_autofree char *sealed = shared_key_seal(key, "node/1", "secret", NULL);
    expect_shut(other, "node/1", sealed);
    expect_shut(key, "node/2", sealed);
}

Test(shared_key, any_changed_or_missing_byte_keeps_it_shut)
{
    g_autoptr(SharedKey) key = new_key();
    g_autofree char *sealed = shared_key_seal(key, "node/1", "secret", NULL);
    size_t size = 0;
    g_autofree unsigned char *box = g_base64_decode(sealed, &size);
    for (size_t i = 0; i < size; i++) {
        g_autofree char *cut = g_base64_encode(box, i);
        expect_shut(key, "node/1", cut);
        box[i] ^= 1;
        g_autofree char *changed = g_base64_encode(box, size);
        expect_shut(key, "node/1", changed);
        box[i] ^= 1;
    }
}

Test(shared_key, a_file_that_holds_no_key_is_refused)
{
    static const char *const texts[] = {"", "c2hvcnQ=\n", "not base64!"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        cr_expect_null(load(texts[i], &error));
        EXPECT_ERROR(error, ERR_INVALID, "is not a shared key");
    }
}

Test(shared_key, without_a_key_it_says_how_to_get_one)
{
    g_autoptr(GError) error = NULL;
    cr_expect_null(shared_key_seal(NULL, "node/1", "secret", &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "allocd keygen");
    cr_expect_null(shared_key_open(NULL, "node/1", "", &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "allocd keygen");
}
