#include "model/filter/projection.h"

#include <string.h>

/* Starting the parser costs several times what a short value does, so plain ones go without. */
static Json *value_of(const char *text, size_t size)
{
    if (*text == '"' && !memchr(text, '\\', size))
        return json_object_new_string_len(text + 1, (int)size - 2);

    g_autofree char *whole = g_strndup(text, size);
    int64_t number = 0;
    return g_ascii_isdigit(*text) &&
                   g_ascii_string_to_signed(whole, 10, 0, INT64_MAX, &number, NULL)
               ? json_object_new_int64(number)
               : js_parse(whole);
}

static void plant(Json *record, const Json *path, const char *part, size_t size)
{
    const size_t last = js_length(path) - 1;
    for (size_t step = 0; step < last; step++) {
        const char *name = js_as_string(js_item(path, step));
        Json *inner = js_member(record, name);
        record = inner ? inner : js_set(record, name, json_object_new_object());
    }
    if (size)
        js_set(record, js_as_string(js_item(path, last)), value_of(part, size));
}

Json *projection_assemble(const Json *paths, const char *parts)
{
    Json *record = json_object_new_object();
    JS_EACH_ITEM (paths, path) {
        const char *part = parts + 1;
        parts = strchrnul(part, '\t');
        const size_t size = parts - part;
        if (!js_length(path.value)) {
            json_object_put(record);
            record = value_of(part, size);
        } else if (size != 1 || *part != '-') {
            plant(record, path.value, part, size);
        }
    }
    return record;
}
