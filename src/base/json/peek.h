/* Finding one value in JSON text without building the tree of the rest. */
#pragma once
#include "base/json/tree.h"

/* The string, number or boolean that the names lead to, in text that js_check accepts. NULL for
 * anything else. As in shape_check, letter case does not count, and of several the last does. */
Json *js_peek(const char *json, const char *const *names);
