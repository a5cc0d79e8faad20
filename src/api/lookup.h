/* Answering a GET of one record, by the id in the path, within the namespace that the gate found.
 */
#pragma once
#include "api/route.h"

typedef struct {
    const char *kind;     /* "alloc": names its topic and its errors */
    const char *function; /* as api.alloc_get */
} Lookup;

G_GNUC_WARN_UNUSED_RESULT bool lookup_by_id(Call *call, const Lookup *lookup, GError **error);
