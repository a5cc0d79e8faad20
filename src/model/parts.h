/* A record put together from a few of its parts, so that the rest need not be fetched or parsed. */
#pragma once
#include "base/json.h"

/* `paths` is as filter_paths gives it; an empty path, first, is the whole record. `parts` is a JSON
 * array with an item for each: [its value], or [] if only its parent is there, or null. */
Json *parts_assemble(const Json *paths, const char *parts);
