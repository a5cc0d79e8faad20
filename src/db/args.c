#include "db/args.h"

#include <inttypes.h>

const char *db_format_int(char buffer[DB_INT_SIZE], int64_t number)
{
    g_snprintf(buffer, DB_INT_SIZE, "%" PRId64, number);
    return buffer;
}

char *db_format_array(const char *const *items)
{
    if (!items)
        return NULL;

    GString *array = g_string_new("{");
    for (const char *const *item = items; *item; item++) {
        g_string_append(array, item == items ? "\"" : ",\"");
        for (const char *at = *item; *at; at++) {
            if (*at == '"' || *at == '\\')
                g_string_append_c(array, '\\');
            g_string_append_c(array, *at);
        }
        g_string_append_c(array, '"');
    }
    return g_string_free(g_string_append_c(array, '}'), FALSE);
}
