/* Fetching allocations' records. The server sends each job once, and this keeps the last few. For
 * one thread. */
#pragma once
#include "agent/uplink/uplink.h"

typedef struct AllocRecords AllocRecords;

/* `uplink` must outlive it. */
AllocRecords *alloc_records_new(Uplink *uplink);
void alloc_records_free(AllocRecords *records);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AllocRecords, alloc_records_free)

/* An array of those of the allocations that exist. Each has its own copy of its job, so the array
 * may pass to another thread. */
G_GNUC_WARN_UNUSED_RESULT
Json *alloc_records_fetch(AllocRecords *records, char **ids, GError **error);
