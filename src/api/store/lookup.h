/* Answering a GET of one record, by the id in the path. */
#pragma once
#include "api/route.h"

/* From a row such as api.allocs_get gives; only if the gate found a `namespace` is its body shown.
 * `kind`, such as TOPIC_ALLOC, is the record's topic, and names it in errors. */
G_GNUC_WARN_UNUSED_RESULT
bool lookup_answer(Call *call, Topic kind, const Rows *records, int row, GError **error);
