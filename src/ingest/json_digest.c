#include "ingest/json_digest.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *name;
    Json *value;
} Entry;

static int by_name(const void *a, const void *b)
{
    return strcmp(((const Entry *)a)->name, ((const Entry *)b)->name);
}

static void append_text(GString *out, const char *text)
{
    g_string_append_len(out, text, (gssize)strlen(text) + 1);
}

static void append_number(GString *out, uint64_t number)
{
    g_string_append_len(out, (const char *)&number, sizeof number);
}

static void append_value(GString *out, Json *value);

static void append_members(GString *out, const Json *object)
{
    g_autofree Entry *entries = g_new(Entry, js_length(object) + 1);
    size_t filled = 0;
    bool sorted = true;
    JS_EACH_MEMBER (object, member) {
        sorted = sorted && (filled == 0 || strcmp(entries[filled - 1].name, member.name) < 0);
        entries[filled++] = (Entry){member.name, member.value};
    }
    if (!sorted)
        qsort(entries, filled, sizeof *entries, by_name);

    append_number(out, filled);
    for (size_t i = 0; i < filled; i++) {
        append_text(out, entries[i].name);
        append_value(out, entries[i].value);
    }
}

/* Each value gives its type first and marks its own end, so no two are written alike. */
static void append_value(GString *out, Json *value)
{
    const json_type type = json_object_get_type(value);
    g_string_append_c(out, (char)type);
    if (type == json_type_object) {
        append_members(out, value);
    } else if (type == json_type_array) {
        append_number(out, js_length(value));
        JS_EACH_ITEM (value, item)
            append_value(out, item.value);
    } else if (type == json_type_int || type == json_type_boolean) {
        /* Each getter saturates where the other is exact. */
        append_number(out, (uint64_t)json_object_get_int64(value));
        append_number(out, json_object_get_uint64(value));
    } else if (type != json_type_null) {
        append_text(out, type == json_type_string ? js_as_string(value) : js_text(value));
    }
}

Digest json_digest(Json *value)
{
    g_autoptr(GString) bytes = g_string_sized_new(8192);
    append_value(bytes, value);
    return digest_of(bytes->str, bytes->len);
}
