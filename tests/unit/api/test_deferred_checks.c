/* Runs routes of its own through the router, with a management token. */
#include "api/auth/authorize.h"
#include "api/router.h"
#include "fixture.h"

DATABASE_SUITE(deferred_checks);

#define ID "5a88a1f5-30b5-3681-62a5-4b421dfad196"

static bool forget(Call *call, G_GNUC_UNUSED GError **error)
{
    reply_json(call->reply, "\"secret\"");
    return true;
}

static size_t forget_all_but_the_first(Call *const *calls, size_t count,
                                       G_GNUC_UNUSED GError **error)
{
    cr_assert(authorize_found(calls[0], "default", NULL));
    return count;
}

static bool check_alloc(Call *call, GError **error)
{
    return authorize_found(call, "default", error);
}

static bool check_job(Call *call, GError **error)
{
    return authorize_job(call, NULL, error);
}

static bool check_dispatch(Call *call, GError **error)
{
    return authorize_dispatch(call, NULL, "", error);
}

static bool take_namespaces(Call *call, G_GNUC_UNUSED GError **error)
{
    authorize_namespaces(call);
    return true;
}

static bool take_caller(Call *call, G_GNUC_UNUSED GError **error)
{
    return authorize_records(call) != NULL;
}

static Db *db_with_token(void)
{
    Db *db = fixture_db();
    fixture_execute(db, "INSERT INTO state.tokens (accessor_id, secret_digest, name, management,"
                        "                          policies, create_time)"
                        "  VALUES ('" ID "', sha256('" ID "'), '', true, '{}', 1)");
    return db;
}

/* The statuses of `count` equal requests, run together. */
static char *statuses(Db *db, const Route *route, size_t count)
{
    g_auto(GStrv) params =
        g_strsplit("REQUEST_URI=/" ID " REQUEST_METHOD=GET HTTP_X_NOMAD_TOKEN=" ID, " ", 0);
    g_autoptr(Request) request = request_new(params, NULL, NULL);
    WorkItem items[2], *batch[] = {&items[0], &items[1]};
    for (size_t i = 0; i < count; i++)
        items[i] = (WorkItem){request, {.route = route}, .reply = reply_new()};
    g_autoptr(MirrorState) mirror = mirror_state_new(NULL);
    api_run(&(ApiOptions){.region = "global", .mirror = mirror}, batch, count, db);

    GString *text = g_string_new(NULL);
    for (WorkItem *item = items; item < items + count; item++) {
        g_string_append_printf(text, "%d ", item->error ? error_status(item->error) : 200);
        cr_expect(!item->error || strstr(item->error->message, "skipped its part"));
        g_clear_error(&item->error);
        g_clear_pointer(&item->rights, rights_unref);
        reply_unref(item->reply);
    }
    return g_strchomp(g_string_free(text, FALSE));
}

Test(deferred_checks, a_handler_succeeds_only_with_the_check_that_its_need_defers)
{
    static const struct {
        Need need;
        Handler right;
    } cases[] = {
        {{NEED_ON_FOUND_ALLOC, CAP_READ_JOB}, check_alloc},
        {{NEED_IN_JOB_NAMESPACE, CAP_SUBMIT_JOB}, check_job},
        {{NEED_IN_NAMESPACE, CAP_SUBMIT_JOB}, check_job},
        {{NEED_IN_NAMESPACE, CAP_DISPATCH_JOB}, check_dispatch},
        {{NEED_ACROSS_NAMESPACES, CAP_READ_JOB}, take_namespaces},
        {{NEED_SCOPE, CAP_READ_JOB, .scope = SCOPE_NODE}, take_namespaces},
        {{NEED_CALLER}, take_caller},
        {{NEED_SOME_VARIABLE}, take_caller},
    };
    static const Handler handlers[] = {forget,         check_alloc,     check_job,
                                       check_dispatch, take_namespaces, take_caller};
    g_autoptr(Db) db = db_with_token();
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        for (size_t h = 0; h < G_N_ELEMENTS(handlers); h++) {
            const Route route = {HTTP_GET, "/{id}", handlers[h], cases[i].need};
            EXPECT_NEW_TEXT(statuses(db, &route, 1), handlers[h] == cases[i].right ? "200" : "500");
        }
    }
}

Test(deferred_checks, each_call_of_a_batch_needs_its_own)
{
    const Route route = {HTTP_GET, "/{id}", .for_batch = forget_all_but_the_first,
                         .need = {NEED_ON_FOUND_ALLOC, CAP_READ_JOB}};
    g_autoptr(Db) db = db_with_token();
    EXPECT_NEW_TEXT(statuses(db, &route, 2), "200 500");
}
