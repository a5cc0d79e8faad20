#include "base/json/text.h"

#include "base/json/cost.h"

#include <errno.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

/* PostgreSQL writes numbers out in full, so a short text must not stand for a huge one. */
enum { MAX_NUMBER_LENGTH = 400, MAX_EXPONENT = 400 };

enum { INDENT = 4, DEEPEST_INDENT = 2 * JS_MAX_DEPTH };

enum { STAND_IN = 0xfdd0, REPLACEMENT = 0xfffd };
enum { HIGH_SURROGATES = 0xd800, LOW_SURROGATES = 0xdc00, SURROGATES_END = 0xe000 };

typedef struct {
    const char *at, *end;
    const char *copied; /* the text before this is in `out` */
    GString *out;
    size_t cost, most_cost; /* of the tree so far, in bytes */
    GError **error;
} Scan;

static bool charge(Scan *scan, size_t cost)
{
    scan->cost += cost;
    return scan->cost <= scan->most_cost ||
           fail(
               scan->error, ERR_TOO_LARGE,
               "the JSON holds too many values: they need more than the limit of %zu MiB of memory",
               scan->most_cost >> 20);
}

static int peek(const Scan *scan)
{
    return scan->at < scan->end ? (guchar)*scan->at : -1;
}

static bool take(Scan *scan, char character)
{
    const bool found = peek(scan) == character;
    scan->at += found;
    return found;
}

static bool take_word(Scan *scan, const char *word)
{
    const size_t length = strlen(word);
    const bool found = (size_t)(scan->end - scan->at) >= length && !memcmp(scan->at, word, length);
    scan->at += found ? length : 0;
    return found;
}

static void skip_space(Scan *scan)
{
    for (int next; (next = peek(scan)) == ' ' || next == '\n' || next == '\r' || next == '\t';)
        scan->at++;
}

static bool expected(const Scan *scan, const char *what)
{
    const int found = peek(scan);
    if (found < 0)
        return fail(scan->error, ERR_INVALID, "unexpected end of JSON: expected %s", what);
    if (g_ascii_isprint(found))
        return fail(scan->error, ERR_INVALID, "expected %s, found '%c'", what, found);
    return fail(scan->error, ERR_INVALID, "expected %s, found the byte 0x%02x", what, found);
}

/* Puts another character in place of what was just read, from `start` on. */
static void replace(Scan *scan, const char *start, gunichar character)
{
    g_string_append_len(scan->out, scan->copied, start - scan->copied);
    g_string_append_unichar(scan->out, character);
    scan->copied = scan->at;
}

static void swap_reserved(Scan *scan, const char *start, gunichar character)
{
    if (character == 0 || character == STAND_IN)
        replace(scan, start, character ? REPLACEMENT : STAND_IN);
}

/* The four digits after \u. */
static bool take_code_unit(Scan *scan, gunichar *unit)
{
    *unit = 0;
    for (int i = 0; i < 4; i++, scan->at++) {
        if (!g_ascii_isxdigit(peek(scan)))
            return false;
        *unit = *unit * 16 + (gunichar)g_ascii_xdigit_value(*scan->at);
    }
    return true;
}

/* The character that a surrogate makes with the next escape, which it then takes. */
static gunichar complete_pair(Scan *scan, gunichar high)
{
    Scan ahead = *scan;
    gunichar low = 0;
    if (high >= LOW_SURROGATES || !take_word(&ahead, "\\u") || !take_code_unit(&ahead, &low) ||
        low < LOW_SURROGATES || low >= SURROGATES_END)
        return REPLACEMENT;
    scan->at = ahead.at;
    return 0x10000 + ((high - HIGH_SURROGATES) << 10) + (low - LOW_SURROGATES);
}

static bool scan_escape(Scan *scan)
{
    const char *start = scan->at++;
    if (peek(scan) > 0 && strchr("\"\\/bfnrt", peek(scan))) {
        scan->at++;
        return true;
    }
    if (!take(scan, 'u'))
        return expected(scan, "an escape such as \\n or \\\\");

    gunichar unit = 0;
    if (!take_code_unit(scan, &unit))
        return expected(scan, "a hexadecimal digit");

    /* PostgreSQL refuses half a pair, and json-c 0.16 loses some whole ones. */
    if (unit >= HIGH_SURROGATES && unit < SURROGATES_END)
        replace(scan, start, complete_pair(scan, unit));
    else
        swap_reserved(scan, start, unit);
    return true;
}

static bool scan_multibyte(Scan *scan)
{
    const char *start = scan->at;
    const gunichar character = g_utf8_get_char_validated(start, scan->end - start);
    if (character >= (gunichar)-2)
        return expected(scan, "UTF-8 text");
    scan->at = g_utf8_next_char(start);
    swap_reserved(scan, start, character);
    return true;
}

/* From after the opening quote. */
static bool scan_string(Scan *scan)
{
    for (int next; (next = peek(scan)) != '"';) {
        if (next < ' ')
            return expected(scan, "the string's closing quote");
        if (next != '\\' && next < 0x80)
            scan->at++;
        else if (!(next == '\\' ? scan_escape(scan) : scan_multibyte(scan)))
            return false;
    }
    scan->at++;
    return true;
}

static bool scan_digits(Scan *scan)
{
    if (!g_ascii_isdigit(peek(scan)))
        return expected(scan, "a digit");
    while (g_ascii_isdigit(peek(scan)))
        scan->at++;
    return true;
}

static bool number_fits(const char *start, size_t length)
{
    char number[MAX_NUMBER_LENGTH + 1];
    if (length > MAX_NUMBER_LENGTH)
        return false;
    memcpy(number, start, length);
    number[length] = '\0';

    const char *exponent = strpbrk(number, "eE");
    if (exponent && fabs(g_ascii_strtod(exponent + 1, NULL)) > MAX_EXPONENT)
        return false;
    if (exponent || strchr(number, '.'))
        return isfinite(g_ascii_strtod(number, NULL));

    errno = 0;
    if (*number == '-')
        (void)g_ascii_strtoll(number, NULL, 10);
    else
        (void)g_ascii_strtoull(number, NULL, 10);
    return errno == 0;
}

static bool scan_number(Scan *scan)
{
    const char *start = scan->at;
    take(scan, '-');
    if (!take(scan, '0') && !scan_digits(scan))
        return false;
    const char *whole_end = scan->at;
    if (take(scan, '.') && !scan_digits(scan))
        return false;
    if (take(scan, 'e') || take(scan, 'E')) {
        (void)(take(scan, '+') || take(scan, '-'));
        if (!scan_digits(scan))
            return false;
    }
    const size_t length = (size_t)(scan->at - start);
    if (number_fits(start, length))
        return charge(scan,
                      JS_SCALAR_COST + (scan->at == whole_end ? 0 : JS_FRACTION_COST + length));
    scan->at = start;
    return fail(scan->error, ERR_INVALID, "the number does not fit in 64 bits");
}

/* `count` members come before it. */
static bool scan_name(Scan *scan, size_t count)
{
    skip_space(scan);
    if (!take(scan, '"'))
        return expected(scan, "a member's name in double quotes");
    const char *start = scan->at;
    if (!scan_string(scan) || !charge(scan, js_member_cost(count, (size_t)(scan->at - start) - 1)))
        return false;
    skip_space(scan);
    return take(scan, ':') || expected(scan, "':'");
}

static bool scan_value(Scan *scan, int depth);

static bool scan_container(Scan *scan, int depth)
{
    if (depth > JS_MAX_DEPTH)
        return fail(scan->error, ERR_INVALID, "JSON is nested deeper than the limit of %d levels",
                    JS_MAX_DEPTH);

    const bool object = *scan->at++ == '{';
    const char closer = object ? '}' : ']';
    if (!charge(scan, object ? JS_OBJECT_COST : JS_ARRAY_COST))
        return false;
    skip_space(scan);
    if (take(scan, closer))
        return true;
    size_t count = 0;
    do {
        if (!(object ? scan_name(scan, count++) : charge(scan, JS_ITEM_COST)) ||
            !scan_value(scan, depth))
            return false;
        skip_space(scan);
    } while (take(scan, ','));
    return take(scan, closer) || expected(scan, object ? "',' or '}'" : "',' or ']'");
}

static bool scan_value(Scan *scan, int depth)
{
    skip_space(scan);
    const int next = peek(scan);
    if (next == '{' || next == '[')
        return scan_container(scan, depth + 1);
    const char *start = scan->at;
    if (take(scan, '"'))
        return scan_string(scan) && charge(scan, JS_SCALAR_COST + (size_t)(scan->at - start));
    if (next == '-' || g_ascii_isdigit(next))
        return scan_number(scan);
    if (take_word(scan, "false") || take_word(scan, "true"))
        return charge(scan, JS_SCALAR_COST);
    return take_word(scan, "null") || expected(scan, "a JSON value");
}

static bool scan_end(Scan *scan)
{
    skip_space(scan);
    return scan->at == scan->end || expected(scan, "nothing after the JSON value");
}

bool js_check_within(const char *text, size_t size, size_t most_memory, GString *out, size_t *fault,
                     GError **error)
{
    text = size ? text : ""; /* an empty GBytes has NULL */
    Scan scan = {.at = text,
                 .end = text + size,
                 .copied = text,
                 .out = out,
                 .most_cost = most_memory,
                 .error = error};
    if (!scan_value(&scan, 0) || !scan_end(&scan)) {
        if (fault)
            *fault = (size_t)(scan.at - text);
        return false;
    }
    g_string_append_len(out, scan.copied, scan.end - scan.copied);
    return true;
}

bool js_check(const char *text, size_t size, GString *out, size_t *fault, GError **error)
{
    return js_check_within(text, size, SIZE_MAX, out, fault, error);
}

const char *js_string_end(const char *quote)
{
    const char *at = quote + 1;
    while (*at && *at != '"')
        at += *at == '\\' && at[1] ? 2 : 1;
    return at + (*at == '"');
}

void js_compact(GString *out, const char *json)
{
    g_autofree char *restored = NULL;
    if (strstr(json, JS_NUL_STAND_IN)) {
        g_auto(GStrv) parts = g_strsplit(json, JS_NUL_STAND_IN, -1);
        json = restored = g_strjoinv("\\u0000", parts);
    }

    const size_t start = out->len;
    g_string_set_size(out, start + strlen(json));
    char *to = out->str + start;
    while (*json) {
        if (*json == '"') {
            const char *end = js_string_end(json);
            to = mempcpy(to, json, (size_t)(end - json));
            json = end;
        } else {
            *to = *json++;
            to += (guchar)*to > ' ';
        }
    }
    g_string_truncate(out, (size_t)(to - out->str));
}

static char *break_line(char *to, int depth)
{
    const size_t width = INDENT * (size_t)CLAMP(depth, 0, DEEPEST_INDENT);
    *to++ = '\n';
    return (char *)memset(to, ' ', width) + width;
}

/* A line break after an opening mark waits for the next byte, since {} and [] have none. */
static char *indent_byte(JsIndenter *state, char *to, char byte)
{
    if (state->is_in_string) {
        state->is_in_string = state->is_escaped || byte != '"';
        state->is_escaped = !state->is_escaped && byte == '\\';
        *to++ = byte;
        return to;
    }

    const bool closes = byte == '}' || byte == ']';
    state->depth -= closes;
    if (closes != state->has_just_opened)
        to = break_line(to, state->depth);
    *to++ = byte;
    state->is_in_string = byte == '"';
    state->has_just_opened = byte == '{' || byte == '[';
    state->depth += state->has_just_opened;
    if (byte == ':')
        *to++ = ' ';
    return byte == ',' ? break_line(to, state->depth) : to;
}

size_t js_indent_part(JsIndenter *indenter, GString *out, size_t enough, const char *json,
                      size_t size)
{
    enum { MOST_FOR_A_BYTE = 2 * (INDENT * DEEPEST_INDENT + 2) };
    const size_t start = out->len;
    g_string_set_size(out, MAX(start, enough) + MOST_FOR_A_BYTE);
    JsIndenter state = *indenter;
    char *to = out->str + start;
    size_t taken = 0;
    for (const char *end = out->str + enough; taken < size && to < end; taken++)
        to = indent_byte(&state, to, json[taken]);
    g_string_truncate(out, (size_t)(to - out->str));
    *indenter = state;
    return taken;
}

void js_indent(GString *out, const char *json)
{
    enum { STEP = 4096 };
    JsIndenter indenter = {0};
    for (const char *end = json + strlen(json); json < end;)
        json += js_indent_part(&indenter, out, out->len + STEP, json, (size_t)(end - json));
    g_string_append_c(out, '\n');
}
