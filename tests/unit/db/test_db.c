#include "base/clock.h"
#include "fixture.h"

#include <poll.h>

DATABASE_SUITE(db);

static void cut_other_connections(void)
{
    g_autoptr(Db) db = fixture_connect();
    fixture_execute(db, "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
                        " WHERE datname = current_database() AND pid <> pg_backend_pid()");
}

Test(db, arguments_stay_values)
{
    static const char text[] = "'); DROP TABLE x; -- $1 \\ é";
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(Rows) row = db_query(db, "SELECT $1::text a, $2::bigint b, $3::bool c, $4::text d",
                                   DB_ARGS(text, DB_INT(INT64_MIN), DB_BOOL(true), NULL), NULL);
    cr_assert_not_null(row);
    EXPECT_TEXT(rows_text(row, 0, "a"), text);
    cr_expect_eq(rows_int(row, 0, "b"), INT64_MIN);
    cr_expect(rows_bool(row, 0, "c"));
    cr_expect_null(rows_text(row, 0, "d"));
}

Test(db, any_strings_survive_in_an_array)
{
    static const char *const items[] = {"", "NULL", "a,b", "{\"}", "\\", " x ", NULL};
    g_autoptr(Db) db = fixture_connect();
    g_autofree char *array = db_format_array(items);
    g_autoptr(Rows) rows = db_query(db, "SELECT unnest($1::text[]) AS item", DB_ARGS(array), NULL);
    cr_assert(rows && rows_count(rows) == 6);
    for (int i = 0; items[i]; i++)
        EXPECT_TEXT(rows_text(rows, i, "item"), items[i]);
}

Test(db, an_argument_larger_than_the_socket_buffer_arrives)
{
    g_autoptr(Db) db = fixture_connect();
    g_autofree char *text = g_strnfill(8 << 20, 'x');
    g_autoptr(Rows) row = db_call(db, "length", DB_ARGS(text), NULL);
    cr_expect(row && rows_int(row, 0, "length") == 8 << 20);
}

Test(db, an_sqlstate_becomes_a_status)
{
    static const struct {
        const char *state;
        int status;
    } cases[] = {{"ND404", 404}, {"ND409", 409}, {"40001", 503}, {"55P03", 503},
                 {"57014", 503}, {"25006", 503}, {"23505", 500}};
    g_autoptr(Db) db = fixture_connect();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        g_autofree char *sql = g_strdup_printf(
            "SELECT 1; DO $$ BEGIN RAISE 'the cause' USING ERRCODE = '%s'; END $$", cases[i].state);
        cr_expect_not(db_execute(db, sql, &error));
        EXPECT_ERROR(error, cases[i].status, "the cause");
    }
    EXPECT_TEXT(fixture_value(db, "SELECT 1"), "1");
}

Test(db, an_absent_server_is_unavailable)
{
    g_autoptr(Db) db = db_new((DbOptions){.address = "host=/nonexistent"});
    g_autoptr(GError) error = NULL;
    cr_expect_not(db_connect(db, &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "database unavailable");
    cr_expect_not(db_is_connected(db));
}

Test(db, a_malformed_address_is_not_quoted)
{
    g_autoptr(Db) db = db_new((DbOptions){.address = "host=/nonexistent password=a hunter2"});
    g_autoptr(GError) error = NULL;
    cr_assert_not(db_connect(db, &error));
    cr_expect_null(strstr(error->message, "hunter2"));
    EXPECT_ERROR(error, ERR_INVALID, "not a libpq connection string");
}

Test(db, the_first_call_after_a_lost_connection_succeeds)
{
    g_autoptr(Db) db = fixture_connect();
    g_autofree char *before = g_strdup(fixture_value(db, "SELECT pg_backend_pid()"));
    cut_other_connections();
    cr_expect(!g_str_equal(fixture_value(db, "SELECT pg_backend_pid()"), before));
}

Test(db, a_statement_that_loses_its_connection_is_not_repeated)
{
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(GError) error = NULL;
    fixture_execute(db, "CREATE SEQUENCE runs");
    cr_expect_not(db_execute(
        db, "BEGIN; SELECT nextval('runs'); COMMIT; SELECT pg_terminate_backend(pg_backend_pid())",
        &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "database unavailable");
    EXPECT_TEXT(fixture_value(db, "SELECT last_value FROM runs"), "1");
}

Test(db, a_late_answer_is_unavailable_and_never_taken_for_the_next)
{
    g_autoptr(Db) holder = fixture_connect();
    g_autoptr(Db) db = db_new((DbOptions){.address = fixture_address(), .timeout = SECOND});
    g_autoptr(GError) error = NULL;
    fixture_execute(holder, "SELECT pg_advisory_lock(1)");
    EXPECT_TEXT(fixture_value(db, "SHOW statement_timeout"), "900ms");

    /* As a frozen server would, let its own limit pass. */
    fixture_execute(db, "SET statement_timeout = 0");
    cr_expect_not(db_execute(db, "SELECT 'late', pg_advisory_lock(1)", &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "no answer in time");
    fixture_execute(holder, "SELECT pg_advisory_unlock(1)");
    EXPECT_TEXT(fixture_value(db, "SELECT 'next'"), "next");
}

Test(db, a_transaction_rolls_back_unless_committed)
{
    g_autoptr(Db) db = fixture_connect();
    fixture_execute(db, "CREATE TABLE t (n int)");
    for (int commit = 0; commit <= 1; commit++) {
        g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, NULL);
        fixture_execute(db, commit ? "INSERT INTO t VALUES (1)" : "INSERT INTO t VALUES (10)");
        cr_assert(!commit || db_commit(transaction, NULL));
    }
    EXPECT_TEXT(fixture_value(db, "SELECT sum(n) FROM t"), "1");
}

Test(db, a_failed_transaction_does_not_commit)
{
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(GError) error = NULL;
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, NULL);
    cr_expect_not(db_execute(db, "SELECT 1 / 0", NULL));
    cr_expect_not(db_commit(transaction, &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "rolled back");
}

Test(db, a_transaction_never_continues_on_a_new_connection)
{
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(GError) error = NULL;
    fixture_execute(db, "CREATE TABLE t (n int)");
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_WRITE, NULL);
    cut_other_connections();
    cr_expect_not(db_execute(db, "INSERT INTO t VALUES (1)", NULL));
    cr_expect_not(db_execute(db, "INSERT INTO t VALUES (2)", NULL));
    cr_expect_not(db_commit(transaction, &error));
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "database unavailable");
    EXPECT_TEXT(fixture_value(db, "SELECT count(*) FROM t"), "0");
}

Test(db, a_snapshot_sees_one_state_and_cannot_write)
{
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(Db) writer = fixture_connect();
    fixture_execute(writer, "CREATE TABLE t AS SELECT 1 AS n");
    g_autoptr(DbTransaction) transaction = db_begin(db, DB_SNAPSHOT, NULL);
    EXPECT_TEXT(fixture_value(db, "SELECT n FROM t"), "1");
    fixture_execute(writer, "UPDATE t SET n = 2");
    EXPECT_TEXT(fixture_value(db, "SELECT n FROM t"), "1");
    cr_expect_not(db_execute(db, "INSERT INTO t VALUES (3)", NULL));
}

Test(db, polling_gives_a_notification_that_came_with_a_result)
{
    g_autoptr(Db) db = fixture_connect();
    fixture_execute(db, "LISTEN hint");
    cr_assert(db_send(db, "SELECT pg_notify($1, $2)", DB_ARGS("hint", "said"), NULL));

    g_autoptr(Rows) rows = NULL;
    while (!rows) {
        poll(&(struct pollfd){.fd = db_socket(db), .events = POLLIN}, 1, -1);
        cr_assert(db_poll(db, &rows, NULL));
    }
    Notification heard;
    cr_assert(db_next_notification(db, &heard));
    EXPECT_TEXT(heard.payload, "said");
}
