#include "model/filter/literal.h"

#include "base/clock.h"
#include "base/json/text.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <string.h>

/* The base that a prefix such as 0x announces, or 0. */
static unsigned announced_base(const char *text)
{
    const char letter = text[0] == '0' ? g_ascii_tolower(text[1]) : '\0';
    return letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

/* An unsigned number without its underscores. NULL unless each is between digits, of which a
 * base's prefix is one. */
static char *without_underscores(const char *text)
{
    const unsigned base = announced_base(text);
    const char *digits = base == 16 ? "0123456789abcdefABCDEF" : "0123456789";
    g_autoptr(GString) out = g_string_new(NULL);
    for (size_t i = 0; text[i]; i++) {
        if (text[i] != '_') {
            g_string_append_c(out, text[i]);
            continue;
        }
        const bool follows_digit = (base && i == 2) || (i > 0 && strchr(digits, text[i - 1]));
        if (!follows_digit || !text[i + 1] || !strchr(digits, text[i + 1]))
            return NULL;
    }
    return g_string_free(g_steal_pointer(&out), FALSE);
}

static Reading read_natural(const char *text, uint64_t *number)
{
    g_autofree char *plain = without_underscores(text);
    if (!plain)
        return READ_BAD_SYNTAX;

    const unsigned announced = announced_base(plain);
    const unsigned base = announced ? announced : plain[0] == '0' ? 8 : 10;
    const char *digit = plain + (announced ? 2 : 0);
    *number = 0;
    do {
        const int value = g_ascii_xdigit_value(*digit);
        if (value < 0 || value >= (int)base)
            return READ_BAD_SYNTAX;
        if (__builtin_mul_overflow(*number, base, number) ||
            __builtin_add_overflow(*number, value, number))
            return READ_OUT_OF_RANGE;
    } while (*++digit);
    return READ_OK;
}

static const char *after_sign(const char *text)
{
    return text + (*text == '-' || *text == '+');
}

static Reading read_integer(const char *text, int64_t *number)
{
    uint64_t size = 0;
    const Reading reading = read_natural(after_sign(text), &size);
    if (reading == READ_OK && __builtin_mul_overflow(size, *text == '-' ? -1 : 1, number))
        return READ_OUT_OF_RANGE;
    return reading;
}

static Reading read_real(const char *text, double *number)
{
    g_autofree char *plain = without_underscores(after_sign(text));
    /* The first and last of these are forms that strtod reads and Go does not. */
    if (!plain || !(g_ascii_isalnum(*plain) || *plain == '.') || strchr(plain, '(') ||
        (announced_base(plain) == 16 && !strpbrk(plain, "pP")))
        return READ_BAD_SYNTAX;

    char *end = NULL;
    *number = g_ascii_strtod(plain, &end) * (*text == '-' ? -1 : 1);
    if (*end)
        return READ_BAD_SYNTAX;
    return errno == ERANGE && isinf(*number) ? READ_OUT_OF_RANGE : READ_OK;
}

/* The same change that js_check makes to a record's text. */
static char *as_stored(const GString *bytes)
{
    GString *out = g_string_sized_new(bytes->len);
    for (size_t i = 0; i < bytes->len; i++) {
        if (strncmp(bytes->str + i, JS_NUL_STAND_IN, strlen(JS_NUL_STAND_IN)) == 0) {
            g_string_append_unichar(out, 0xFFFD);
            i += strlen(JS_NUL_STAND_IN) - 1;
        } else if (bytes->str[i]) {
            g_string_append_c(out, bytes->str[i]);
        } else {
            g_string_append(out, JS_NUL_STAND_IN);
        }
    }
    return g_string_free(out, FALSE);
}

Literal *literal_new(const char *bytes, size_t size)
{
    Literal *literal = g_new0(Literal, 1);
    literal->bytes = g_string_new_len(bytes, (gssize)size);
    const char *text = literal->text = as_stored(literal->bytes);

    literal->as[SHAPE_BOOL] = text_to_bool(text, &literal->boolean) ? READ_OK : READ_BAD_SYNTAX;
    literal->as[SHAPE_INT] = read_integer(text, &literal->integer);
    literal->as[SHAPE_UNSIGNED] = read_natural(text, &literal->natural);
    literal->as[SHAPE_FLOAT] = read_real(text, &literal->real);
    literal->as[SHAPE_TIME] = clock_parse(text, &literal->time) ? READ_OK : READ_BAD_SYNTAX;
    return literal;
}

bool literal_require(const Literal *literal, ShapeKind kind, GError **error)
{
    static const char *const readers[SHAPE_RECORD + 1] = {
        [SHAPE_BOOL] = "strconv.ParseBool",     [SHAPE_INT] = "strconv.ParseInt",
        [SHAPE_UNSIGNED] = "strconv.ParseUint", [SHAPE_FLOAT] = "strconv.ParseFloat",
        [SHAPE_TIME] = "RFC 3339 time",
    };
    if (literal->as[kind] == READ_OK)
        return true;

    g_autofree char *quoted = text_excerpt(literal->text);
    return fail(error, ERR_INVALID, "error getting match value in expression: %s: parsing %s: %s",
                readers[kind], quoted,
                literal->as[kind] == READ_BAD_SYNTAX ? "invalid syntax" : "value out of range");
}

void literal_free(Literal *literal)
{
    if (!literal)
        return;
    g_string_free(literal->bytes, TRUE);
    g_free(literal->text);
    g_free(literal);
}
