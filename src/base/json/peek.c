#include "base/json/peek.h"

#include "base/json/text.h"

#include <string.h>

/* Longer than any name that is looked for, even if each letter is an escape. */
enum { LONGEST_NAME = 256 };

static const char *skip_space(const char *at)
{
    return at + strspn(at, " \t\r\n");
}

/* The comma or closing mark that follows the value. */
static const char *value_end(const char *at)
{
    for (int depth = 0; *at && (depth || !strchr(",]}", *at));) {
        depth += (*at == '{' || *at == '[') - (*at == '}' || *at == ']');
        at = *at == '"' ? js_string_end(at) : at + 1;
    }
    return at;
}

static bool is_name(const char *quote, const char *end, const char *name)
{
    const size_t length = (size_t)(end - quote);
    if (length > LONGEST_NAME)
        return false;
    g_autofree char *text = g_strndup(quote + 1, length - 2);
    if (g_str_is_ascii(text) && !strchr(text, '\\'))
        return !g_ascii_strcasecmp(text, name);

    g_autofree char *quoted = g_strndup(quote, length);
    g_autoptr(Json) string = js_parse(quoted);
    g_autofree char *folded = g_utf8_casefold(js_as_string(string), -1);
    return !g_ascii_strcasecmp(folded, name);
}

/* Where that member's value starts, or NULL. */
static const char *find_member(const char *object, const char *name)
{
    const char *found = NULL;
    for (const char *at = object; *object == '{' && *at != '}';) {
        const char *quote = skip_space(at + 1);
        if (*quote != '"')
            break;
        const char *end = js_string_end(quote), *value = skip_space(skip_space(end) + 1);
        found = is_name(quote, end, name) ? value : found;
        at = value_end(value);
    }
    return found;
}

Json *js_peek(const char *json, const char *const *names)
{
    const char *at = skip_space(json);
    for (; at && *names; names++)
        at = find_member(at, *names);
    if (!at || *at == '{' || *at == '[')
        return NULL;
    g_autofree char *scalar = g_strndup(at, (size_t)(value_end(at) - at));
    return js_parse(scalar);
}
