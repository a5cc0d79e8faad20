/* Answering a GET of one record, by the id in the path. */
#pragma once
#include "api/route.h"

/* Answers from a row such as api.allocs_get gives, with 404 unless authorisation has given the call
 * a `namespace`. `kind`, such as TOPIC_ALLOC, is the record's topic, and names it in errors. */
G_GNUC_WARN_UNUSED_RESULT
bool lookup_answer(Call *call, Topic kind, const Rows *records, int row, GError **error);
