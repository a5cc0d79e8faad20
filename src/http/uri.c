#include "http/uri.h"

#include <string.h>

enum { MAX_PARAMETERS = 100 };

static char *decode(const char *text, const char *end, const char *part, GError **error)
{
    g_autofree char *decoded = g_uri_unescape_segment(text, end, NULL);
    if (!decoded)
        fail(error, ERR_INVALID, "the %s holds %%00, or a %% without two hexadecimal digits", part);
    else if (!g_utf8_validate(decoded, -1, NULL))
        fail(error, ERR_INVALID, "the %s is not UTF-8", part);
    else
        return g_steal_pointer(&decoded);
    return NULL;
}

char *uri_path(const char *uri, GError **error)
{
    return decode(uri, strchrnul(uri, '?'), "path", error);
}

static bool add_decoded(GPtrArray *pairs, const char *text, const char *end, GError **error)
{
    char *decoded = decode(text, end, "query string", error);
    if (decoded)
        g_ptr_array_add(pairs, decoded);
    return decoded != NULL;
}

char **uri_query(const char *uri, GError **error)
{
    const char *mark = strchr(uri, '?');
    g_autofree char *query = g_strdelimit(g_strdup(mark ? mark + 1 : ""), "+", ' ');
    g_autoptr(GPtrArray) pairs = g_ptr_array_new_with_free_func(g_free);

    char *rest = NULL;
    for (char *pair = strtok_r(query, "&", &rest); pair; pair = strtok_r(NULL, "&", &rest)) {
        if (pairs->len == 2 * MAX_PARAMETERS) {
            fail(error, ERR_INVALID, "the query string has more than the limit of %d parameters",
                 MAX_PARAMETERS);
            return NULL;
        }
        const char *equals = strchrnul(pair, '=');
        if (!add_decoded(pairs, pair, equals, error) ||
            !add_decoded(pairs, *equals ? equals + 1 : equals, NULL, error))
            return NULL;
    }
    g_ptr_array_add(pairs, NULL);
    return (char **)g_ptr_array_free(g_steal_pointer(&pairs), FALSE);
}

char *uri_without_doubled_slashes(const char *uri)
{
    const char *query = strchrnul(uri, '?');
    if (!g_strstr_len(uri, query - uri, "//"))
        return NULL;

    GString *clean = g_string_new(NULL);
    for (const char *at = uri; at < query; at++)
        if (at[0] != '/' || at[1] != '/')
            g_string_append_c(clean, *at);
    return g_string_free(g_string_append(clean, query), FALSE);
}

bool uri_match(const char *path, const char *pattern, char **subject)
{
    size_t before = 0;
    for (; pattern[before] != '{'; before++)
        if (path[before] != pattern[before] || !path[before])
            return path[before] == pattern[before];

    const char *suffix = strchr(pattern + before, '}') + 1;
    if (!g_str_has_suffix(path + before, suffix))
        return false;

    const size_t length = strlen(path + before) - strlen(suffix);
    if (suffix[-2] != '.' && memchr(path + before, '/', length))
        return false;
    if (subject)
        *subject = g_strndup(path + before, length);
    return true;
}

bool uri_is_loopback(const char *host)
{
    return (g_str_has_prefix(host, "127.") && g_hostname_is_ip_address(host)) ||
           g_str_equal(host, "::1") || !g_ascii_strcasecmp(host, "localhost");
}
