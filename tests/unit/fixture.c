#include "fixture.h"

#include "base/id.h"
#include "db/migrate.h"

#include <criterion/hooks.h>
#include <libpq-fe.h>

static char *name, *address, *last_value;

/* Criterion's runner leaks a timer now and then. The hook runs there, and never in a test. */
static bool in_runner;

ReportHook(POST_ALL)(G_GNUC_UNUSED struct criterion_global_stats *stats)
{
    in_runner = true;
}

int __lsan_is_turned_off(void);
int __lsan_is_turned_off(void)
{
    return in_runner;
}

void fixture_execute(Db *db, const char *sql)
{
    g_autoptr(GError) error = NULL;
    const bool done = db_execute(db, sql, &error);
    cr_assert(done, "%s: %s", sql, done ? "" : error->message);
}

static void on_server(const char *verb, const char *options)
{
    const char *server = g_getenv("TEST_DATABASE");
    cr_assert_not_null(server, "TEST_DATABASE is not set; use tests/unit/run or `make check`");
    g_autoptr(Db) db = db_new((DbOptions){.address = server});
    g_autofree char *sql = g_strdup_printf("%s DATABASE \"%s\" %s", verb, name, options);
    fixture_execute(db, sql);
}

const char *fixture_address(void)
{
    if (!address) {
        const Id id = id_random();
        name = g_strdup(id.text);
        on_server("CREATE", "");
        address = g_strdup_printf("%s dbname=%s", g_getenv("TEST_DATABASE"), name);
    }
    return address;
}

void fixture_drop_database(void)
{
    if (address)
        on_server("DROP", "(FORCE)");
}

Db *fixture_connect(void)
{
    return db_new((DbOptions){.address = fixture_address(), .application = "unit test"});
}

Db *fixture_db(void)
{
    Db *db = fixture_connect();
    g_autoptr(GError) error = NULL;
    SchemaChange change;
    const bool migrated = schema_migrate(db, &change, &error);
    cr_assert(migrated, "%s", migrated ? "" : error->message);
    return db;
}

const char *fixture_value(Db *db, const char *sql)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(Rows) rows = db_query(db, sql, DB_NO_ARGS, &error);
    cr_assert(rows && rows_count(rows) > 0, "%s: %s", sql, rows ? "no rows" : error->message);
    g_free(last_value);
    return last_value = g_strdup(PQgetisnull(rows, 0, 0) ? "NULL" : PQgetvalue(rows, 0, 0));
}

void fixture_wait_until(Db *db, const char *sql)
{
    while (!g_str_equal(fixture_value(db, sql), "t"))
        g_usleep(1000);
}

void fixture_expect_text(const char *actual, const char *expected, const char *file, int line)
{
    cr_expect(!g_strcmp0(actual, expected), "%s:%d: got '%s', expected '%s'", file, line,
              actual ? actual : "(null)", expected ? expected : "(null)");
}
