/* How much memory the members that a value leaves out will take, once they are filled in. */
#pragma once
#include "model/schema/shape.h"

/* The most bytes that shape_project or shape_complete takes for a checked value. What the copy
 * shares with the value is not counted. */
size_t shape_cost(const Shape *shape, const Json *value);
