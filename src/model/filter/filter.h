/* Nomad's filter expressions, over records of a known shape. Pure: no I/O. */
#pragma once
#include "model/schema/shape.h"

typedef struct Filter Filter;

/* Parses an expression, and checks its selectors against the shape, which must outlive it.
 * ERR_INVALID for bad syntax, an unknown member, or a limit passed. For one thread at a time. */
G_GNUC_WARN_UNUSED_RESULT Filter *filter_new(const char *text, const Shape *shape, GError **error);

void filter_free(Filter *filter);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Filter, filter_free)

typedef enum {
    FILTER_REJECTS,
    FILTER_ACCEPTS,
    FILTER_FAILED, /* the record reached a term that cannot apply to it; `error` says which */
    FILTER_LATE,   /* clock_steady() passed the deadline; `error` is not set */
} FilterVerdict;

FilterVerdict filter_apply(Filter *filter, const Json *record, int64_t deadline, GError **error);

/* The parts of a record that the filter reads: an array of paths, each an array of member names and
 * map keys, none of which starts with another. A path stops at a list. A record that has only these
 * parts, inside those of their direct parents that exist, gets the same verdict as the whole. */
Json *filter_paths(const Filter *filter);

/* A condition on top-level string and whole-number members, for a database to narrow its search
 * by: every record that the filter accepts meets it. NULL if the filter gives none. It is
 *     {"all": [condition...]}, {"any": [condition...]}, or
 *     {"member": one of `members`, "is": "=" | "<>" | "<" | "<=" | ">" | ">=", "value": text}
 * where a number's text is plain decimal and fits int64_t, and strings order by bytes.
 * `exact` tells whether the filter accepts every record that meets it, and fails on none. */
Json *filter_condition(const Filter *filter, const char *const *members, bool *exact);
