/* The log of changes, in sql/core/changes.sql, and the indexes that it is kept by. */
#include "fixture.h"

#include <poll.h>

#define ADD(name) "INSERT INTO state.namespaces (name) VALUES ('" name "');"

DATABASE_SUITE(changes);

/* The counter, then the topics in order. */
static char *since(Db *db, int64_t seen)
{
    g_autoptr(Rows) row = db_query(db,
                                   "SELECT concat_ws(' ', max(index), string_agg(topic, ' '"
                                   "    ORDER BY topic COLLATE \"C\")) AS all"
                                   "  FROM api.changes_since($1)",
                                   DB_ARGS(DB_INT(seen)), NULL);
    cr_assert_not_null(row);
    return g_strdup(rows_text(row, 0, "all"));
}

Test(changes, plain_sql_takes_one_index_for_each_transaction)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, ADD("a") ADD("b"));
    fixture_execute(db, "UPDATE state.namespaces SET document = '{}' WHERE name = 'a'");
    EXPECT_TEXT(fixture_value(db, "SELECT string_agg(name || create_index || modify_index, ' '"
                                  " ORDER BY name) FROM state.namespaces"),
                "a23 b22 default11");
    EXPECT_NEW_TEXT(since(db, 1), "3 namespace/a namespace/b namespaces");
    EXPECT_NEW_TEXT(since(db, 2), "3 namespace/a namespaces");
    EXPECT_NEW_TEXT(since(db, 3), "3");
    EXPECT_TEXT(fixture_value(db, "SELECT state.table_index('namespaces')"), "3");
    EXPECT_TEXT(fixture_value(db, "SELECT state.table_index('allocs')"), "1");
}

Test(changes, a_row_is_logged_under_what_it_leaves)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, ADD("a") ADD("b"));
    fixture_execute(db, "UPDATE state.namespaces SET name = 'c' WHERE name = 'a';"
                        "DELETE FROM state.namespaces WHERE name = 'b'");
    EXPECT_NEW_TEXT(since(db, 2), "3 namespace/a namespace/b namespace/c namespaces");
}

Test(changes, a_rollback_gives_its_index_back)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "BEGIN;" ADD("a") "ROLLBACK");
    fixture_execute(db, "BEGIN; SAVEPOINT s;" ADD("b") "ROLLBACK TO s;" ADD("c") "COMMIT");
    EXPECT_NEW_TEXT(since(db, 1), "2 namespace/c namespaces");
}

Test(changes, a_commit_notifies)
{
    g_autoptr(Db) writer = fixture_db();
    g_autoptr(Db) listener = fixture_connect();
    fixture_execute(listener, "LISTEN allocd");
    fixture_execute(writer, ADD("a"));

    g_autoptr(Rows) rows = NULL;
    while (!db_next_notification(listener, &(Notification){0})) {
        cr_assert_eq(poll(&(struct pollfd){db_socket(listener), POLLIN}, 1, 30000), 1);
        cr_assert(db_poll(listener, &rows, NULL));
    }
}

Test(changes, the_counter_can_be_lifted_but_not_lowered)
{
    g_autoptr(Db) db = fixture_db();
    EXPECT_TEXT(fixture_value(db, "SELECT state.write_index(500)"), "501");
    EXPECT_TEXT(fixture_value(db, "SELECT state.write_index(7)"), "502");
}

Test(changes, truncating_touches_its_whole_table)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "TRUNCATE state.evals");
    EXPECT_NEW_TEXT(since(db, 1), "2 evals evals/*");
}

Test(changes, a_huge_write_touches_its_whole_table)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "INSERT INTO state.namespaces (name) SELECT generate_series(1, 2001)");
    EXPECT_NEW_TEXT(since(db, 1), "2 namespaces namespaces/*");
}

Test(changes, too_many_writes_to_one_table_leave_the_topics_of_the_others_exact)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(
        db, "SELECT state.log_change('evals', ARRAY(SELECT 'eval/' || generate_series(1, 1000)))"
            "  FROM generate_series(1, 101);" ADD("a"));
    EXPECT_NEW_TEXT(since(db, 1), "2 evals evals/* namespace/a namespaces");
}

Test(changes, a_step_logs_each_of_its_topics_once)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "INSERT INTO state.evals (document)"
                        " SELECT jsonb_build_object('ID', gen_random_uuid(), 'JobID', n::text,"
                        "                           'Namespace', n::text, 'Status', 'failed')"
                        "   FROM generate_series(1, state.step_rows()) AS n");
    fixture_execute(db, "UPDATE state.evals SET document = document || jsonb_build_object("
                        "    'JobID', job_id || 'b', 'Status', 'complete')");

    /* 100 evaluations, 100 namespaces, 200 jobs, two statuses and the table. */
    EXPECT_TEXT(fixture_value(db, "SELECT cardinality(topics) FROM state.changes WHERE index = 3"),
                "403");
}

Test(changes, a_reader_ahead_of_the_counter_must_assume_everything)
{
    g_autoptr(Db) db = fixture_db();
    EXPECT_NEW_TEXT(since(db, 9), "1 *");
}

Test(changes, a_reader_behind_the_pruned_log_must_assume_everything)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "INSERT INTO state.changes SELECT generate_series(2, 10100), '{old}';"
                        "UPDATE state.counter SET last_index = 10100");
    EXPECT_NEW_TEXT(since(db, 50), "10100 old");
    fixture_execute(db, "SELECT api.changes_prune()");
    EXPECT_NEW_TEXT(since(db, 50), "10100 *");
    EXPECT_NEW_TEXT(since(db, 100), "10100 old");
}
