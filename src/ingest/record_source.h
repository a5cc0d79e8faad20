/* Which of Nomad's outputs an allocation was taken from, and so how much it tells. The merge in
 * sql/ingest/merge.sql weighs it by this. */
#pragma once
#include "base/json/tree.h"

typedef struct {
    bool stub;  /* an entry of a list */
    bool cli;   /* written again by `nomad alloc status -json`, which drops some members */
    bool exact; /* its times have not been through a double */
} RecordSource;

/* Finds the source, and then puts the allocation in the form of a get (see model/alloc/alloc.h),
 * without what the CLI adds. A stub keeps its JobType and JobVersion. */
G_GNUC_WARN_UNUSED_RESULT bool record_source_normalize(Json *alloc, RecordSource *source,
                                                       GError **error);
