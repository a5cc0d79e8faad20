#include "model/parts.h"

static void plant(Json *record, const Json *path, const Json *part)
{
    const size_t last = js_length(path) - 1;
    for (size_t step = 0; step < last; step++) {
        const char *name = js_as_string(js_item(path, step));
        Json *inner = js_member(record, name);
        record = inner ? inner : js_set(record, name, json_object_new_object());
    }
    if (js_length(part))
        js_set(record, js_as_string(js_item(path, last)), json_object_get(js_item(part, 0)));
}

Json *parts_assemble(const Json *paths, const char *parts)
{
    g_autoptr(Json) found = js_parse(parts);
    const bool whole = js_length(paths) && !js_length(js_item(paths, 0));
    Json *record =
        whole ? json_object_get(js_item(js_item(found, 0), 0)) : json_object_new_object();

    JS_EACH_ITEM (found, part)
        if (part.value && js_length(js_item(paths, part.position)))
            plant(record, js_item(paths, part.position), part.value);
    return record;
}
