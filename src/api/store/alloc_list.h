/* Answers a list of allocations. The page's keys come from the worker's own copy of the order
 * (alloc_order.h), from one query if the table's columns settle the filter, or else from a scan
 * (alloc_scan.h). */
#pragma once
#include "api/call.h"

/* The members of an allocation that have a column, by which the database can narrow a search. Ends
 * with NULL. A unit test holds it against state.alloc_column. */
extern const char *const alloc_columns[];

/* Lists those whose `member`, one of the above, has this value; or all, if it is NULL. */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_list_answer(Call *call, const char *member, const char *value, GError **error);

/* The same as Nomad gives it: all of them, by id, whatever the request says of pages and filters.
 */
G_GNUC_WARN_UNUSED_RESULT
bool alloc_list_answer_whole(Call *call, const char *member, const char *value, GError **error);
