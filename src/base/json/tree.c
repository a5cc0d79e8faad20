#include "base/json/tree.h"

#include "base/json/cost.h"
#include "base/json/text.h"

#include <string.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_tokener, json_tokener_free)

/* Room for the levels that allocd wraps around a caller's document. */
enum { TOKENER_DEPTH = 2 * JS_MAX_DEPTH };

Json *js_parse(const char *text)
{
    g_autoptr(json_tokener) tokener = json_tokener_new_ex(TOKENER_DEPTH);
    return text ? json_tokener_parse_ex(tokener, text, -1) : NULL;
}

Json *js_parse_within(const char *text, size_t size, size_t most_memory, size_t *fault,
                      GError **error)
{
    g_autoptr(GString) checked = g_string_sized_new(size);
    if (!js_check_within(text, size, most_memory, checked, fault, error))
        return NULL;

    Json *value = js_parse(checked->str);
    if (!value) {
        if (fault)
            *fault = 0;
        fail(error, ERR_INVALID, "expected a JSON object, found null");
    }
    return value;
}

Json *js_parse_bytes(const char *text, size_t size, size_t *fault, GError **error)
{
    return js_parse_within(text, size, SIZE_MAX, fault, error);
}

const char *js_text(Json *value)
{
    return json_object_to_json_string_ext(value,
                                          JSON_C_TO_STRING_PLAIN | JSON_C_TO_STRING_NOSLASHESCAPE);
}

Json *js_copy(Json *value)
{
    Json *copy = NULL;
    if (value && json_object_deep_copy(value, &copy, NULL) != 0)
        g_error("out of memory");
    return copy;
}

const char *js_type_name(const Json *value)
{
    static const char *const names[] = {
        [json_type_null] = "null",        [json_type_boolean] = "a boolean",
        [json_type_double] = "a number",  [json_type_int] = "a number",
        [json_type_object] = "an object", [json_type_array] = "an array",
        [json_type_string] = "a string"};
    return names[json_object_get_type(value)];
}

bool js_is_object(const Json *value)
{
    return json_object_is_type(value, json_type_object);
}

bool js_is_array(const Json *value)
{
    return json_object_is_type(value, json_type_array);
}

const char *js_as_string(const Json *value)
{
    return json_object_is_type(value, json_type_string) ? json_object_get_string((Json *)value)
                                                        : NULL;
}

/* Works on the digits, since a double would round a time in nanoseconds. */
static bool decimal_to_int(const char *text, int64_t *number)
{
    const int sign = *text == '-' ? -1 : 1;
    text += sign < 0;
    const char *end = text + strcspn(text, "eE");
    int64_t whole_digits =
        (int64_t)strcspn(text, ".eE") + (*end ? g_ascii_strtoll(end + 1, NULL, 10) : 0);

    *number = 0;
    for (; text < end || whole_digits > 0; whole_digits--) {
        text += text < end && *text == '.';
        const int digit = text < end ? *text++ - '0' : 0;
        if (whole_digits <= 0 ? digit != 0
                              : __builtin_mul_overflow(*number, 10, number) ||
                                    __builtin_add_overflow(*number, sign * digit, number))
            return false;
    }
    return true;
}

bool js_as_int(const Json *value, int64_t *number)
{
    if (json_object_is_type(value, json_type_double))
        return decimal_to_int(js_text((Json *)value), number);
    if (!json_object_is_type(value, json_type_int))
        return false;
    *number = json_object_get_int64(value);
    return json_object_get_uint64(value) <= INT64_MAX;
}

size_t js_length(const Json *value)
{
    if (js_is_object(value))
        return (size_t)json_object_object_length(value);
    return js_is_array(value) ? json_object_array_length(value) : 0;
}

Json *js_item(const Json *array, size_t position)
{
    return js_is_array(array) ? json_object_array_get_idx(array, position) : NULL;
}

Json *js_member(const Json *object, const char *name)
{
    return json_object_object_get(object, name);
}

bool js_has(const Json *object, const char *name)
{
    return json_object_object_get_ex(object, name, NULL);
}

const char *js_string(const Json *object, const char *name)
{
    const char *text = js_as_string(js_member(object, name));
    return text ? text : "";
}

int64_t js_int(const Json *object, const char *name)
{
    int64_t number = 0;
    return js_as_int(js_member(object, name), &number) ? number : 0;
}

bool js_bool(const Json *object, const char *name)
{
    const Json *value = js_member(object, name);
    return json_object_is_type(value, json_type_boolean) && json_object_get_boolean(value);
}

Json *js_set(Json *object, const char *name, Json *value)
{
    json_object_object_add(object, name, value);
    return value;
}

Json *js_append(Json *array, Json *value)
{
    json_object_array_add(array, value);
    return value;
}

void js_set_string(Json *object, const char *name, const char *value)
{
    js_set(object, name, json_object_new_string(value));
}

void js_set_int(Json *object, const char *name, int64_t value)
{
    js_set(object, name, json_object_new_int64(value));
}

void js_set_double(Json *object, const char *name, double value)
{
    js_set(object, name, json_object_new_double(value));
}

void js_set_bool(Json *object, const char *name, bool value)
{
    js_set(object, name, json_object_new_boolean(value));
}

void js_remove(Json *object, const char *name)
{
    if (js_is_object(object))
        json_object_object_del(object, name);
}

JsCursor js_cursor(const Json *container)
{
    return (JsCursor){
        .container = container,
        .entry = js_is_object(container) ? lh_table_head(json_object_get_object(container)) : NULL};
}

bool js_next_item(JsCursor *cursor)
{
    if (!js_is_array(cursor->container) || cursor->visited >= js_length(cursor->container))
        return false;
    cursor->position = cursor->visited++;
    cursor->value = js_item(cursor->container, cursor->position);
    return true;
}

bool js_next_member(JsCursor *cursor)
{
    if (!cursor->entry)
        return false;
    cursor->name = lh_entry_k(cursor->entry);
    cursor->value = lh_entry_v(cursor->entry);
    cursor->entry = lh_entry_next(cursor->entry);
    return true;
}

size_t js_cost(const Json *value)
{
    size_t cost = 0, count = 0;
    JS_EACH_ITEM (value, item)
        cost += JS_ITEM_COST + js_cost(item.value);
    JS_EACH_MEMBER (value, member)
        cost += js_member_cost(count++, strlen(member.name)) + js_cost(member.value);

    switch (json_object_get_type(value)) {
    case json_type_null:
        return 0;
    case json_type_object:
        return JS_OBJECT_COST + cost;
    case json_type_array:
        return JS_ARRAY_COST + cost;
    case json_type_double:
        return JS_SCALAR_COST + JS_FRACTION_COST;
    default:
        return JS_SCALAR_COST + (size_t)json_object_get_string_len(value);
    }
}
