#include "model/filter/value.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

const Shape value_any_shape = {SHAPE_ANY};
static const Shape string_shape = {SHAPE_STRING}, bool_shape = {SHAPE_BOOL};
static const Shape float_shape = {SHAPE_FLOAT}, index_shape = {SHAPE_INT, .bits = 64};
static const Shape byte_shape = {SHAPE_UNSIGNED, .bits = 8};
static const Shape list_shape = {SHAPE_LIST, .item = &value_any_shape};
static const Shape map_shape = {SHAPE_MAP, .item = &value_any_shape};

const Shape *value_item_shape(const Shape *collection)
{
    if (collection->kind == SHAPE_ANY)
        return collection;
    return collection->kind == SHAPE_BYTES ? &byte_shape : collection->item;
}

const Shape *value_key_shape(const Shape *collection)
{
    if (collection->kind == SHAPE_ANY)
        return collection;
    if (collection->kind == SHAPE_MAP)
        return &string_shape;
    return value_item_shape(collection) ? &index_shape : NULL;
}

/* As Go decodes JSON of no declared type: every number is a float. */
static const Shape *shape_found(const Json *json)
{
    switch (json_object_get_type(json)) {
    case json_type_string:
        return &string_shape;
    case json_type_boolean:
        return &bool_shape;
    case json_type_array:
        return &list_shape;
    case json_type_object:
        return &map_shape;
    default:
        return &float_shape;
    }
}

Value value_of(const Shape *shape, const Json *json, bool optional)
{
    if (!json && (optional || shape->kind == SHAPE_ANY))
        return (Value){VALUE_NIL, shape};

    Value value = {VALUE_PRESENT, shape->kind == SHAPE_ANY ? shape_found(json) : shape, json};
    switch (value.shape->kind) {
    case SHAPE_BOOL:
        value.boolean = json_object_get_boolean(json);
        break;
    case SHAPE_INT:
        value.integer = json_object_get_int64(json);
        break;
    case SHAPE_UNSIGNED:
        value.natural = json_object_get_uint64(json);
        break;
    case SHAPE_FLOAT:
        value.real = json_object_get_double(json);
        break;
    default:
        value.text = js_as_string(json) ? js_as_string(json) : "";
    }
    return value;
}

const char *value_kind_name(const Value *value)
{
    static const char *const names[] = {
        [SHAPE_STRING] = "string", [SHAPE_BOOL] = "bool",     [SHAPE_FLOAT] = "float64",
        [SHAPE_TIME] = "struct",   [SHAPE_BYTES] = "slice",   [SHAPE_LIST] = "slice",
        [SHAPE_MAP] = "map",       [SHAPE_RECORD] = "struct",
    };
    static const char *const whole_names[][4] = {{"int8", "int16", "int32", "int64"},
                                                 {"uint8", "uint16", "uint32", "uint64"}};
    if (value->presence != VALUE_PRESENT)
        return "invalid";

    const Shape *shape = value->shape;
    if (shape->kind == SHAPE_INT || shape->kind == SHAPE_UNSIGNED)
        return whole_names[shape->kind == SHAPE_UNSIGNED][g_bit_nth_lsf(shape->bits / 8, -1)];
    return names[shape->kind];
}

bool value_is(const Value *value, ShapeKind kind)
{
    return value->presence == VALUE_PRESENT && value->shape->kind == kind;
}

bool value_is_list(const Value *value)
{
    return value_is(value, SHAPE_LIST) || value_is(value, SHAPE_BYTES);
}

size_t value_length(const Value *collection)
{
    if (collection->shape->kind != SHAPE_BYTES)
        return js_length(collection->json);

    size_t digits = (size_t)json_object_get_string_len(collection->json);
    while (digits && collection->text[digits - 1] == '=')
        digits--;
    return digits * 3 / 4;
}

Value value_entry(const Value *map, const Json *json)
{
    return value_of(map->shape->item, json, map->shape->item->kind == SHAPE_RECORD);
}

Value value_item(const Value *list, size_t position)
{
    if (list->shape->kind == SHAPE_LIST)
        return value_entry(list, js_item(list->json, position));

    const char *group = list->text + position / 3 * 4;
    guchar bytes[6] = {0};
    gint state = 0;
    guint carried = 0;
    g_base64_decode_step(group, strnlen(group, 4), bytes, &state, &carried);
    return (Value){VALUE_PRESENT, &byte_shape, .natural = bytes[position % 3]};
}

static bool step_into_list(const Selector *selector, size_t position, Value *value, GError **error)
{
    const Literal *name = selector_step(selector, position)->name;
    if (*name->text && name->as[SHAPE_INT] != READ_OK) {
        g_autofree char *quoted = text_excerpt(name->text);
        return selector_fail(selector, position, error, "%s is not an index", quoted);
    }
    const int64_t index = name->integer;
    const size_t length = value_length(value);
    if (index >= 0 && (uint64_t)index < length)
        *value = value_item(value, (size_t)index);
    else if (position + 1 < selector->steps->len)
        value->presence = VALUE_MISSING;
    else
        return selector_fail(selector, position, error,
                             "index %" PRId64 " is out of range (length = %zu)", index, length);
    return true;
}

static bool take_step(const Selector *selector, size_t position, Value *value, GError **error)
{
    const Step *step = selector_step(selector, position);
    Json *json = NULL;

    if (value->presence != VALUE_PRESENT)
        value->presence = VALUE_MISSING;
    else if (step->member)
        *value = value_of(step->member->shape, js_member(value->json, step->member->name),
                          step->member->optional);
    else if (value_is(value, SHAPE_MAP))
        *value = json_object_object_get_ex(value->json, step->name->text, &json)
                     ? value_entry(value, json)
                     : (Value){VALUE_MISSING};
    else if (value_is_list(value))
        return step_into_list(selector, position, value, error);
    else
        return selector_fail(selector, position, error, "invalid value kind: %s",
                             value_kind_name(value));
    return true;
}

bool value_select(const Selector *selector, const Value *record, const Value *bound, Value *value,
                  GError **error)
{
    const bool is_bound = selector->slot != SLOT_RECORD;
    *value = is_bound ? bound[selector->slot] : *record;
    for (size_t i = is_bound; i < selector->steps->len; i++)
        if (!take_step(selector, i, value, error))
            return false;
    return true;
}
