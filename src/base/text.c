#include "base/text.h"

#include <openssl/evp.h>
#include <string.h>

enum { EXCERPT_CHARACTERS = 80 };

/* Other spaces would pass for a plain one, or break the line. */
static bool is_visible(gunichar character)
{
    return character == ' ' || (g_unichar_isprint(character) && !g_unichar_isspace(character));
}

static char *quote(const char *text, size_t most)
{
    static const char plain[] = "\"\\\a\b\f\n\r\t\v";
    static const char escaped[] = "\"\\abfnrtv";
    GString *out = g_string_new("\"");

    for (; *text && most > 0; most--) {
        const gunichar character = g_utf8_get_char_validated(text, -1);
        const bool valid = character < (gunichar)-2;
        const char *special = strchr(plain, *text);
        if (special)
            g_string_append_printf(out, "\\%c", escaped[special - plain]);
        else if (valid && is_visible(character))
            g_string_append_unichar(out, character);
        else if (!valid || character < 0x80)
            g_string_append_printf(out, "\\x%02x", (guchar)*text);
        else
            g_string_append_printf(out, character > 0xffff ? "\\U%08x" : "\\u%04x", character);
        text = valid ? g_utf8_next_char(text) : text + 1;
    }
    g_string_append(out, *text ? "...\"" : "\"");
    return g_string_free(out, FALSE);
}

char *text_quote(const char *text)
{
    return quote(text, G_MAXSIZE);
}

char *text_excerpt(const char *text)
{
    return quote(text, EXCERPT_CHARACTERS);
}

char *text_bare_excerpt(const char *text)
{
    g_autofree char *excerpt = text_excerpt(text);
    *strrchr(excerpt, '"') = '\0';
    return g_strdup(excerpt + 1);
}

bool text_to_bool(const char *text, bool *value)
{
    static const char *const yes[] = {"1", "t", "T", "true", "TRUE", "True", NULL};
    static const char *const no[] = {"0", "f", "F", "false", "FALSE", "False", NULL};
    *value = g_strv_contains(yes, text);
    return *value || g_strv_contains(no, text);
}

GBytes *text_from_base64(const char *text)
{
    const size_t digits =
        strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/");
    const size_t padding = strspn(text + digits, "=");
    if (text[digits + padding] || padding > 2 || (digits + padding) % 4)
        return NULL;

    gsize size = 0;
    guchar *bytes = g_base64_decode(text, &size);
    return g_bytes_new_take(bytes, size);
}

void text_append_base64(GString *out, const void *bytes, size_t size)
{
    const size_t start = out->len;
    g_string_set_size(out, start + (size + 2) / 3 * 4);
    EVP_EncodeBlock((unsigned char *)out->str + start, bytes, (int)size);
}
