#include "base/json/cost.h"

#include <stdbool.h>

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
