#include "api/store/alloc_get.h"
#include "fixture.h"

DATABASE_SUITE(alloc_get);

#define ONE "00000000-0000-0000-0000-000000000001"
#define TWO "00000000-0000-0000-0000-000000000002"
#define ABSENT "00000000-0000-0000-0000-000000000003"

/* Two allocations share a job. The two queries are wrapped, to count their calls and to let a test
 * hide the job's copy from a fetch outside a snapshot. */
static const char setup[] =
    "INSERT INTO state.allocs (document, job_type, job_version, job_copy)"
    "  SELECT jsonb_build_object('ID', id, 'Namespace', 'default'), 'service', 0,"
    "         state.job_copy('{\"ID\": \"j\"}') FROM unnest('{" ONE "," TWO "}'::text[]) AS id;"
    "SET test.calls = ''; SET test.hides = 'false';"
    "ALTER FUNCTION api.allocs_get RENAME TO real_allocs;"
    "ALTER FUNCTION api.job_copies_get RENAME TO real_jobs;"
    "CREATE FUNCTION api.allocs_get(ids uuid[])"
    "  RETURNS TABLE (body text, job_copy bigint, job_key text, job text) LANGUAGE sql AS $$"
    "  SELECT set_config('test.calls', current_setting('test.calls') || 'allocs ', false);"
    "  SELECT body, job_copy, job_key, job FROM api.real_allocs(ids) $$;"
    "CREATE FUNCTION api.job_copies_get(ids bigint[])"
    "  RETURNS TABLE (job_copy bigint, job text) LANGUAGE sql AS $$"
    "  SELECT set_config('test.calls',"
    "                    current_setting('test.calls') || cardinality(ids) || '-job ', false);"
    "  SELECT * FROM api.real_jobs(ids) WHERE NOT current_setting('test.hides')::boolean"
    "      OR current_setting('transaction_isolation') = 'repeatable read' $$";

static void expect_jobs(Db *db, FragmentCache *cache)
{
    g_auto(FoundAllocs) found = {0};
    g_autoptr(GError) error = NULL;
    cr_assert(allocs_get(db, cache, "{" ONE "," ABSENT "," TWO "}", &found, &error), "%s",
              error ? error->message : "");
    cr_expect_null(found.jobs[1]);
    for (int row = 0; row <= 2; row += 2)
        EXPECT_NEW_TEXT(
            g_strndup(g_bytes_get_data(found.jobs[row], NULL), g_bytes_get_size(found.jobs[row])),
            ",\"Job\":{\"ID\":\"j\"}}");
}

Test(alloc_get, a_job_that_is_not_cached_is_fetched_alone_and_once)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, setup);
    g_autoptr(FragmentCache) cache = fragment_cache_new(1 << 20);
    expect_jobs(db, cache);
    expect_jobs(db, cache);
    EXPECT_TEXT(fixture_value(db, "SHOW test.calls"), "allocs 1-job allocs ");
}

Test(alloc_get, a_job_that_vanishes_between_the_queries_is_read_in_a_snapshot)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, setup);
    fixture_execute(db, "SET test.hides = 'true'");
    g_autoptr(FragmentCache) cache = fragment_cache_new(0);
    expect_jobs(db, cache);
}
