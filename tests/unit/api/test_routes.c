/* Walks the route tables, so that a new route is tested without anyone remembering to. */
#include "api/router.h"
#include "api/routes/tables.h"
#include "fixture.h"

DATABASE_SUITE(routes);

#define ID "5a88a1f5-30b5-3681-62a5-4b421dfad196"
#define SECRET "11111111-2222-3333-4444-555555555555"

/* Whatever a route's blank names, something of that name exists. */
static const char records[] =
    "INSERT INTO state.allocs (document, job_type, job_version)"
    "  VALUES ('{\"ID\": \"" ID "\", \"Namespace\": \"default\"}', 'service', 0);"
    "INSERT INTO state.evals (document) VALUES ('{\"ID\": \"" ID "\", \"Namespace\": \"default\","
    "  \"JobID\": \"j\", \"Status\": \"complete\"}');"
    "INSERT INTO state.namespaces (name) VALUES ('" ID "');"
    "INSERT INTO state.policies (name, description, rules) VALUES ('" ID "', '', ''),"
    "  ('elsewhere', '', 'namespace \"elsewhere\" { policy = \"write\" }');"
    "INSERT INTO state.tokens (accessor_id, secret_digest, name, management, policies, create_time)"
    "  VALUES ('" ID "', 'x', '', true, '{}', 1),"
    "         (gen_random_uuid(), sha256('" SECRET "'), '', false, '{elsewhere}', 1)";

static bool is_public(const Route *route)
{
    return route->need.kind == NEED_NOTHING || route->need.kind == NEED_CALLER;
}

static Request *request_for(const Route *route, const char *method, const char *query,
                            const char *token)
{
    g_auto(GStrv) parts = g_strsplit_set(route->pattern, "{}", 3);
    g_autofree char *uri = g_strconcat("REQUEST_URI=", parts[0], parts[1] ? ID : "",
                                       parts[1] ? parts[2] : "", "?", query, NULL);
    g_autofree char *verb = g_strconcat("REQUEST_METHOD=", method, NULL);
    g_autofree char *header = g_strconcat("HTTP_X_NOMAD_TOKEN=", token, NULL);
    g_autoptr(GBytes) body = g_bytes_new_static("{}", 2);
    return request_new((char *[]){uri, verb, header, NULL}, body, NULL);
}

static int status_of(Db *db, const Route *route, const char *method, const char *query,
                     const char *token)
{
    g_autoptr(Request) request = request_for(route, method, query, token);
    g_autoptr(FragmentCache) store = fragment_cache_new(0);
    g_autoptr(MirrorState) mirror = mirror_state_new(NULL);
    const ApiOptions options = {.region = "global", .mirror = mirror, .fragments = store};
    RequestPolicy policy = {0};
    cr_assert(api_classify(&options, request, &policy, NULL));
    cr_assert_eq(policy.route, route, "%s %s is hidden by another route", method, route->pattern);

    g_autoptr(Reply) reply = reply_new();
    WorkItem item = {request, policy, .reply = reply};
    api_run(&options, (WorkItem *[]){&item}, 1, db);
    g_clear_pointer(&item.rights, rights_unref);
    g_autoptr(GError) error = item.error;
    return error ? error_status(error) : 200;
}

static void expect_refusals(const char *token)
{
    static const char *const methods[] = {"GET", "PUT", "POST", "DELETE"};
    static const char *const queries[] = {"", "namespace=default", "namespace=*"};
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, records);
    g_autofree char *before = g_strdup(fixture_value(db, "SELECT last_index FROM state.counter"));

    int tried = 0;
    for (const Route *const *table = route_tables; *table; table++) {
        for (const Route *route = *table; route->pattern; route++) {
            for (size_t m = 0; m < G_N_ELEMENTS(methods) && !is_public(route); m++) {
                /* A token with rights elsewhere may ask for every namespace, and see its own. */
                const size_t count = G_N_ELEMENTS(queries) - g_str_equal(token, SECRET);
                for (size_t q = 0; q < count && (route->methods & (1U << m)); q++, tried++) {
                    const int status = status_of(db, route, methods[m], queries[q], token);
                    const bool hidden = route->need.conceals && !g_str_equal(token, ID);
                    cr_expect_eq(status, hidden ? ERR_NOT_FOUND : ERR_DENIED, "%s %s?%s gives %d",
                                 methods[m], route->pattern, queries[q], status);
                }
            }
        }
    }
    cr_expect_gt(tried, 10);
    EXPECT_TEXT(fixture_value(db, "SELECT last_index FROM state.counter"), before);
}

Test(routes, only_public_ones_answer_without_a_token)
{
    expect_refusals("");
}

Test(routes, only_public_ones_answer_an_unknown_token)
{
    expect_refusals(ID);
}

Test(routes, only_public_ones_answer_a_token_for_another_namespace)
{
    expect_refusals(SECRET);
}

/* A handler that skips its deferred check gives 500. */
Test(routes, no_read_fails_for_a_management_token)
{
    g_autoptr(Db) db = fixture_db();
    fixture_execute(db, records);
    fixture_execute(db, "UPDATE state.tokens SET management = true, policies = '{}'");
    for (const Route *const *table = route_tables; *table; table++)
        for (const Route *route = *table; route->pattern; route++)
            if ((route->methods & HTTP_GET) && route->need.kind != NEED_NOTHING)
                cr_expect_lt(status_of(db, route, "GET", "", SECRET), ERR_INTERNAL, "%s",
                             route->pattern);
}

Test(routes, each_get_takes_the_common_read_path_or_says_why_not)
{
    g_autoptr(MirrorState) mirror = mirror_state_new(NULL);
    const ApiOptions options = {.region = "global", .mirror = mirror};
    for (const Route *const *table = route_tables; *table; table++) {
        for (const Route *route = *table; route->pattern; route++) {
            g_autoptr(Request) request = request_for(route, "GET", "index=5", SECRET);
            RequestPolicy policy = {0};
            if (!(route->methods & HTTP_GET))
                continue;
            cr_assert(api_classify(&options, request, &policy, NULL));
            cr_expect_neq(policy.audience != AUDIENCE_NONE, route->unshared != NULL, "%s",
                          route->pattern);

            /* A node has no rights to key its replies by, and one token's are not another's. */
            const NeedKind need = route->need.kind;
            if (need == NEED_NODE_ITSELF || need == NEED_MIGRATE_TOKEN)
                cr_expect_eq(policy.audience, AUDIENCE_NONE, "%s", route->pattern);
            if (need == NEED_OWN_TOKEN || need == NEED_OWN_POLICY ||
                route->in_mirror == MIRROR_ANSWERS_OWN_TOKENS)
                cr_expect_eq(policy.audience, AUDIENCE_ONE_TOKEN, "%s", route->pattern);
        }
    }
}

Test(routes, the_public_ones_are_these)
{
    g_autoptr(GString) found = g_string_new(NULL);
    for (const Route *const *table = route_tables; *table; table++)
        for (const Route *route = *table; route->pattern; route++)
            if (is_public(route))
                g_string_append_printf(found, "%s ", route->pattern);

    EXPECT_TEXT(found->str, "/v1/metrics /v1/agent/health /v1/status/leader "
                            "/.well-known/jwks.json /.well-known/openid-configuration "
                            "/v1/acl/bootstrap /v1/acl/token/self /v1/acl/policies "
                            "/v1/acl/policy/self /v1/namespaces ");
}
