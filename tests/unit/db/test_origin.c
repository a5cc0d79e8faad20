/* The one definition of an allocation's origin (sql/core/origin.sql), and of "finished"
 * (sql/allocs/status.sql). */
#include "fixture.h"
#include "model/job/job.h"

DATABASE_SUITE(origin);

Test(origin, no_other_code_names_the_column)
{
    g_autoptr(Db) db = fixture_db();
    EXPECT_TEXT(fixture_value(
                    db, "SELECT string_agg(name, ' ' ORDER BY name) FROM ("
                        "    SELECT proname, pg_get_functiondef(oid) FROM pg_proc"
                        "     WHERE pronamespace::regnamespace::text IN ('state', 'api', 'allocd')"
                        "       AND prokind <> 'a'"
                        "     UNION ALL SELECT tgname, pg_get_triggerdef(oid) FROM pg_trigger"
                        ") AS code (name, text)"
                        " WHERE regexp_replace(text, '--[^\\n]*', '', 'g') ~ '\\mimported\\M'"),
                "is_own keep_collected store_allocs trace_to_archive");
}

/* Fails if the planner cannot see into the functions, or if they drift from the indexes. */
Test(origin, queries_of_own_allocations_use_the_partial_indexes)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "SET enable_seqscan = off; SET jit = off; DROP INDEX state.allocs_by_node");
    const char *plan = fixture_value(db, "EXPLAIN (FORMAT JSON) SELECT id FROM state.allocs AS a"
                                         " WHERE node_id = 'n' AND state.is_own(a)"
                                         "   AND NOT state.has_finished(client_status)");
    cr_expect(strstr(plan, "allocs_unfinished") && !strstr(plan, "\"Filter\""), "%s", plan);
    plan = fixture_value(db, "EXPLAIN (FORMAT JSON) SELECT id FROM state.allocs AS a"
                             " WHERE state.is_own(a) AND finish_time < 5");
    cr_expect(strstr(plan, "allocs_finished") && !strstr(plan, "\"Filter\""), "%s", plan);
}

Test(origin, c_and_sql_agree_on_which_statuses_are_finished)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(Rows) rows = db_query(
        db,
        "SELECT status, state.has_finished(status)"
        "  FROM unnest(enum_range(NULL::allocd.client_status)::text[] || '{\"\"}') AS status",
        DB_NO_ARGS, NULL);
    cr_assert(rows && rows_count(rows) > 1);
    for (int row = 0; row < rows_count(rows); row++) {
        const char *status = rows_text(rows, row, "status");
        cr_expect_eq(status_has_finished(status), rows_bool(rows, row, "has_finished"), "%s",
                     status);
    }
}
