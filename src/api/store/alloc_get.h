/* Fetching allocations by id, each with its job. Most share their job with others, so jobs come
 * from the fragment cache, and the database is asked only for those that it lacks. */
#pragma once
#include "api/store/fragment_cache.h"
#include "app/work_item.h"
#include "db/db.h"

typedef struct {
    Rows *rows; /* of api.allocs_get: one for each id */

    /* For each row with a body, `,"Job":{...}}`, to put in place of the body's closing brace. */
    GBytes *jobs[MOST_IN_BATCH];
} FoundAllocs;

/* `ids` is an array for the database, of at most MOST_IN_BATCH. `found` starts zeroed. */
G_GNUC_WARN_UNUSED_RESULT
bool allocs_get(Db *db, FragmentCache *cache, const char *ids, FoundAllocs *found, GError **error);

void found_allocs_clear(FoundAllocs *found);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(FoundAllocs, found_allocs_clear)
