/* How many bytes of memory json-c takes for a tree. Two bytes of text, {}, make 800 of tree, so a
 * limit on text alone bounds nothing. */
#pragma once
#include <stddef.h>

enum {
    JS_OBJECT_COST = 800, /* with room for its first members */
    JS_ARRAY_COST = 160,
    JS_ITEM_COST = 16,     /* a place in an array */
    JS_SCALAR_COST = 72,   /* and the text of a string */
    JS_FRACTION_COST = 32, /* more for a number that is not whole, and its text */
};

/* What one more member adds to an object that has `count`, without its value. */
size_t js_member_cost(size_t count, size_t name_length);
