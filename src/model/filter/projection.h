/* A record put together from a few of its parts, so that the rest need not be fetched or parsed. */
#pragma once
#include "base/json/tree.h"

/* `paths` is as filter_paths gives it; an empty path, first, is the whole record. `parts` has for
 * each a tab and then its value as JSON, or nothing if only its parent is there, or else "-". */
Json *projection_assemble(const Json *paths, const char *parts);
