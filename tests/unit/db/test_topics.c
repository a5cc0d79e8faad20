/* C's table of topics (src/base/topic.c) against SQL's (sql/core/topics.sql), and against what
 * writes log. A topic that a read watches and no write logs would mean a stale reply. */
#include "base/topic.h"
#include "fixture.h"

#define ALLOC "aaaaaaaa-0000-4000-8000-000000000000"
#define NODE "bbbbbbbb-0000-4000-8000-000000000000"
#define OTHER "cccccccc-0000-4000-8000-000000000000"
#define ADD_ALLOC                                                                                  \
    "INSERT INTO state.allocs (job_type, job_version, imported, document) VALUES ('', 0, true,"    \
    " '{\"ID\": \"" ALLOC "\", \"Namespace\": \"prod\", \"JobID\": \"web\", \"NodeID\": \"" NODE   \
    "\"}')"
#define ALLOC_TOPICS                                                                               \
    {TOPIC_ALLOC, ALLOC}, {TOPIC_ALLOCS_IN_NAMESPACE, "prod"}, {TOPIC_ALLOCS_OF_JOB, "web"},       \
        {TOPIC_ALLOCS_ON_NODE, NODE},
#define MIRROR(table)                                                                              \
    "SELECT api.mirror_store('" table "', '[{\"namespace\": \"prod\", \"id\": \"" OTHER            \
    "\", \"job_id\": \"web\", \"create_index\": 1, \"modify_index\": 1, \"summary_index\": 0, "    \
    "\"document\": {}}]', true)"

DATABASE_SUITE(topics);

static int by_text(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

/* The distinct lines, in order. */
static char *join_sorted(GPtrArray *lines)
{
    g_ptr_array_sort(lines, by_text);
    GString *joined = g_string_new("");
    for (guint i = 0; i < lines->len; i++)
        if (!i || !g_str_equal(lines->pdata[i], lines->pdata[i - 1]))
            g_string_append_printf(joined, "%s\n", (char *)lines->pdata[i]);
    return g_string_free(joined, FALSE);
}

/* As join_sorted, for the values of a query with one column. */
static const char *query_sorted(Db *db, const char *query)
{
    g_autofree char *sql =
        g_strdup_printf("SELECT coalesce(string_agg(line || E'\\n', '' ORDER BY line), '')"
                        "  FROM (SELECT DISTINCT line COLLATE \"C\" FROM (%s) AS q (line)) AS d",
                        query);
    return fixture_value(db, sql);
}

Test(topics, c_and_sql_have_the_same_table)
{
    g_autoptr(Db) db = fixture_db();
    g_autoptr(GPtrArray) rows = g_ptr_array_new_with_free_func(g_free);
    for (Topic topic = TOPIC_ALL; topic < TOPIC_COUNT; topic++)
        g_ptr_array_add(rows, g_strconcat(topic_name(topic), topic_has_key(topic) ? "/KEY" : "",
                                          " of ", topic_name(topic_table(topic)), NULL));
    EXPECT_NEW_TEXT(join_sorted(rows),
                    query_sorted(db,
                                 "SELECT concat(name, CASE WHEN key IS NOT NULL THEN '/KEY' END,"
                                 "              ' of ', table_name) FROM state.topics()"));
    cr_expect_eq(
        g_ascii_strtoull(fixture_value(db, "SELECT count(*) FROM state.topics()"), NULL, 10),
        rows->len, "a name is in one of the tables twice");
}

Test(topics, a_full_name_tells_its_topic)
{
    for (Topic topic = TOPIC_ALL; topic < TOPIC_COUNT; topic++) {
        g_autofree char *name = topic_format(topic, topic_has_key(topic) ? "*" : NULL);
        g_autofree char *wildcard = g_strconcat(topic_name(topic_table(topic)), "/*", NULL);
        cr_expect_eq(topic_parse(name), topic, "%s", name);
        cr_expect_eq(topic_parse_wildcard(name), TOPIC_NONE, "%s", name);
        cr_expect_eq(topic_parse_wildcard(wildcard), topic_table(topic), "%s", wildcard);
    }
}

Test(topics, functions_name_only_topics_and_tables_that_exist)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(
        db, "CREATE TEMP VIEW calls AS SELECT proname, m[1] AS callee, m[2] AS name FROM pg_proc,"
            "  regexp_matches(prosrc, 'state\\.(\\w+)\\(''([^''%]*)''', 'g') AS m");
    g_autofree char *events = g_strdup(
        query_sorted(db, "SELECT name FROM state.topics() WHERE key IS NULL"
                         " EXCEPT SELECT name COLLATE \"default\" FROM state.table_indexes"));
    EXPECT_TEXT(query_sorted(db, "SELECT name FROM calls WHERE callee = 'log_topic'"), events);
    EXPECT_TEXT(query_sorted(db, "SELECT name FROM calls WHERE callee = 'log_change' AND proname "
                                 "!~ ('^log_.*' || name)"),
                "");
    EXPECT_TEXT(query_sorted(db, "SELECT name FROM calls WHERE callee = 'table_index'"
                                 " EXCEPT SELECT name FROM state.table_indexes"),
                "");

    g_autoptr(GError) error = NULL;
    cr_expect_not(db_perform(db, "state.log_topic", DB_ARGS("colected"), &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "no topic \"colected\"");
}

/* In order, on one database. Each also logs the tables of its topics. */
static const struct {
    const char *sql;
    struct {
        Topic topic;
        const char *key;
    } logs[9];
} writes[] = {
    {"INSERT INTO state.namespaces (name) VALUES ('prod')", {{TOPIC_NAMESPACE, "prod"}}},
    {ADD_ALLOC, {ALLOC_TOPICS}},
    {"DELETE FROM state.allocs", {ALLOC_TOPICS{TOPIC_ALLOCS_ASSIGNED, NODE}}},
    {ADD_ALLOC, {ALLOC_TOPICS{TOPIC_COLLECTED_ALLOCS}}},
    {"INSERT INTO state.services (document) VALUES ('{\"ID\": \"s\", \"Namespace\": \"default\","
     " \"AllocID\": \"" OTHER "\", \"ServiceName\": \"http\"}')",
     {{TOPIC_SERVICES_OF_ALLOC, OTHER}, {TOPIC_SERVICES_NAMED, "http"}}},
    {"INSERT INTO state.evals (document) VALUES ('{\"ID\": \"" OTHER "\", \"JobID\": \"web\","
     " \"Namespace\": \"default\", \"Status\": \"complete\"}')",
     {{TOPIC_EVAL, OTHER},
      {TOPIC_EVALS_IN_NAMESPACE, "default"},
      {TOPIC_EVALS_OF_JOB, "web"},
      {TOPIC_EVALS_WITH_STATUS, "complete"}}},
    {"INSERT INTO state.jobs (document)"
     " VALUES ('{\"ID\": \"web\", \"Namespace\": \"default\", \"Type\": \"batch\"}')",
     {{TOPIC_JOB, "web"}, {TOPIC_JOBS_IN_NAMESPACE, "default"}}},
    {"INSERT INTO state.policies (name, description, rules) VALUES ('ops', '', '')",
     {{TOPIC_POLICY, "ops"}}},
    {"INSERT INTO state.tokens (accessor_id, secret_digest, name, management, create_time)"
     " VALUES ('" OTHER "', '', '', false, 0)",
     {{TOPIC_TOKEN, OTHER}}},
    {"SELECT api.signing_key_add('" OTHER "', '{}', '', '', 0, NULL)",
     {{TOPIC_SIGNING_KEY, OTHER}}},
    {"SELECT api.variable_set('default', 'a/b', '', NULL)",
     {{TOPIC_VARIABLE, "default/a/b"}, {TOPIC_VARIABLES_IN_NAMESPACE, "default"}}},
    {"DELETE FROM state.namespaces WHERE name = 'prod'",
     {ALLOC_TOPICS{TOPIC_ALLOCS_IN_NAMESPACE, "prod~1"},
      {TOPIC_NAMESPACE, "prod"},
      {TOPIC_DELETED_NAMESPACES},
      {TOPIC_HISTORY}}},
    {"DELETE FROM state.variables",
     {{TOPIC_VARIABLE, "default/a/b"}, {TOPIC_VARIABLES_IN_NAMESPACE, "default"}}},
    {"DELETE FROM state.jobs", {{TOPIC_JOB, "web"}, {TOPIC_JOBS_IN_NAMESPACE, "default"}}},
    {"SELECT api.mirror_claim('http://nomad.invalid')", {{TOPIC_MIRROR}, {TOPIC_ALL}}},
    {MIRROR("deployments"),
     {{TOPIC_DEPLOYMENT, OTHER},
      {TOPIC_DEPLOYMENTS_IN_NAMESPACE, "prod"},
      {TOPIC_DEPLOYMENTS_OF_JOB, "web"}}},
    {MIRROR("evals"),
     {{TOPIC_EVAL, OTHER}, {TOPIC_EVALS_IN_NAMESPACE, "prod"}, {TOPIC_EVALS_OF_JOB, "web"}}},
    {MIRROR("nodes"), {{TOPIC_NODE, OTHER}}},
    {"SELECT api.mirror_log_events('[]', '', true)", {{TOPIC_EVENTS}}},
    {"INSERT INTO state.nodes (document, secret_digest, sealed_secret)"
     " VALUES ('{\"ID\": \"" NODE "\", \"Status\": \"down\"}', '', '')",
     {{TOPIC_NODE, NODE}}},
    {"SELECT state.log_topic('room')", {{TOPIC_ROOM}}},
};

Test(topics, writes_log_every_topic_by_the_name_that_reads_watch)
{
    g_autoptr(Db) db = fixture_db();
    bool is_logged[TOPIC_COUNT] = {false};
    for (size_t i = 0; i < G_N_ELEMENTS(writes); i++) {
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        for (size_t j = 0; writes[i].logs[j].topic; j++) {
            const Topic topic = writes[i].logs[j].topic;
            g_ptr_array_add(names, topic_format(topic, writes[i].logs[j].key));
            g_ptr_array_add(names, topic_format(topic_table(topic), NULL));
            is_logged[topic] = is_logged[topic_table(topic)] = true;
        }
        fixture_execute(db, writes[i].sql);
        g_autofree char *expected = join_sorted(names);
        EXPECT_TEXT(query_sorted(db, "SELECT unnest(topics) FROM state.changes"
                                     " WHERE index = (SELECT last_index FROM state.counter)"),
                    expected);
    }
    for (Topic topic = TOPIC_ALL; topic < TOPIC_COUNT; topic++)
        cr_expect(is_logged[topic], "add a write that logs %s to this test", topic_name(topic));
}
