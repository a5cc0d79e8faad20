#include "base/id.h"

#include "base/crypto/secret.h"
#include "base/text.h"

#include <string.h>

enum { ID_DIGITS = 32, ID_HYPHENS = 4 };

static const char hex[] = "0123456789abcdef";

const Id ID_LOWEST = {"00000000-0000-0000-0000-000000000000"};
const Id ID_HIGHEST = {"ffffffff-ffff-ffff-ffff-ffffffffffff"};

/* Where the nth hexadecimal digit stands among the hyphens. */
static size_t place(size_t digit)
{
    return digit + (digit >= 8) + (digit >= 12) + (digit >= 16) + (digit >= 20);
}

Id id_random(void)
{
    guchar bytes[ID_DIGITS];
    secret_random(bytes, sizeof bytes);
    Id id = ID_LOWEST;
    for (size_t i = 0; i < ID_DIGITS; i++)
        id.text[place(i)] = hex[bytes[i] % 16];
    return id;
}

static bool fail_invalid(const char *text, const char *cause, GError **error)
{
    g_autofree char *excerpt = text_excerpt(text);
    return fail(error, ERR_INVALID, "Invalid UUID: %s %s", excerpt, cause);
}

bool id_parse(const char *text, Id *id, GError **error)
{
    if (strlen(text) != ID_LENGTH)
        return fail(error, ERR_INVALID, "UUID must be 36 characters");

    *id = ID_LOWEST;
    for (size_t i = 0; i < ID_LENGTH; i++) {
        if (id->text[i] == '-' ? text[i] != '-' : !g_ascii_isxdigit(text[i]))
            return fail_invalid(text, "is not 8-4-4-4-12 hexadecimal digits", error);
        id->text[i] = g_ascii_tolower(text[i]);
    }
    return true;
}

bool id_prefix_range(const char *prefix, Id *first, Id *last, GError **error)
{
    const size_t length = strlen(prefix);
    if (length > ID_LENGTH)
        return fail(error, ERR_INVALID, "Invalid UUID length. UUID have 36 characters; got %zu",
                    length);

    *first = ID_LOWEST;
    *last = ID_HIGHEST;
    size_t digits = 0;
    for (const char *at = prefix; *at; at++) {
        if (*at == '-')
            continue;
        if (!g_ascii_isxdigit(*at))
            return fail_invalid(prefix, "is not hexadecimal", error);
        if (digits == ID_DIGITS)
            return fail_invalid(prefix, "has more than 32 digits", error);
        first->text[place(digits)] = last->text[place(digits)] = g_ascii_tolower(*at);
        digits++;
    }
    if (length - digits > ID_HYPHENS)
        return fail(error, ERR_INVALID, "UUID should have maximum of 4 \"-\"; got %zu",
                    length - digits);
    return true;
}

bool id_nearest(const char *text, bool backwards, Id *id)
{
    const int side = backwards ? -1 : 1;
    *id = backwards ? ID_LOWEST : ID_HIGHEST;
    if (strcmp(id->text, text) * side < 0)
        return false;

    /* From the far end, bring each digit in turn as close as it can come without crossing. */
    for (size_t digit = 0; digit < ID_DIGITS; digit++) {
        for (size_t i = 0; i < 16; i++) {
            id->text[place(digit)] = hex[backwards ? 15 - i : i];
            if (strcmp(id->text, text) * side >= 0)
                break;
        }
    }
    return true;
}
