/* The operators: one term, applied to the value that its selector found. */
#pragma once
#include "model/filter/filter.h"
#include "model/filter/value.h"

/* Never FILTER_LATE. Adds to `work` roughly the number of bytes or items that it went through. */
FilterVerdict term_apply(const Node *term, const Value *value, uint64_t *work, GError **error);

/* The whole number that a term compares a SHAPE_INT with, if it has one. In an ordering, a time
 * stands for its nanoseconds since 1970, which is how CreateTime and its kin count. */
bool term_integer(const Node *term, int64_t *number);
