#include "db/migrate.h"
#include "fixture.h"

DATABASE_SUITE(schema);

Test(schema, migrating_twice_changes_nothing)
{
    g_autoptr(Db) db = fixture_connect();
    SchemaChange first, second;
    cr_assert(schema_migrate(db, &first, NULL) && schema_migrate(db, &second, NULL));
    cr_expect(first.from == 0 && first.to > 0 && first.functions_loaded);
    cr_expect(second.from == first.to && second.to == first.to && !second.functions_loaded);
    cr_expect(schema_check(NULL, db, NULL));
}

static void *migrate(void *db)
{
    SchemaChange change;
    return schema_migrate(db, &change, NULL) ? db : NULL;
}

Test(schema, of_several_migrations_at_once_one_does_the_work)
{
    Db *dbs[4];
    GThread *threads[G_N_ELEMENTS(dbs)];
    for (size_t i = 0; i < G_N_ELEMENTS(dbs); i++)
        threads[i] = g_thread_new(NULL, migrate, dbs[i] = fixture_connect());
    for (size_t i = 0; i < G_N_ELEMENTS(dbs); i++) {
        const bool migrated = g_thread_join(threads[i]) != NULL;
        cr_expect(migrated);
        EXPECT_TEXT(fixture_value(dbs[i], "SELECT count(*) FROM state.schema_history"), "1");
        db_free(dbs[i]);
    }
}

Test(schema, a_failed_migration_leaves_nothing)
{
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(GError) error = NULL;
    SchemaChange change;
    fixture_execute(db, "CREATE SCHEMA allocd");
    cr_expect_not(schema_migrate(db, &change, &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "0001_allocations.sql");
    EXPECT_TEXT(fixture_value(db, "SELECT to_regnamespace('state')"), "NULL");
}

Test(schema, an_empty_database_is_refused_with_what_to_run)
{
    g_autoptr(Db) db = db_new((DbOptions){.address = fixture_address(), .check = schema_check});
    g_autoptr(GError) error = NULL;
    cr_expect_not(db_connect(db, &error));
    EXPECT_ERROR(error, ERR_CONFLICT, "run `allocd migrate`");
}

Test(schema, a_newer_schema_is_neither_served_nor_migrated)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(GError) error = NULL;
    SchemaChange change;
    fixture_execute(db, "SELECT state.record_schema(9999, '')");
    cr_expect_not(schema_check(NULL, db, &error));
    EXPECT_ERROR(error, ERR_CONFLICT, "run a newer allocd");
    cr_expect_not(schema_migrate(db, &change, &error));
    EXPECT_ERROR(error, ERR_CONFLICT, "run a newer allocd");
}

Test(schema, reloading_functions_keeps_data_triggers_and_an_administrators_views)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(GError) error = NULL;
    SchemaChange change;
    fixture_execute(db, "INSERT INTO state.namespaces (name) VALUES ('before');"
                        "CREATE VIEW public.mine AS SELECT id, created_at FROM allocd.allocations;"
                        "UPDATE state.schema_history SET functions_checksum = 'other'");
    cr_expect_not(schema_check(NULL, db, &error));
    EXPECT_ERROR(error, ERR_CONFLICT, "another allocd build");

    cr_assert(schema_migrate(db, &change, &error), "%s", error ? error->message : "");
    cr_expect(change.from == change.to && change.functions_loaded && schema_check(NULL, db, NULL));
    fixture_execute(db, "TABLE public.mine; INSERT INTO state.namespaces (name) VALUES ('later')");
    EXPECT_TEXT(fixture_value(db, "SELECT string_agg(name || create_index, ' ' ORDER BY name)"
                                  "  FROM state.namespaces"),
                "before2 default1 later3");
}

Test(schema, a_worker_may_call_the_api_and_nothing_else)
{
    static const char *const forbidden[] = {
        "TABLE state.tokens",         "DELETE FROM state.allocs",
        "TABLE allocd.allocations",   "SELECT allocd.reset_acl_bootstrap()",
        "SELECT state.write_index()", "CREATE TABLE api.mine ()"};
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, "SET ROLE allocd_worker");
    cr_expect(schema_check(NULL, db, NULL));
    fixture_execute(db, "SELECT api.token_bootstrap('00')");
    for (size_t i = 0; i < G_N_ELEMENTS(forbidden); i++) {
        g_autoptr(GError) error = NULL;
        cr_expect_not(db_execute(db, forbidden[i], &error), "%s", forbidden[i]);
        EXPECT_ERROR(error, ERR_INTERNAL, "42501");
    }
}

Test(schema, a_function_that_runs_as_its_owner_is_closed_and_fixes_its_path)
{
    g_autoptr(Db) db = fixture_db();
    EXPECT_TEXT(fixture_value(
                    db, "SELECT count(*) > 0 AND bool_and("
                        "    (NOT has_function_privilege('public', oid, 'EXECUTE')"
                        "     OR proname = 'was_requested') AND"
                        "    coalesce('search_path=pg_catalog, pg_temp' = ANY (proconfig), false))"
                        "  FROM pg_proc WHERE prosecdef"),
                "t");

    /* Whoever may read allocd.task_events runs that one, but only through the view. */
    g_autoptr(GError) error = NULL;
    fixture_execute(db, "SET ROLE allocd_reader");
    cr_expect_not(db_execute(db, "SELECT state.was_requested(NULL)", &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "42501");
}

Test(schema, another_role_is_told_what_it_lacks)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(GError) error = NULL;
    fixture_execute(db, "SET ROLE pg_monitor");
    cr_expect_not(schema_check(NULL, db, &error));
    EXPECT_ERROR(error, ERR_CONFLICT, "GRANT allocd_worker");
}
