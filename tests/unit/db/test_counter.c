/* The races of the write counter and of steps (sql/core/counter.sql and steps.sql). Each test has
 * several connections, and moves one at a time. */
#include "fixture.h"

#define ADD(name) "INSERT INTO state.namespaces (name) VALUES ('" name "');"
#define STEP(name) "SELECT state.begin_step();" ADD(name)
#define STAMPS                                                                                     \
    "SELECT string_agg(name || ':' || create_index, ' ' ORDER BY create_index, name)"              \
    "  FROM state.namespaces WHERE name <> 'default'"

DATABASE_SUITE(counter);

/* A connection whose statements wait for a lock, on a thread of its own. */
typedef struct {
    Db *db;
    const char *sql;
    GThread *thread;
    GError *error;
} Waiter;

static void *run_waiter(void *data)
{
    Waiter *waiter = data;
    return db_execute(waiter->db, waiter->sql, &waiter->error) ? waiter : NULL;
}

/* Returns once the statements wait for a lock. */
static Waiter *waiter_start(Db *observer, const char *sql)
{
    Waiter *waiter = g_new0(Waiter, 1);
    waiter->db = fixture_connect();
    waiter->sql = sql;
    g_autofree char *is_waiting =
        g_strdup_printf("SELECT EXISTS (SELECT FROM pg_locks WHERE pid = %s AND NOT granted)",
                        fixture_value(waiter->db, "SELECT pg_backend_pid()"));
    waiter->thread = g_thread_new(NULL, run_waiter, waiter);
    fixture_wait_until(observer, is_waiting);
    return waiter;
}

/* Waits for its statements to end, and frees it. Gives their error, if any. */
static GError *waiter_end(Waiter *waiter)
{
    g_thread_join(waiter->thread);
    GError *error = waiter->error;
    db_free(waiter->db);
    g_free(waiter);
    return error;
}

static void expect_success(Waiter *waiter)
{
    const char *sql = waiter->sql;
    g_autoptr(GError) error = waiter_end(waiter);
    cr_expect_null(error, "%s: %s", sql, error ? error->message : "");
}

Test(counter, indexes_follow_commit_order_and_waiters_their_arrival)
{
    g_autoptr(Db) observer = fixture_db();
    g_autoptr(Db) holder = fixture_connect();

    /* This one begins first, and writes last. */
    g_autoptr(Db) early = fixture_connect();
    fixture_execute(early, "BEGIN; SELECT pg_current_xact_id()");
    fixture_execute(holder, "BEGIN;" ADD("a"));
    Waiter *waiters[] = {waiter_start(observer, ADD("b")), waiter_start(observer, ADD("c")),
                         waiter_start(observer, ADD("d")), waiter_start(observer, ADD("e"))};
    EXPECT_TEXT(fixture_value(observer, "SELECT state.last_index()"), "1");

    fixture_execute(holder, "COMMIT");
    fixture_execute(early, ADD("f") "COMMIT");
    for (size_t i = 0; i < G_N_ELEMENTS(waiters); i++)
        expect_success(waiters[i]);
    EXPECT_TEXT(fixture_value(observer, STAMPS), "a:2 b:3 c:4 d:5 e:6 f:7");
}

Test(counter, a_rollback_hands_its_index_to_the_waiter)
{
    g_autoptr(Db) observer = fixture_db();
    g_autoptr(Db) holder = fixture_connect();
    fixture_execute(holder, "BEGIN;" STEP("undone"));
    Waiter *waiter = waiter_start(observer, STEP("a"));
    fixture_execute(holder, "ROLLBACK");
    expect_success(waiter);

    /* A savepoint gives up the counter too, and the transaction must take it again. */
    fixture_execute(holder, "BEGIN; SAVEPOINT s;" STEP("undone"));
    waiter = waiter_start(observer, STEP("b"));
    fixture_execute(holder, "ROLLBACK TO s");
    expect_success(waiter);
    EXPECT_TEXT(fixture_value(holder, "SELECT state.held_index()"), "NULL");
    fixture_execute(holder, ADD("c") "COMMIT");
    EXPECT_TEXT(fixture_value(observer, STAMPS), "a:2 b:3 c:4");
}

Test(counter, a_small_write_overtakes_the_steps_that_are_queued)
{
    g_autoptr(Db) observer = fixture_db();
    g_autoptr(Db) holder = fixture_connect();
    fixture_execute(holder, "BEGIN;" STEP("step1"));
    Waiter *waiters[] = {waiter_start(observer, STEP("step2")),
                         waiter_start(observer, STEP("step3")),
                         waiter_start(observer, ADD("small"))};
    fixture_execute(holder, "COMMIT");
    for (size_t i = 0; i < G_N_ELEMENTS(waiters); i++)
        expect_success(waiters[i]);
    EXPECT_TEXT(fixture_value(observer, STAMPS), "step1:2 small:3 step2:4 step3:5");

    /* The waiter has the turn, so the holder of the counter must do without it. */
    fixture_execute(holder, "BEGIN; DELETE FROM state.namespaces WHERE name <> 'default'");
    Waiter *waiter = waiter_start(observer, STEP("b"));
    fixture_execute(holder, STEP("a") "COMMIT");
    expect_success(waiter);
    EXPECT_TEXT(fixture_value(observer, STAMPS), "a:6 b:7");
}

Test(counter, no_snapshot_or_setting_makes_an_index_come_twice)
{
    g_autoptr(Db) observer = fixture_db();
    g_autoptr(Db) holder = fixture_connect();
    fixture_execute(holder, "BEGIN;" ADD("a"));
    Waiter *waiter =
        waiter_start(observer, "BEGIN ISOLATION LEVEL REPEATABLE READ;" ADD("stale") "COMMIT");
    fixture_execute(holder, "COMMIT");
    g_autoptr(GError) error = waiter_end(waiter);
    EXPECT_ERROR(error, ERR_UNAVAILABLE, "could not serialize");

    fixture_execute(holder, "SET allocd.write_index = 2; SET allocd.keeps_indexes = true");
    fixture_execute(holder, ADD("b"));
    fixture_execute(holder, "BEGIN;" ADD("c") "RESET ALL;" ADD("d") "COMMIT");
    EXPECT_TEXT(fixture_value(observer, STAMPS), "a:2 b:3 c:4 d:5");
}

Test(counter, writers_that_race_after_a_restart_make_one_gap)
{
    g_autoptr(Db) observer = fixture_db();
    g_autoptr(Db) holder = fixture_connect();
    fixture_execute(observer, "UPDATE state.counter SET server_started_at = 'epoch'");

    /* The first gap is rolled back, so the waiters must make their own. */
    fixture_execute(holder, "BEGIN;" ADD("undone"));
    Waiter *waiters[] = {
        waiter_start(observer, "SELECT api.changes_begin(1)"), waiter_start(observer, ADD("a")),
        waiter_start(observer, "SELECT api.changes_begin(1)"), waiter_start(observer, STEP("b"))};
    fixture_execute(holder, "ROLLBACK");
    for (size_t i = 0; i < G_N_ELEMENTS(waiters); i++)
        expect_success(waiters[i]);
    EXPECT_TEXT(fixture_value(observer,
                              "SELECT string_agg(concat_ws(' ', last_before, name,"
                              "                            create_index - first_after), ', '"
                              "                  ORDER BY name)"
                              "  FROM state.index_gaps, state.namespaces WHERE name <> 'default'"),
                "1 a 1, 1 b 2");
}

/* The pages of the counter, the tables' indexes and the log that a write and a catch-up touch. */
static int64_t count_pages_of_a_write(Db *db)
{
    const char *pages = "SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class"
                        " WHERE relname ~ '^(counter|table_indexes|changes)(_pkey)?$'";
    fixture_execute(db, "BEGIN");
    const int64_t before = g_ascii_strtoll(fixture_value(db, pages), NULL, 10);
    fixture_execute(db, "UPDATE state.namespaces SET document = document;"
                        "SELECT state.keep_indexes(false), state.table_index('namespaces');"
                        "SELECT FROM api.changes_since(state.last_index() - 1)");
    const int64_t after = g_ascii_strtoll(fixture_value(db, pages), NULL, 10);
    fixture_execute(db, "COMMIT");
    return after - before;
}

Test(counter, a_long_snapshot_does_not_slow_writes_or_catch_ups)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(Db) dump = fixture_connect();
    fixture_execute(db, "ANALYZE state.counter, state.table_indexes, state.changes");
    fixture_execute(db, "SET synchronous_commit = off");
    fixture_execute(dump, "BEGIN ISOLATION LEVEL REPEATABLE READ; TABLE state.counter");
    int64_t pages[2];
    for (int round = 0; round < 2; round++) {
        g_autofree char *sql =
            g_strdup_printf("DO $$ BEGIN FOR n IN 1..%d LOOP"
                            " PERFORM state.log_change('namespaces', '{}'); COMMIT;"
                            " END LOOP; END $$",
                            round ? 4000 : 500);
        fixture_execute(db, sql);
        fixture_execute(db, "DELETE FROM state.changes WHERE index < state.last_index() - 10");
        pages[round] = count_pages_of_a_write(db);
    }
    cr_expect_leq(pages[1], pages[0] + 15, "from %d to %d pages", (int)pages[0], (int)pages[1]);
}
