#include "fixture.h"
#include "worker/cache/read_barrier.h"
#include "worker/fakes.h"

typedef enum { WAITING, HIT, MISS_CAUGHT_UP, MISS_NOT_CAUGHT_UP } Verdict;

typedef struct {
    Request *request;
    PendingRead pending;
    Verdict verdict;
} Read;

static const RequestPolicy shared = {.audience = AUDIENCE_EQUAL_RIGHTS};

static Listener listener;
static Cache *cache;
static ReadBarrier *barrier;
static GPtrArray *reads;

static void decide(Read *read, Verdict verdict)
{
    cr_assert_eq(read->verdict, WAITING, "a read has had two callbacks");
    read->verdict = verdict;
}

static void on_hit(void *read, G_GNUC_UNUSED Reply *reply, G_GNUC_UNUSED Rights *rights)
{
    decide(read, HIT);
}

static void on_miss(void *read, G_GNUC_UNUSED Rights *rights, bool is_caught_up)
{
    decide(read, is_caught_up ? MISS_CAUGHT_UP : MISS_NOT_CAUGHT_UP);
}

static void know_token(const char *token, const char *role)
{
    g_autoptr(Rights) rights = sample_rights(token, role);
    cache_add_rights(cache, token, rights);
}

static void set_up(void)
{
    cache = cache_new(1 << 20);
    barrier = barrier_new(cache, &listener, (BarrierCallbacks){on_hit, on_miss});
    reads = g_ptr_array_new_with_free_func(g_free);
    know_token("ann", "reader");
}

static void leave(Read *read)
{
    barrier_leave(barrier, &read->pending);
}

static void tear_down(void)
{
    for (guint i = reads->len; i-- > 0;) {
        Read *read = reads->pdata[i];
        leave(read);
        request_unref(read->request);
    }
    g_ptr_array_unref(reads);
    barrier_free(barrier);
    cache_free(cache);
}

TestSuite(read_barrier, .timeout = 60, .init = set_up, .fini = tear_down);

static Read *arrive_as(const char *token, bool stale)
{
    Read *read = g_new0(Read, 1);
    g_ptr_array_add(reads, read);
    read->request = sample_request(token, "/a");
    read->pending = (PendingRead){read->request, &shared, {read}};
    barrier_enter(barrier, &read->pending, !stale);
    return read;
}

static Read *arrive(void)
{
    return arrive_as("ann", false);
}

static void cache_the_reply(void)
{
    g_autoptr(Request) request = sample_request("ann", "/a");
    g_autofree char *key = cache_key(cache_find_rights(cache, "ann"), request, &shared);
    g_autoptr(Reply) reply = sample_reply("a", 10);
    cache_add_reply(cache, key, reply);
}

static void hear(Topic topic, const char *key)
{
    g_autoptr(Changes) changes = sample_changes(1, topic, key);
    cache_evict(cache, changes);
}

static void catch_up(void)
{
    barrier_lift(barrier, fake_listener_begin(&listener), true);
}

Test(read_barrier, reads_that_arrive_together_hit_after_one_catch_up)
{
    cache_the_reply();
    const Read *first = arrive(), *second = arrive();
    cr_expect_eq(first->verdict, WAITING);

    catch_up();
    cr_expect_eq(first->verdict, HIT);
    cr_expect_eq(second->verdict, HIT);
}

Test(read_barrier, a_catch_up_that_began_before_the_read_arrived_does_not_count)
{
    cache_the_reply();
    const Read *early = arrive();
    const int64_t round = fake_listener_begin(&listener);
    const Read *late = arrive(); /* after a write that this round does not see */

    barrier_lift(barrier, round, true);
    cr_expect_eq(early->verdict, HIT);
    cr_expect_eq(late->verdict, WAITING);

    hear(TOPIC_ALLOC, "a");
    catch_up();
    cr_expect_eq(late->verdict, MISS_CAUGHT_UP);
}

Test(read_barrier, a_token_that_is_revoked_while_its_read_waits_gets_nothing_from_the_cache)
{
    cache_the_reply();
    const Read *read = arrive();
    hear(TOPIC_TOKEN, "ann");
    catch_up();
    cr_expect_eq(read->verdict, MISS_NOT_CAUGHT_UP);
}

Test(read_barrier, a_stale_read_waits_for_no_catch_up)
{
    cache_the_reply();
    cr_expect_eq(arrive_as("ann", true)->verdict, HIT);
    cr_expect_not(listener.is_asked);
}

Test(read_barrier, an_unknown_token_misses_at_once)
{
    cache_the_reply();
    cr_expect_eq(arrive_as("bob", false)->verdict, MISS_NOT_CAUGHT_UP);
    cr_expect_not(listener.is_asked);
}

Test(read_barrier, nothing_comes_from_the_cache_while_the_listener_is_down)
{
    cache_the_reply();
    listener.is_down = true;
    cr_expect_eq(arrive()->verdict, MISS_NOT_CAUGHT_UP);
    cr_expect_eq(arrive_as("ann", true)->verdict, MISS_NOT_CAUGHT_UP);
}

Test(read_barrier, a_catch_up_that_fails_sends_its_reads_past_the_cache)
{
    cache_the_reply();
    const Read *read = arrive();
    barrier_lift(barrier, fake_listener_begin(&listener), false);
    cr_expect_eq(read->verdict, MISS_NOT_CAUGHT_UP);
}

Test(read_barrier, a_frozen_listener_holds_a_read_for_three_ticks)
{
    cache_the_reply();
    for (int read_count = 0; read_count < 2; read_count++) {
        barrier_tick(barrier); /* with nobody waiting, so it does not count */
        const Read *read = arrive();
        barrier_tick(barrier);
        barrier_tick(barrier);
        cr_expect_eq(read->verdict, WAITING);
        barrier_tick(barrier);
        cr_expect_eq(read->verdict, MISS_NOT_CAUGHT_UP);
    }
}

Test(read_barrier, a_read_that_leaves_gets_no_callback)
{
    Read *gone = arrive(), *staying = arrive();
    leave(gone);
    catch_up();
    cr_expect_eq(gone->verdict, WAITING);
    cr_expect_eq(staying->verdict, MISS_CAUGHT_UP);
}

Test(read_barrier, a_cached_reply_serves_only_those_with_equal_rights)
{
    know_token("bob", "reader");
    know_token("eve", "guest");
    cache_the_reply();
    const Read *equal = arrive_as("bob", false), *other = arrive_as("eve", false);
    catch_up();
    cr_expect_eq(equal->verdict, HIT);
    cr_expect_eq(other->verdict, MISS_CAUGHT_UP);
}
