#include "model/schema/shape_cost.h"

#include "base/json/cost.h"

#include <string.h>

static size_t record_cost(const Shape *shape, const Json *record)
{
    size_t cost = JS_OBJECT_COST, count = 0;
    for (const ShapeMember *member = shape->members; member->name; member++) {
        const Json *inner = js_member(record, member->name);
        cost += js_member_cost(count++, strlen(member->name));
        cost += inner || !member->optional ? shape_cost(member->shape, inner) : 0;
    }
    return cost;
}

size_t shape_cost(const Shape *shape, const Json *value)
{
    size_t cost = 0, count = 0;
    switch (shape->kind) {
    case SHAPE_RECORD:
        return record_cost(shape, value);
    case SHAPE_LIST:
        JS_EACH_ITEM (value, item)
            cost += JS_ITEM_COST + shape_cost(shape->item, item.value);
        /* An array that is not parsed keeps the room for 32 items that it starts with. */
        return value ? 2 * JS_ARRAY_COST + JS_SCALAR_COST + cost : 0;
    case SHAPE_MAP:
        JS_EACH_MEMBER (value, entry)
            cost +=
                js_member_cost(count++, strlen(entry.name)) + shape_cost(shape->item, entry.value);
        return value ? JS_OBJECT_COST + cost : 0;
    default:
        return value ? 0 : JS_SCALAR_COST;
    }
}
