#include "base/json/cost.h"

#include <string.h>

enum { FIRST_SLOTS = 16, SLOT_COST = 40, LOAD_PERCENT = 66, MANY_SLOTS = 1024 };
enum { LEAST_NAME_COST = 32, NAME_OVERHEAD = 24, SHORT_NAME = 23 };

static bool is_full(size_t count, size_t slots)
{
    return count * 100 >= slots * LOAD_PERCENT;
}

/* An object's table doubles when it is full. A small one that is given up is soon used again. */
static size_t growth_cost(size_t count)
{
    size_t slots = FIRST_SLOTS;
    while (count && is_full(count - 1, slots))
        slots *= 2;
    return is_full(count, slots) ? SLOT_COST * (slots < MANY_SLOTS ? slots : slots * 3 / 2) : 0;
}

size_t js_member_cost(size_t count, size_t name_length)
{
    return growth_cost(count) +
           (name_length <= SHORT_NAME ? LEAST_NAME_COST : NAME_OVERHEAD + name_length);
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
