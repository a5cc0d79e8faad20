/* What unit tests share. Each test is a process of its own, so it has a database of its own, on the
 * server that TEST_DATABASE names. Anything that goes wrong here fails the test. */
#pragma once
#include "db/db.h"

#include <criterion/criterion.h>

/* Every test file starts with one of these. Criterion's --timeout has no effect. */
#define SUITE(name) TestSuite(name, .timeout = 60)
#define DATABASE_SUITE(name) TestSuite(name, .timeout = 60, .fini = fixture_drop_database)

/* The connection string of the test's database, which starts without a schema. Borrowed. */
const char *fixture_address(void);

/* A new connection to it, as the administrator. */
Db *fixture_connect(void);

/* As fixture_connect, with the schema installed. */
Db *fixture_db(void);

void fixture_drop_database(void);

void fixture_execute(Db *db, const char *sql);

/* The first value that a query gives; "NULL" for SQL's NULL. Valid until the next call. */
const char *fixture_value(Db *db, const char *sql);

/* Returns once the query gives true. */
void fixture_wait_until(Db *db, const char *sql);

/* Checks an error's status and that its message holds the phrase, then clears it. */
#define EXPECT_ERROR(error, status, phrase)                                                        \
    do {                                                                                           \
        cr_assert_not_null(error, "no error, expected: %s", phrase);                               \
        cr_expect_eq(error_status(error), status, "%d %s", (error)->code, (error)->message);       \
        cr_expect(strstr((error)->message, phrase), "'%s' lacks '%s'", (error)->message, phrase);  \
        g_clear_error(&(error));                                                                   \
    } while (0)

#define EXPECT_TEXT(actual, expected) fixture_expect_text(actual, expected, __FILE__, __LINE__)

/* As EXPECT_TEXT, and frees the actual text. */
#define EXPECT_NEW_TEXT(actual, expected)                                                          \
    do {                                                                                           \
        g_autofree char *owned = (actual);                                                         \
        EXPECT_TEXT(owned, expected);                                                              \
    } while (0)

void fixture_expect_text(const char *actual, const char *expected, const char *file, int line);
