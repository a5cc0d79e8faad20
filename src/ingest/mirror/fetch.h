/* Fetching single records from Nomad into the copy. One that Nomad no longer has is dropped. These
 * block. */
#pragma once
#include "ingest/mirror/copy.h"

/* `keys` are those of record_key, for any table but the namespaces and the services. */
G_GNUC_WARN_UNUSED_RESULT
bool fetch_records(Copy *copy, TableId id, char *const *keys, size_t count, GError **error);

/* Fetches the jobs and the nodes that events have touched, and raises those tables' indexes. Nomad
 * has no event for a job's summary, nor one with a stub. */
G_GNUC_WARN_UNUSED_RESULT bool fetch_touched(Copy *copy, GError **error);
