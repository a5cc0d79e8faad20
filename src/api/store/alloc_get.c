#include "api/store/alloc_get.h"

#include "app/rerun.h"
#include "base/json/text.h"
#include "http/reply_memory.h"

static GBytes *job_fragment(const char *job)
{
    g_autoptr(GString) text = g_string_new(",\"Job\":");
    js_compact(text, job);
    g_string_append_c(text, '}');
    return reply_memory_copy(text->str, text->len);
}

/* Takes each job from its row or from the cache. `lacking` gets the ids of the other job copies,
 * once each; the result is how many. */
static size_t take_known_jobs(FragmentCache *cache, FoundAllocs *found, const char **lacking)
{
    size_t count = 0;
    for (int row = 0; row < rows_count(found->rows); row++) {
        const char *copy = rows_text(found->rows, row, "job_copy");
        const char *outline = rows_text(found->rows, row, "job");
        if (outline)
            found->jobs[row] = job_fragment(outline);
        if (!copy)
            continue;
        fragment_cache_find(cache, rows_text(found->rows, row, "job_key"), 1, FRAGMENT_JOB,
                            &found->jobs[row]);
        if (!found->jobs[row] && !g_strv_contains(lacking, copy))
            lacking[count++] = copy;
    }
    return count;
}

static void take_fetched_jobs(FragmentCache *cache, FoundAllocs *found, const Rows *fetched)
{
    for (int i = 0; i < rows_count(fetched); i++) {
        g_autoptr(GBytes) job = job_fragment(rows_text(fetched, i, "job"));
        for (int row = 0; row < rows_count(found->rows); row++)
            if (!found->jobs[row] && !g_strcmp0(rows_text(found->rows, row, "job_copy"),
                                                rows_text(fetched, i, "job_copy")))
                found->jobs[row] = fragment_cache_add(cache, rows_text(found->rows, row, "job_key"),
                                                      FRAGMENT_JOB, g_bytes_ref(job));
    }
}

static bool fetch(Db *db, FragmentCache *cache, const char *ids, FoundAllocs *found, GError **error)
{
    if (!(found->rows = db_call(db, "api.allocs_get", DB_ARGS(ids), error)))
        return false;
    const char *lacking[MOST_IN_BATCH + 1] = {0};
    const size_t count = take_known_jobs(cache, found, lacking);
    if (!count)
        return true;

    g_autofree char *copies = db_format_array(lacking);
    g_autoptr(Rows) fetched = db_call(db, "api.job_copies_get", DB_ARGS(copies), error);
    if (!fetched)
        return false;

    /* A copy never changes, but between the two queries its last allocation may have moved to
     * another version or been deleted, and the copy dropped. One snapshot rules that out. */
    if ((size_t)rows_count(fetched) < count)
        return rerun(error, RERUN_IN_SNAPSHOT);
    take_fetched_jobs(cache, found, fetched);
    return true;
}

bool allocs_get(Db *db, FragmentCache *cache, const char *ids, FoundAllocs *found, GError **error)
{
    if (fetch(db, cache, ids, found, error))
        return true;
    if (rerun_wanted(*error) != RERUN_IN_SNAPSHOT)
        return false;
    g_clear_error(error);
    found_allocs_clear(found);
    g_autoptr(DbTransaction) snapshot = db_begin(db, DB_SNAPSHOT, error);
    return snapshot && fetch(db, cache, ids, found, error);
}

void found_allocs_clear(FoundAllocs *found)
{
    rows_free(found->rows);
    for (size_t i = 0; i < MOST_IN_BATCH; i++)
        g_bytes_unref(found->jobs[i]);
    *found = (FoundAllocs){0};
}
