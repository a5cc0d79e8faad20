#include "fixture.h"
#include "worker/batcher.h"
#include "worker/fakes.h"

enum { QUEUE_LIMIT = 2048 };

typedef struct {
    Request *request;
    Subscriber subscriber;
    bool is_admitted;
    Reply *reply; /* NULL until it is delivered */
    bool overtaken, was_too_late;
} Client;

static const RequestPolicy plain_read = {.route = "plain", .lane = LANE_QUICK, .read = true};
static const RequestPolicy plain_write = {.route = "plain", .lane = LANE_WRITE};
static const RequestPolicy cached_read = {
    .route = "cached", .lane = LANE_QUICK, .read = true, .audience = AUDIENCE_EQUAL_RIGHTS};
static const RequestPolicy caught_up_read = {.route = "cached",
                                             .lane = LANE_QUICK,
                                             .read = true,
                                             .audience = AUDIENCE_EQUAL_RIGHTS,
                                             .is_caught_up = true};
static const RequestPolicy batched_read = {.route = "get",
                                           .lane = LANE_QUICK,
                                           .read = true,
                                           .is_batched = true,
                                           .audience = AUDIENCE_EQUAL_RIGHTS,
                                           .is_caught_up = true};
static const RequestPolicy batched_write = {
    .route = "stop", .lane = LANE_WRITE, .is_batched = true};

static Pool pool;
static Cache *cache;
static Batcher *batcher;
static GPtrArray *clients;
static GString *batch_sizes;  /* of each call of the application, with a space after each */
static bool had_known_rights; /* the last item */

/* The path is the key of the reply's topic. Some paths choose how the handler ends. */
static void handle(WorkItem *item)
{
    const char *path = item->request->path;
    had_known_rights = item->known != NULL;
    item->rights =
        item->known ? rights_ref(item->known) : sample_rights(item->request->token, "reader");
    reply_watch(item->reply, TOPIC_ALLOC, path);
    reply_read_at(item->reply, 1);
    if (g_str_equal(path, "/missing"))
        fail(&item->error, ERR_NOT_FOUND, "alloc not found");
    else if (g_str_equal(path, "/insatiable") ||
             (g_str_has_prefix(path, "/slow") && item->policy.lane != LANE_SLOW))
        rerun(&item->error, RERUN_IN_SLOW_LANE);
    else
        reply_header(item->reply, "Path", path);
}

static void run(G_GNUC_UNUSED const void *data, WorkItem *const *items, size_t count,
                G_GNUC_UNUSED Db *db)
{
    g_string_append_printf(batch_sizes, "%zu ", count);
    for (size_t i = 0; i < count; i++)
        handle(items[i]);
}

static void deliver(void *data, const Result *result)
{
    Client *client = data;
    cr_assert_null(client->reply, "a subscriber has had two results");
    client->was_too_late = !result->reply;
    client->reply = result->reply ? reply_ref(result->reply) : NULL;
    client->overtaken = result->overtaken;
}

static void free_client(void *data)
{
    Client *client = data;
    request_unref(client->request);
    g_clear_pointer(&client->reply, reply_unref);
    g_free(client);
}

static void set_up(void)
{
    static const Application application = {.run = run};
    cache = cache_new(1 << 20);
    batcher = batcher_new(&application, &pool, cache, deliver);
    clients = g_ptr_array_new_with_free_func(free_client);
    batch_sizes = g_string_new(NULL);
}

static void tear_down(void)
{
    fake_pool_drain(&pool);
    batcher_free(batcher);
    cache_free(cache);
    g_ptr_array_unref(clients);
    g_string_free(batch_sizes, TRUE);
}

TestSuite(batcher, .timeout = 60, .init = set_up, .fini = tear_down);

static Client *ask_as(const char *token, const RequestPolicy *policy, const char *uri, bool waited)
{
    Client *client = g_new0(Client, 1);
    g_ptr_array_add(clients, client);
    client->request = sample_request(token, uri);
    client->subscriber.link.data = client;
    g_autoptr(Rights) known =
        policy->is_caught_up ? sample_rights(token, g_str_equal(token, "eve") ? "guest" : "reader")
                             : NULL;
    client->is_admitted =
        batcher_subscribe(batcher, &client->subscriber, client->request, policy, known, waited);
    return client;
}

static Client *ask(const RequestPolicy *policy, const char *uri)
{
    return ask_as("ann", policy, uri, false);
}

/* For "/0", "/1" and so on. */
static void ask_many(const RequestPolicy *policy, int count)
{
    for (int i = 0; i < count; i++) {
        g_autofree char *uri = g_strdup_printf("/%d", i);
        cr_assert(ask(policy, uri)->is_admitted);
    }
}

/* As the dispatcher does. */
static void hear(Topic topic, const char *key)
{
    g_autoptr(Changes) changes = sample_changes(1, topic, key);
    batcher_hear(batcher, changes);
    cache_evict(cache, changes);
}

static bool is_cached(const Client *client)
{
    g_autoptr(Rights) rights = sample_rights("ann", "reader");
    g_autofree char *key = cache_key(rights, client->request, &cached_read);
    return cache_find_reply(cache, key) != NULL;
}

Test(batcher, equal_reads_that_queue_together_share_one_execution)
{
    const Client *first = ask(&plain_read, "/a"), *second = ask(&plain_read, "/a");
    fake_pool_drain(&pool);
    EXPECT_TEXT(batch_sizes->str, "1 ");
    cr_expect_not_null(first->reply);
    cr_expect_eq(first->reply, second->reply);
}

Test(batcher, reads_that_differ_share_nothing_and_neither_do_writes)
{
    RequestPolicy further = plain_read, caught_up = plain_read;
    further.cursor = 7;
    caught_up.is_caught_up = true;
    ask(&plain_read, "/a");
    ask(&plain_read, "/b");
    ask_as("bob", &plain_read, "/a", false);
    ask(&further, "/a");
    ask(&caught_up, "/a");
    ask(&plain_write, "/a");
    ask(&plain_write, "/a");
    cr_expect_eq(pool.queued.length, 7);
}

Test(batcher, a_read_does_not_share_an_execution_that_began_before_it_arrived)
{
    ask(&plain_read, "/a");
    PoolWork *running = fake_pool_start(&pool);
    const Client *late = ask(&plain_read, "/a");
    fake_pool_end(running);
    cr_expect_null(late->reply);
    fake_pool_drain(&pool);
    cr_expect_not_null(late->reply);
}

Test(batcher, only_a_successful_reply_of_a_cacheable_route_is_cached)
{
    const Client *found = ask(&cached_read, "/a"), *missing = ask(&cached_read, "/missing"),
                 *plain = ask(&plain_read, "/b");
    fake_pool_drain(&pool);
    cr_expect(is_cached(found));
    cr_expect_eq(missing->reply->status, ERR_NOT_FOUND);
    cr_expect_not(is_cached(missing));
    cr_expect_not(is_cached(plain));
}

Test(batcher, a_change_heard_during_a_run_overtakes_only_the_reply_that_it_touches)
{
    const Client *touched = ask(&cached_read, "/a"), *untouched = ask(&cached_read, "/b");
    PoolWork *first = fake_pool_start(&pool), *second = fake_pool_start(&pool);
    hear(TOPIC_ALLOC, "/a");
    hear(TOPIC_ALLOC, "/c");
    fake_pool_end(first);
    fake_pool_end(second);

    cr_expect(touched->overtaken);
    cr_expect_not(is_cached(touched));
    cr_expect_not(untouched->overtaken);
    cr_expect(is_cached(untouched));
}

Test(batcher, a_change_heard_before_the_run_starts_overtakes_nothing)
{
    const Client *client = ask(&cached_read, "/a");
    hear(TOPIC_ALLOC, "/a");
    fake_pool_drain(&pool);
    cr_expect_not(client->overtaken);
    cr_expect(is_cached(client));
}

Test(batcher, rights_that_change_during_a_run_are_not_cached)
{
    ask(&cached_read, "/a");
    PoolWork *running = fake_pool_start(&pool);
    hear(TOPIC_TOKEN, "ann");
    fake_pool_end(running);
    cr_expect_null(cache_find_rights(cache, "ann"));
}

Test(batcher, reads_that_are_caught_up_share_a_run_by_their_rights_and_not_their_tokens)
{
    const Client *ann = ask(&caught_up_read, "/a?index=1");
    const Client *bob = ask_as("bob", &caught_up_read, "/a?index=2", false);
    const Client *eve = ask_as("eve", &caught_up_read, "/a?index=1", false);
    fake_pool_drain(&pool);
    cr_expect(had_known_rights);
    cr_expect_eq(ann->reply, bob->reply);
    cr_expect_neq(ann->reply, eve->reply);
    EXPECT_TEXT(batch_sizes->str, "1 1 ");
}

Test(batcher, a_running_execution_serves_a_newcomer_unless_a_change_before_it_overtook_the_run)
{
    const Client *first = ask(&caught_up_read, "/a");
    PoolWork *run = fake_pool_start(&pool);
    const Client *before_any = ask(&caught_up_read, "/a");
    hear(TOPIC_ALLOC, "/a");
    const Client *after = ask(&caught_up_read, "/a");
    fake_pool_end(run);
    cr_expect(first->reply && before_any->reply == first->reply);
    cr_expect(after->was_too_late);

    first = ask(&caught_up_read, "/a");
    run = fake_pool_start(&pool);
    hear(TOPIC_ALLOC, "/b");
    const Client *after_another = ask(&caught_up_read, "/a");
    fake_pool_end(run);
    cr_expect(first->reply && after_another->reply == first->reply);
}

Test(batcher, a_failure_does_not_serve_one_who_came_after_any_change)
{
    ask(&caught_up_read, "/missing");
    PoolWork *run = fake_pool_start(&pool);
    hear(TOPIC_ALLOC, "/b");
    const Client *after = ask(&caught_up_read, "/missing");
    fake_pool_end(run);
    cr_expect(after->was_too_late);
}

Test(batcher, a_consistent_read_shares_no_run_that_may_go_to_a_replica)
{
    RequestPolicy stale = caught_up_read;
    stale.stale = true;
    ask(&stale, "/a");
    ask(&caught_up_read, "/a");
    cr_expect_eq(pool.queued.length, 2);
}

Test(batcher, a_token_has_one_slow_read_in_the_lane_and_holds_up_no_other_token)
{
    ask(&caught_up_read, "/slow1");
    Client *leaving = ask(&caught_up_read, "/slow2");
    const Client *last = ask(&caught_up_read, "/slow3");
    for (int i = 0; i < 3; i++)
        fake_pool_end(fake_pool_start(&pool));
    cr_expect_eq(pool.queued.length, 1);
    PoolWork *anns = fake_pool_start(&pool);

    const Client *bobs = ask_as("bob", &caught_up_read, "/slow3", false);
    batcher_unsubscribe(batcher, &leaving->subscriber);
    fake_pool_drain(&pool);
    cr_expect(bobs->reply && !last->reply);

    g_string_truncate(batch_sizes, 0);
    fake_pool_end(anns);
    fake_pool_drain(&pool);
    cr_expect_not_null(last->reply);
    EXPECT_TEXT(batch_sizes->str, "1 ");
}

Test(batcher, a_read_does_not_follow_a_shared_run_into_another_tokens_line)
{
    ask(&caught_up_read, "/slow1");
    const Client *anns = ask(&caught_up_read, "/slow2");
    const Client *bobs = ask_as("bob", &caught_up_read, "/slow2", false);
    for (int i = 0; i < 2; i++)
        fake_pool_end(fake_pool_start(&pool));
    cr_expect(bobs->was_too_late && !anns->was_too_late);
    fake_pool_drain(&pool);
    cr_expect_not_null(anns->reply);
}

Test(batcher, a_queued_execution_is_cancelled_when_its_last_subscriber_leaves)
{
    Client *first = ask(&plain_read, "/a"), *second = ask(&plain_read, "/a");
    batcher_unsubscribe(batcher, &first->subscriber);
    cr_expect_eq(pool.queued.length, 1);
    batcher_unsubscribe(batcher, &second->subscriber);
    cr_expect_eq(pool.queued.length, 0);

    const Client *next = ask(&plain_read, "/a");
    fake_pool_drain(&pool);
    cr_expect_not_null(next->reply);
}

Test(batcher, a_run_that_loses_its_subscriber_delivers_nothing_and_is_still_cached)
{
    Client *client = ask(&cached_read, "/a");
    PoolWork *running = fake_pool_start(&pool);
    batcher_unsubscribe(batcher, &client->subscriber);
    fake_pool_end(running);
    cr_expect_null(client->reply);
    cr_expect(is_cached(client));
}

Test(batcher, a_subscriber_that_leaves_a_batch_takes_no_other_with_it)
{
    Client *gone = ask(&batched_write, "/a"), *staying = ask(&batched_write, "/b");
    batcher_unsubscribe(batcher, &gone->subscriber);
    fake_pool_drain(&pool);
    cr_expect_null(gone->reply);
    cr_expect_not_null(staying->reply);
}

Test(batcher, a_batch_has_a_limit_and_each_member_gets_its_own_reply)
{
    ask_many(&batched_write, 2 * MOST_IN_BATCH + 1);
    fake_pool_drain(&pool);
    EXPECT_TEXT(batch_sizes->str, "32 32 1 ");
    for (guint i = 0; i < clients->len; i++) {
        const Client *client = clients->pdata[i];
        g_autofree char *header = g_strdup_printf("Path: /%u\r\n", i);
        cr_expect(g_str_has_prefix(client->reply->headers->str, header));
    }
}

Test(batcher, the_next_batch_of_writes_waits_for_as_many_as_were_under_way)
{
    ask_many(&batched_write, 3);
    PoolWork *running = fake_pool_start(&pool);
    ask_many(&batched_write, 2);
    fake_pool_end(running);
    ask_many(&batched_write, 2);
    cr_expect_eq(pool.queued.length, 0);
    ask(&batched_write, "/last");
    fake_pool_end(fake_pool_start(&pool));

    /* Only one comes back. It waits until the pool ends that, and its next write does not wait. */
    ask(&batched_write, "/alone");
    cr_expect_eq(pool.lingering.length, 1);
    fake_pool_drain(&pool);
    ask(&batched_write, "/alone");
    fake_pool_end(fake_pool_start(&pool));
    EXPECT_TEXT(batch_sizes->str, "3 5 1 1 ");
}

Test(batcher, a_batch_has_one_route_and_staleness_and_no_read_that_is_not_caught_up)
{
    RequestPolicy stale = batched_read, behind = batched_read;
    stale.stale = true;
    behind.is_caught_up = false;
    ask(&batched_read, "/a");
    ask(&batched_write, "/b");
    ask(&stale, "/c");
    ask(&behind, "/d");
    ask(&batched_read, "/e");
    fake_pool_drain(&pool);
    EXPECT_TEXT(batch_sizes->str, "2 1 1 1 ");
}

Test(batcher, the_next_batch_of_reads_fills_until_the_running_one_ends)
{
    ask(&batched_read, "/a");
    PoolWork *running = fake_pool_start(&pool);
    ask_many(&batched_read, 3);
    cr_expect_eq(pool.queued.length, 0);
    fake_pool_end(running);
    fake_pool_drain(&pool);
    EXPECT_TEXT(batch_sizes->str, "1 3 ");
}

Test(batcher, a_batch_that_is_full_is_not_held_back)
{
    ask(&batched_read, "/a");
    PoolWork *running = fake_pool_start(&pool);
    ask_many(&batched_read, MOST_IN_BATCH);
    cr_expect_eq(pool.queued.length, 1);
    fake_pool_end(running);
}

Test(batcher, a_batch_that_is_stuck_holds_others_back_for_one_tick)
{
    ask(&batched_read, "/a");
    PoolWork *stuck = fake_pool_start(&pool);
    const Client *held = ask(&batched_read, "/b");
    batcher_tick(batcher);
    fake_pool_drain(&pool);
    cr_expect_not_null(held->reply);

    ask(&batched_read, "/c");
    cr_expect_eq(pool.queued.length, 1);
    fake_pool_end(stuck);
}

Test(batcher, a_handler_that_needs_the_slow_lane_is_run_again_there)
{
    const Client *client = ask(&cached_read, "/slow");
    fake_pool_end(fake_pool_start(&pool));
    cr_expect_null(client->reply);
    cr_expect_not(is_cached(client));

    PoolWork *again = fake_pool_start(&pool);
    cr_expect_eq(again->lane, LANE_SLOW);
    fake_pool_end(again);
    cr_expect(client->reply && client->reply->status == 200);
}

Test(batcher, a_handler_is_not_run_again_for_a_subscriber_that_has_left)
{
    Client *client = ask(&plain_read, "/slow");
    PoolWork *running = fake_pool_start(&pool);
    batcher_unsubscribe(batcher, &client->subscriber);
    fake_pool_end(running);
    cr_expect_eq(pool.queued.length, 0);
}

Test(batcher, a_handler_that_asks_for_the_slow_lane_from_within_it_fails)
{
    const Client *client = ask(&plain_read, "/insatiable");
    fake_pool_end(fake_pool_start(&pool));
    fake_pool_end(fake_pool_start(&pool));
    cr_assert_not_null(client->reply);
    cr_expect_eq(client->reply->status, ERR_INTERNAL);
}

Test(batcher, work_that_queues_for_too_long_gives_503_and_is_shared_no_more)
{
    const Client *client = ask(&plain_read, "/a");
    fake_pool_time_out(&pool);
    cr_expect_eq(client->reply->status, ERR_UNAVAILABLE);
    EXPECT_TEXT(batch_sizes->str, "");

    ask(&plain_read, "/a");
    cr_expect_eq(pool.queued.length, 1);
}

Test(batcher, a_full_lane_refuses_only_new_work_for_that_lane)
{
    ask_many(&plain_read, QUEUE_LIMIT);
    cr_expect_not(ask(&plain_read, "/a")->is_admitted);
    cr_expect(ask(&plain_read, "/0")->is_admitted, "it shares an execution");
    cr_expect(ask(&plain_write, "/a")->is_admitted);

    fake_pool_end(fake_pool_start(&pool));
    cr_expect(ask(&plain_read, "/a")->is_admitted);
    cr_expect(ask_as("ann", &plain_read, "/b", true)->is_admitted, "it has waited");
}
