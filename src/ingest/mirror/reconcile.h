/* Making the copy of a table what Nomad has listed. Its events tell of no collection, and may have
 * been lost; this is what makes a mirror converge. These block. */
#pragma once
#include "ingest/mirror/survey.h"

/* For a survey that is done, once the events before it are stored: a record that is fetched or
 * dropped first would put their states out of order. */
G_GNUC_WARN_UNUSED_RESULT bool reconcile_table(Copy *copy, const Survey *survey, GError **error);

/* From the list in `readable`. */
G_GNUC_WARN_UNUSED_RESULT bool reconcile_namespaces(Copy *copy, GError **error);

/* The namespaces in which the table would be whole after a comparison; NULL for all. The caller
 * frees them. */
char **reconcile_coverage(const Copy *copy, TableId id);
