/* A worker's copy of the order of all allocations: for each its namespace, create index and the key
 * of its stub. With it an unfiltered page needs the database only after a write, and then only for
 * what that wrote. For any thread. */
#pragma once
#include "api/store/stub_keys.h"
#include "db/db.h"
#include "model/paging/cursor.h"

typedef struct AllocOrder AllocOrder;

/* The copy stays empty while there are more allocations than fit. */
AllocOrder *alloc_order_new(size_t most_bytes);
void alloc_order_free(AllocOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AllocOrder, alloc_order_free)

/* Tells it how far the worker has followed the database. It never waits for a reader. */
void alloc_order_hear(AllocOrder *order, int64_t index, bool anything_changed);

/* Fills in empty `keys` with the first `most` of a range. They include every write
 * that was heard before the call. `namespaces` is NULL for all. It leaves `keys->items` NULL if the
 * copy cannot answer. */
G_GNUC_WARN_UNUSED_RESULT bool alloc_order_list(AllocOrder *order, Db *db, const Cursor *cursor,
                                                char **namespaces, size_t most, StubKeys *keys,
                                                GError **error);
