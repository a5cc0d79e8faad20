#include "base/config/key_values.h"

#include "base/error.h"
#include "base/text.h"

Json *key_values_parse(const char *text, const char *default_key, GError **error)
{
    g_autoptr(Json) pairs = json_object_new_object();
    g_auto(GStrv) entries = g_strsplit(text ? text : "", ",", -1);
    for (char **entry = entries; *entry; entry++) {
        g_auto(GStrv) halves = g_strsplit(g_strstrip(*entry), "=", 2);
        if (!halves[0])
            continue;
        const char *key = halves[1] ? g_strstrip(halves[0]) : default_key;
        if (!key || !*key || js_has(pairs, key)) {
            g_autofree char *excerpt = text_excerpt(*entry);
            fail(error, ERR_INVALID, "%s is not key=value, or repeats a key", excerpt);
            return NULL;
        }
        js_set_string(pairs, key, g_strstrip(halves[halves[1] ? 1 : 0]));
    }
    return g_steal_pointer(&pairs);
}
