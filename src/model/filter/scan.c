#include "model/filter/scan.h"

#include <string.h>

#define SPACES " \t\r\n"
#define DIGITS "0123456789"

void scanner_init(Scanner *scanner, const char *text)
{
    *scanner = (Scanner){.text = text, .at = text, .farthest = text, .expected = g_ptr_array_new()};
    const char *end = NULL;
    if (!g_utf8_validate(text, -1, &end)) {
        scanner->at = end;
        scanner_refuse(scanner, "invalid encoding");
    }
}

void scanner_clear(Scanner *scanner)
{
    g_clear_pointer(&scanner->expected, g_ptr_array_unref);
    g_clear_error(&scanner->fault);
}

void scanner_refuse(Scanner *scanner, const char *format, ...)
{
    if (scanner->fault)
        return;

    size_t line = 1, column = 1;
    for (const char *c = scanner->text; c < scanner->at; c = g_utf8_next_char(c)) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + 1;
    }
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *cause = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    fail(&scanner->fault, ERR_INVALID, "%zu:%zu (%td): %s", line, column,
         scanner->at - scanner->text, cause);
}

/* An expectation is a phrase, or a description in angle brackets. */
static void append_expected(GString *out, const char *expected)
{
    if (expected[0] == '<' && g_ascii_isalpha(expected[1])) {
        g_string_append_len(out, expected + 1, (gssize)strlen(expected) - 2);
        return;
    }
    g_autofree char *words = g_strstrip(g_strdelimit(g_strdup(expected), "~", ' '));
    g_string_append_printf(out, "\"%s\"", words);
}

void scanner_explain(Scanner *scanner, GError **error)
{
    g_autoptr(GString) list = g_string_new(NULL);
    const size_t count = scanner->expected->len;
    for (size_t i = 0; i < count; i++) {
        g_string_append(list, i == 0 ? "" : i + 1 < count ? ", " : " or ");
        append_expected(list, g_ptr_array_index(scanner->expected, i));
    }
    scanner->at = scanner->farthest;
    scanner_refuse(scanner, "no match found, expected: %s", list->str);
    g_propagate_error(error, g_steal_pointer(&scanner->fault));
}

static bool expect(Scanner *scanner, const char *at, const char *expected)
{
    if (at > scanner->farthest) {
        scanner->farthest = at;
        g_ptr_array_set_size(scanner->expected, 0);
    }
    if (at == scanner->farthest &&
        !g_ptr_array_find_with_equal_func(scanner->expected, expected, g_str_equal, NULL))
        g_ptr_array_add(scanner->expected, (char *)expected);
    return false;
}

bool scan_phrase(Scanner *scanner, const char *phrase)
{
    const char *at = scanner->at, *start = at + strspn(at, SPACES);
    for (const char *c = phrase; *c; c++) {
        const bool is_space = *c == ' ' || *c == '~';
        const size_t found = is_space ? strspn(at, SPACES) : *at == *c;
        if (!found && *c == ' ' && (c == phrase || !c[1]) && !g_ascii_isalnum(*at))
            return expect(scanner, at, *at ? "<a space>" : "<more>");
        if (!found && *c != '~')
            return expect(scanner, start, phrase);
        at += found;
    }
    if (!scanner->fault)
        scanner->at = at;
    return !scanner->fault;
}

bool scan_end(Scanner *scanner)
{
    const char *end = scanner->at + strspn(scanner->at, SPACES);
    return !scanner->fault && (!*end || expect(scanner, end, "<the end>"));
}

static size_t name_length(const char *text)
{
    size_t length = g_ascii_isalpha(*text);
    while (length && (g_ascii_isalnum(text[length]) || text[length] == '_' || text[length] == '/'))
        length++;
    return length;
}

char *scan_name(Scanner *scanner)
{
    const size_t length = scanner->fault ? 0 : name_length(scanner->at);
    if (!length) {
        expect(scanner, scanner->at, "<a name>");
        return NULL;
    }
    scanner->at += length;
    return g_strndup(scanner->at - length, length);
}

/* Reads exactly `count` digits at *text, and moves past them. */
static bool read_digits(const char **text, int count, int base, uint32_t *value)
{
    for (*value = 0; count > 0; count--, (*text)++) {
        const int digit = g_ascii_xdigit_value(**text);
        if (digit < 0 || digit >= base)
            return false;
        *value = *value * base + digit;
    }
    return true;
}

/* Appends what the escape at *text, just after its backslash, stands for. Moves past it. */
static bool append_escape(GString *out, const char **text)
{
    static const char letters[] = "abfnrtv\\\"", meanings[] = "\a\b\f\n\r\t\v\\\"";
    const char letter = **text, *simple = letter ? strchr(letters, letter) : NULL;
    uint32_t value = 0;

    *text += g_ascii_isalpha(letter) || simple;
    if (letter == 'u' || letter == 'U') {
        if (!read_digits(text, letter == 'u' ? 4 : 8, 16, &value) || !g_unichar_validate(value))
            return false;
        g_string_append_unichar(out, value);
        return true;
    }
    if (simple)
        value = (uint32_t)meanings[simple - letters];
    else if (letter == 'x' ? !read_digits(text, 2, 16, &value)
                           : !g_ascii_isdigit(letter) || !read_digits(text, 3, 8, &value))
        return false;
    g_string_append_c(out, (char)value);
    return value <= UINT8_MAX;
}

/* "escaped" or `raw`, as Go writes them. */
static GString *scan_string(Scanner *scanner)
{
    const char quote = *scanner->at;
    if (scanner->fault || (quote != '"' && quote != '`')) {
        expect(scanner, scanner->at, "<a string>");
        return NULL;
    }
    g_autoptr(GString) out = g_string_new(NULL);
    const char *at = scanner->at + 1, *problem = NULL;
    while (!problem && *at != quote) {
        scanner->at = at;
        const char c = *at++;
        if (!c || (c == '\n' && quote == '"'))
            problem = "Unterminated string literal";
        else if (c == '\\' && quote == '"')
            problem = append_escape(out, &at) ? NULL : "Invalid escape; `raw` strings need none";
        else if (c != '\r' || quote == '"')
            g_string_append_c(out, c);
    }
    if (problem) {
        scanner_refuse(scanner, "rule \"string\": %s", problem);
        return NULL;
    }
    scanner->at = at + 1;
    return g_steal_pointer(&out);
}

static size_t segment_length(const char *text)
{
    const char *end = text;
    while (*end && (g_unichar_isalnum(g_utf8_get_char(end)) || strchr("-_.~:|", *end)))
        end = g_utf8_next_char(end);
    return end - text;
}

/* "/A/B", a JSON pointer. */
static Selector *scan_pointer(Scanner *scanner)
{
    g_autoptr(Selector) selector = selector_new();
    selector->is_pointer = true;
    const char *at = scanner->at + 1;
    for (size_t length = 0; *at == '/' && (length = segment_length(at + 1)); at += length + 1) {
        g_autoptr(GString) name = g_string_new_len(at + 1, (gssize)length);
        g_string_replace(name, "~1", "/", 0);
        g_string_replace(name, "~0", "~", 0);
        selector_add(selector, name->str, name->len);
    }
    if (*at != '"' || !selector->steps->len)
        return NULL;
    scanner->at = at + 1;
    return g_steal_pointer(&selector);
}

/* .name, .0 or ["key"] */
static bool scan_step(Scanner *scanner, Selector *selector)
{
    const char *start = scanner->at;
    if (*start == '.') {
        const size_t length = MAX(name_length(start + 1), strspn(start + 1, DIGITS));
        if (!length)
            return expect(scanner, start + 1, "<a name>");
        selector_add(selector, start + 1, length);
        scanner->at += length + 1;
        return true;
    }
    if (*start != '[' || !scan_phrase(scanner, "[~"))
        return false;

    g_autoptr(GString) key = scan_string(scanner);
    if (!key || !scan_phrase(scanner, "~]")) {
        scanner->at = start;
        return false;
    }
    selector_add(selector, key->str, key->len);
    return true;
}

static Selector *scan_dotted(Scanner *scanner)
{
    g_autofree char *name = scan_name(scanner);
    if (!name)
        return NULL;

    Selector *selector = selector_new();
    selector_add(selector, name, strlen(name));
    while (scan_step(scanner, selector))
        continue;
    return selector;
}

Selector *scan_selector(Scanner *scanner)
{
    Selector *pointer = !scanner->fault && *scanner->at == '"' ? scan_pointer(scanner) : NULL;
    return pointer ? pointer : scan_dotted(scanner);
}

static Literal *scan_number(Scanner *scanner)
{
    const char *start = scanner->at, *digits = start + (*start == '-');
    const char *end = digits + (*digits == '0' ? 1 : strspn(digits, DIGITS));
    if (scanner->fault || end == digits) {
        expect(scanner, start, "<a number>");
        return NULL;
    }
    if (end[0] == '.' && g_ascii_isdigit(end[1]))
        end += 1 + strspn(end + 1, DIGITS);

    scanner->at = end;
    if (*end && !strchr(SPACES ")}", *end)) {
        scanner_refuse(scanner, "rule \"number\": Invalid number literal; text needs quotes");
        return NULL;
    }
    return literal_new(start, end - start);
}

/* As in Nomad, what can be read as a selector stands for its text: "/a/b" is a/b. */
Literal *scan_value(Scanner *scanner)
{
    g_autoptr(Selector) word = scan_selector(scanner);
    if (word) {
        g_autofree char *text = selector_text(word);
        return literal_new(text, strlen(text));
    }
    g_autoptr(GString) string = scan_string(scanner);
    return string ? literal_new(string->str, string->len) : scan_number(scanner);
}
