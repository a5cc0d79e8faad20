/* A worker's copy of the order of all allocations: for each its namespace, create index and the key
 * of its stub. With it an unfiltered page needs the database only after a write, and then only for
 * what that wrote. For any thread. */
#pragma once
#include "api/store/stub_keys.h"
#include "app/work_item.h"
#include "db/db.h"
#include "model/paging/cursor.h"

typedef struct AllocOrder AllocOrder;

/* It holds nothing while there are more allocations than fit. */
AllocOrder *alloc_order_new(size_t most_bytes);
void alloc_order_free(AllocOrder *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(AllocOrder, alloc_order_free)

typedef struct {
    const Cursor *cursor;
    char **namespaces; /* NULL for all */
    size_t most;       /* 0 for no limit */
    Heard heard;
} OrderQuery;

/* At least as new as what was heard. It leaves `keys->items` NULL if it has no such answer. */
G_GNUC_WARN_UNUSED_RESULT bool alloc_order_list(AllocOrder *order, Db *db, const OrderQuery *query,
                                                StubKeys *keys, GError **error);
