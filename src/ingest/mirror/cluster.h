/* Telling which cluster is at Nomad's address, before anything is written. These block. */
#pragma once
#include "ingest/mirror/copy.h"

/* Makes the database a mirror of that cluster. ERR_CONFLICT if it holds another's records, or has
 * work of its own. `went_back` must be set. */
G_GNUC_WARN_UNUSED_RESULT bool cluster_claim(Copy *copy, GError **error);
