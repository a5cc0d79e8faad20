#include "model/hcl/scanner.h"

#include <string.h>

#define DIGITS "0123456789"

static void advance_to(HclScanner *scanner, const char *end)
{
    for (; scanner->rest < end; scanner->rest++)
        scanner->rest_line += *scanner->rest == '\n';
}

static bool take(HclScanner *scanner, HclToken token, const char *end)
{
    scanner->token = token;
    g_string_append_len(scanner->text, scanner->rest, end - scanner->rest);
    scanner->rest = end;
    return true;
}

static bool refuse(const HclScanner *scanner, const char *reason, GError **error)
{
    return fail(error, ERR_INVALID, "line %d: %s", scanner->rest_line, reason);
}

static bool skip_blanks(HclScanner *scanner, GError **error)
{
    for (;;) {
        advance_to(scanner, scanner->rest + strspn(scanner->rest, " \t\r\n"));
        const char *at = scanner->rest;
        if (at[0] == '#' || (at[0] == '/' && at[1] == '/')) {
            scanner->rest = strchrnul(at, '\n');
        } else if (at[0] == '/' && at[1] == '*') {
            const char *end = strstr(at + 2, "*/");
            if (!end)
                return refuse(scanner, "this comment is never closed", error);
            advance_to(scanner, end + 2);
        } else {
            return true;
        }
    }
}

static bool read_digits(const char **at, int count, int base, gunichar *value)
{
    *value = 0;
    for (int i = 0; i < count; i++, ++*at) {
        const int digit = g_ascii_xdigit_value(**at);
        if (digit < 0 || digit >= base)
            return false;
        *value = *value * base + digit;
    }
    return true;
}

/* JSON writes a character beyond 16 bits as two escapes. */
static gunichar join_surrogates(const char **at, gunichar high)
{
    gunichar low = 0;
    if (high >> 10 != 0xd800 >> 10 || strncmp(*at, "\\u", 2) != 0)
        return high;
    const char *after = *at + 2;
    if (!read_digits(&after, 4, 16, &low) || low >> 10 != 0xdc00 >> 10)
        return high;
    *at = after;
    return 0x10000 + ((high & 0x3ff) << 10) + (low & 0x3ff);
}

/* `at` is just past the backslash. */
static bool read_escape(const char **at, bool json, GString *text)
{
    static const char letters[] = "abfnrtv\\\"/", meanings[] = "\a\b\f\n\r\t\v\\\"/";
    const char letter = **at;
    gunichar value = 0;

    if (g_ascii_isdigit(letter)) {
        if (!read_digits(at, 3, 8, &value) || value > 0xff)
            return false;
    } else if (letter == 'x') {
        ++*at;
        if (!read_digits(at, 2, 16, &value))
            return false;
    } else if (letter == 'u' || letter == 'U') {
        ++*at;
        if (!read_digits(at, letter == 'u' ? 4 : 8, 16, &value) || value > 0x10ffff)
            return false;
        value = join_surrogates(at, value);
        g_string_append_unichar(text, g_unichar_validate(value) ? value : 0xfffd);
        return true;
    } else {
        const char *known = letter ? strchr(letters, letter) : NULL;
        if (!known || (letter == '/' && !json))
            return false;
        ++*at;
        value = (guchar)meanings[known - letters];
    }
    g_string_append_c(text, (char)value);
    return true;
}

/* Just past the brace that closes the ${ at `at`, or NULL. */
static const char *interpolation_end(const char *at)
{
    int open = 0;
    for (at++; *at; at++) {
        open += (*at == '{') - (*at == '}');
        if (!open)
            return at + 1;
    }
    return NULL;
}

static bool scan_string(HclScanner *scanner, GError **error)
{
    scanner->token = HCL_TOKEN_STRING;
    scanner->rest++;
    while (*scanner->rest != '"') {
        const char *at = scanner->rest;
        if (!*at || *at == '\n')
            return refuse(scanner, "this string is never closed", error);

        if (*at == '\\') {
            scanner->rest++;
            if (!read_escape(&scanner->rest, scanner->json, scanner->text))
                return refuse(scanner, "invalid escape; a backslash is written \\\\", error);
            continue;
        }
        /* Nothing is interpolated, but quotes and backslashes in ${...} are plain text. */
        const bool interpolates = !scanner->json && at[0] == '$' && at[1] == '{';
        const char *end =
            interpolates ? interpolation_end(at) : at + 1 + strcspn(at + 1, "\"\\\n$");
        if (!end)
            return refuse(scanner, "this ${ is never closed", error);
        g_string_append_len(scanner->text, at, end - at);
        advance_to(scanner, end);
    }
    scanner->rest++;
    return true;
}

/* The length of the line at `at`, without LF or CRLF. */
static size_t line_length(const char *at)
{
    const size_t length = strchrnul(at, '\n') - at;
    return length - (length && at[length - 1] == '\r');
}

/* The start of the first line from `line` on that holds only the marker, or NULL. */
static const char *find_marker(const char *line, const char *marker, size_t length)
{
    while (line) {
        const char *word = line + strspn(line, " \t");
        if (line_length(word) == length && memcmp(word, marker, length) == 0)
            return line;
        line = strchr(word, '\n');
        line = line ? line + 1 : NULL;
    }
    return NULL;
}

/* The lines up to `last`, less its first `indent` characters if they all start with those. */
static void append_lines(GString *text, const char *first, const char *last, size_t indent)
{
    for (const char *line = first; line < last; line = strchr(line, '\n') + 1)
        if (strncmp(line, last, indent) != 0)
            indent = 0;
    for (const char *line = first; line < last; line = strchr(line, '\n') + 1) {
        g_string_append_len(text, line + indent, (gssize)line_length(line + indent));
        g_string_append_c(text, '\n');
    }
}

static bool is_letter(const char *at)
{
    return g_ascii_isalpha(*at) || *at == '_' ||
           ((*at & 0x80) && g_unichar_isalpha(g_utf8_get_char(at)));
}

static const char *word_end(const char *at, const char *others)
{
    while (is_letter(at) || (*at && strchr(others, *at)))
        at = g_utf8_next_char(at);
    return at;
}

static bool scan_heredoc(HclScanner *scanner, GError **error)
{
    const bool indented = scanner->rest[2] == '-';
    const char *marker = scanner->rest + 2 + indented;
    const size_t length = word_end(marker, DIGITS) - marker;
    if (!length || length != line_length(marker))
        return refuse(scanner, "<< must be followed by one word and the end of the line", error);

    const char *line_end = strchr(marker, '\n');
    const char *last = line_end ? find_marker(line_end + 1, marker, length) : NULL;
    if (!last)
        return refuse(scanner, "this heredoc is never closed", error);

    const size_t indent = strspn(last, " \t");
    append_lines(scanner->text, line_end + 1, last, indented ? indent : 0);
    scanner->token = HCL_TOKEN_HEREDOC;
    advance_to(scanner, last + indent + length);
    return true;
}

/* `at` itself if no number starts there. */
static const char *number_end(const char *at)
{
    const char *end = at + (*at == '-');
    if (end[0] == '0' && g_ascii_tolower(end[1]) == 'x' && g_ascii_isxdigit(end[2]))
        return end + 2 + strspn(end + 2, DIGITS "abcdefABCDEF");
    if (!g_ascii_isdigit(end[*end == '.']))
        return at;

    end += strspn(end, DIGITS);
    if (*end == '.')
        end += 1 + strspn(end + 1, DIGITS);
    if (g_ascii_tolower(*end) == 'e') {
        end += 1 + (end[1] == '+' || end[1] == '-');
        end += strspn(end, DIGITS);
    }
    return end;
}

static bool refuse_character(const HclScanner *scanner, GError **error)
{
    const char *at = scanner->rest;
    if (g_ascii_isgraph(*at))
        return fail(error, ERR_INVALID, "line %d: unexpected character %c", scanner->line, *at);
    return fail(error, ERR_INVALID, "line %d: unexpected character U+%04X", scanner->line,
                g_utf8_get_char(at));
}

bool hcl_scan(HclScanner *scanner, GError **error)
{
    if (!skip_blanks(scanner, error))
        return false;
    g_string_truncate(scanner->text, 0);
    scanner->line = scanner->rest_line;

    const char *at = scanner->rest;
    if (!*at)
        return take(scanner, HCL_TOKEN_END, at);
    if (*at == '"')
        return scan_string(scanner, error);
    if (strchr("{}[]=:,", *at))
        return take(scanner, HCL_TOKEN_MARK, at + 1);
    if (is_letter(at))
        return take(scanner, HCL_TOKEN_WORD, word_end(at, DIGITS "-."));
    if (at[0] == '<' && at[1] == '<' && !scanner->json)
        return scan_heredoc(scanner, error);

    const char *end = number_end(at);
    return end > at ? take(scanner, HCL_TOKEN_NUMBER, end) : refuse_character(scanner, error);
}
