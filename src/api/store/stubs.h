/* Sends the stubs of a page of allocations: from the fragment cache, or else from the database. */
#pragma once
#include "api/paging/list.h"
#include "api/store/stub_keys.h"

/* Gives the reply the stubs of the first `list->count` keys, and the index. Outside the snapshot
 * that the keys came from, it asks for RERUN_IN_SNAPSHOT if a stub has changed since, or if so many
 * must be fetched that one well might. */
G_GNUC_WARN_UNUSED_RESULT bool stubs_send(const List *list, const StubKey *keys,
                                          int64_t table_index, FragmentForm form, GError **error);
