/* The source of a list of allocations whose filter the database cannot apply in full. The database
 * narrows the search by its columns, and sends just the parts of each record that the filter reads.
 */
#pragma once
#include "api/paging/list.h"

/* Sends the page. `condition` is as filter_condition gives it, as text; it may be NULL. */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_scan_send(List *list, const char *condition, FragmentForm form, GError **error);
