#include "agent/identity/manager.h"
#include "agent/identity/signer.h"
#include "base/clock.h"
#include "fixture.h"

#define START (1000 * HOUR)

/* The manager's surroundings: a clock, a server and a disk. */
static struct {
    IdentityManager *manager;
    int64_t now, server_lead;
    Json *asked, *saved;
    int signed_count;
} world;

static void clear_world(void)
{
    g_clear_pointer(&world.manager, manager_free);
    json_object_put(world.asked);
    json_object_put(world.saved);
}

TestSuite(identity_manager, .timeout = 60, .fini = clear_world);

static Json *parse(const char *quoted)
{
    g_autofree char *text = g_strdelimit(g_strdup(quoted), "'", '"');
    Json *json = js_parse(text);
    cr_assert_not_null(json, "%s", text);
    return json;
}

static void on_sign(G_GNUC_UNUSED void *data, Json *names)
{
    cr_assert_null(world.asked, "two calls at once");
    world.asked = js_copy(names);
}

static void on_save(G_GNUC_UNUSED void *data, Json *tokens)
{
    json_object_put(world.saved);
    world.saved = js_copy(tokens);
}

/* Each identity is the task t's, and is named by its life in seconds; 0 is for ever. */
static void start(const char *lives, guint32 seed)
{
    g_autoptr(Json) names = json_object_new_array();
    g_auto(GStrv) words = g_strsplit(lives, " ", -1);
    for (char **word = words; *word; word++)
        js_set_string(js_append(names, parse("{'AllocID':'a','Task':'t'}")), "Identity", *word);
    g_clear_pointer(&world.manager, manager_free);
    world.now = MAX(world.now, START);
    world.manager = manager_new(names, world.saved, (ManagerPorts){on_sign, on_save}, seed);
}

static int64_t run(void)
{
    return manager_run(world.manager, world.now);
}

static void receive(const Json *reply)
{
    g_autoptr(Json) asked = g_steal_pointer(&world.asked);
    cr_assert_not_null(asked, "nothing was asked for");
    g_autoptr(Json) results = signer_match(asked, reply, "down");
    manager_receive(world.manager, results, world.now);
}

/* Tokens are numbered from 1. Those whose name is no number are rejected. */
static int64_t serve(void)
{
    run();
    g_autoptr(Json) reply = signer_request(world.asked);
    JS_EACH_ITEM (js_member(reply, "Identities"), item) {
        const int64_t now = world.now + world.server_lead;
        int64_t life = 0;
        if (!g_ascii_string_to_signed(js_string(item.value, "Identity"), 10, 0, INT_MAX, &life,
                                      NULL)) {
            js_set_string(item.value, "Rejection", "identity not found");
            continue;
        }
        g_autofree char *token = g_strdup_printf("%d", ++world.signed_count);
        js_set_string(item.value, "JWT", token);
        js_set_int(item.value, "IssuedAt", now);
        js_set_int(item.value, "Expiration", life ? now + life * SECOND : 0);
    }
    receive(reply);
    return run();
}

static int64_t be_down(void)
{
    run();
    receive(NULL);
    return run();
}

static bool is_ready(void)
{
    return manager_is_ready(world.manager, world.now);
}

Test(identity_manager, the_signer_waits_for_the_index_before_the_allocations)
{
    EXPECT_NEW_TEXT(signer_path(8), "identities?wait=5s&index=7");
    EXPECT_NEW_TEXT(signer_path(0), "identities?wait=5s&index=0");
}

Test(identity_manager, the_signer_matches_answers_by_name_and_keeps_every_rejection)
{
    g_autoptr(Json) names = parse("[{'AllocID':'a','Task':'t','Identity':'x'},"
                                  "{'AllocID':'a','Service':'t','Identity':'x'},"
                                  "{'AllocID':'a','Task':'u','Identity':'x'},"
                                  "{'AllocID':'a','Task':'v','Identity':'x'}]");
    g_autoptr(Json) reply =
        parse("{'Identities':[{'AllocID':'b','Task':'v','Identity':'x','JWT':'stray'},"
              "{'AllocID':'a','Task':'u','Identity':'x','Rejection':'task not found'},null,"
              "{'AllocID':'a','Service':'t','Identity':'x','Rejection':'identity not found'},"
              "{'AllocID':'a','Task':'t','Identity':'x','JWT':'mine','Expiration':9}]}");
    g_autoptr(Json) results = signer_match(names, reply, "down");
    cr_assert_eq(js_length(results), 4);
    EXPECT_TEXT(js_string(js_item(results, 0), "JWT"), "mine");
    cr_expect_eq(js_int(js_item(results, 0), "Expiration"), 9);
    EXPECT_TEXT(js_string(js_item(results, 1), "Rejection"), "identity not found");
    EXPECT_TEXT(js_string(js_item(results, 2), "Rejection"), "task not found");
    EXPECT_TEXT(js_string(js_item(results, 3), "Rejection"), "the reply has no answer for it");
}

Test(identity_manager, it_is_ready_once_every_identity_has_a_token)
{
    start("100 0 100", 1);
    run();
    run();
    cr_expect_eq(js_length(world.asked), 2);
    cr_expect_not(is_ready());
    serve();
    cr_expect(is_ready());
    EXPECT_TEXT(manager_get(world.manager, "t//0"), "2");
    cr_expect_null(manager_get(world.manager, "t//other"));
    world.now += 100 * SECOND;
    cr_expect_not(is_ready());
}

Test(identity_manager, a_rejection_spares_the_others_and_all_are_reported)
{
    start("x 0 y", 1);
    world.now = serve();
    cr_expect_not(is_ready());
    EXPECT_TEXT(manager_get(world.manager, "t//0"), "1");
    EXPECT_NEW_TEXT(manager_rejections(world.manager),
                    "Identity[x] of t: identity not found; Identity[y] of t: identity not found");
}

Test(identity_manager, renewal_is_at_half_the_life_with_jitter)
{
    int64_t least = INT64_MAX, most = 0;
    for (guint32 seed = 0; seed < 50; seed++) {
        g_clear_pointer(&world.saved, json_object_put);
        start("100", seed);
        const int64_t pause = serve() - world.now;
        least = MIN(least, pause);
        most = MAX(most, pause);
    }
    cr_expect(least >= 50 * SECOND && least < 51 * SECOND);
    cr_expect(most > 54 * SECOND && most <= 55 * SECOND);
}

Test(identity_manager, each_renews_on_its_own_schedule)
{
    start("10 3600 0", 1);
    for (int i = 0; i < 5; i++)
        world.now = serve();
    EXPECT_TEXT(manager_get(world.manager, "t//10"), "7");
    EXPECT_TEXT(manager_get(world.manager, "t//3600"), "2");
    EXPECT_TEXT(manager_get(world.manager, "t//0"), "3");
}

Test(identity_manager, a_clock_behind_the_servers_does_not_delay_renewal)
{
    world.server_lead = HOUR;
    start("100", 1);
    cr_expect_leq(serve() - world.now, 55 * SECOND);
}

Test(identity_manager, a_token_that_arrives_expired_is_not_used)
{
    world.server_lead = -HOUR;
    start("100", 1);
    cr_expect_gt(serve(), world.now);
    cr_expect_null(manager_get(world.manager, "t//100"));
    EXPECT_NEW_TEXT(manager_rejections(world.manager),
                    "Identity[100] of t: it had expired when it came; do the clocks agree?");
}

Test(identity_manager, the_pause_doubles_with_each_failure)
{
    start("100", 1);
    for (int64_t least = 200 * MILLISECOND; least < 4 * SECOND; least *= 2) {
        const int64_t pause = be_down() - world.now;
        cr_expect(pause >= least && pause <= least + least / 10);
        world.now += pause;
    }
}

Test(identity_manager, retries_back_off_within_the_time_left)
{
    const int64_t expiry = START + 100 * SECOND;
    start("100", 1);
    world.now = serve();
    int tries = 0;
    for (; world.now < expiry - SECOND; tries++) {
        const int64_t next = be_down();
        cr_assert(next > world.now && next < expiry);
        cr_assert(is_ready());
        world.now = next;
    }
    cr_expect(tries > 5 && tries < 25, "%d", tries);

    world.now = expiry;
    for (int i = 0; i < 100; i++) {
        const int64_t next = be_down();
        cr_assert(next >= world.now + 4 * SECOND && next < world.now + 5 * SECOND);
        world.now = next;
    }
    world.now = serve();
    cr_expect_null(manager_rejections(world.manager));
    cr_expect_lt(be_down(), world.now + SECOND);
}

Test(identity_manager, a_restart_reuses_the_latest_tokens_without_the_server)
{
    start("100 0", 1);
    world.now = serve();
    serve();
    start("100 0", 2);
    cr_expect_geq(run(), world.now + 50 * SECOND);
    cr_expect(is_ready());
    cr_expect_null(world.asked);
    EXPECT_TEXT(manager_get(world.manager, "t//100"), "3");
}

Test(identity_manager, a_restart_asks_only_for_what_has_expired)
{
    start("100 0 3600", 1);
    serve();
    world.now += 200 * SECOND;
    start("100 0 3600", 2);
    cr_expect_not(is_ready());
    serve();
    cr_expect(is_ready());
    cr_expect_eq(world.signed_count, 4);
}

Test(identity_manager, each_watcher_gets_the_latest_token_once)
{
    start("100", 1);
    IdentityWatch *eager = manager_watch(world.manager, "t//100");
    IdentityWatch *lazy = manager_watch(world.manager, "t//100");
    cr_expect_null(manager_watch(world.manager, "t//other"));
    cr_expect_null(watch_take(eager));
    for (int i = 0; i < 3; i++) {
        world.now = serve();
        EXPECT_TEXT(watch_take(eager), manager_get(world.manager, "t//100"));
        cr_expect_null(watch_take(eager));
    }
    EXPECT_TEXT(watch_take(lazy), "3");
    EXPECT_TEXT(watch_take(manager_watch(world.manager, "t//100")), "3");
}

Test(identity_manager, many_identities_go_in_several_batches)
{
    g_autoptr(GString) lives = g_string_new("0");
    for (int i = 0; i < SIGNER_MOST_NAMES; i++)
        g_string_append_printf(lives, " %d", 100 + i);
    start(lives->str, 1);
    serve();
    cr_expect_eq(world.signed_count, SIGNER_MOST_NAMES);
    serve();
    cr_expect(is_ready());
}

Test(identity_manager, shutdown_ends_renewal_and_keeps_the_tokens)
{
    start("100", 1);
    world.now = serve();
    run();
    manager_shutdown(world.manager);
    cr_expect_eq(serve(), INT64_MAX);
    cr_expect_null(world.asked);
    EXPECT_TEXT(manager_get(world.manager, "t//100"), "1");
}
