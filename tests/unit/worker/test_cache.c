#include "base/clock.h"
#include "fixture.h"
#include "http/reply_memory.h"
#include "worker/fakes.h"

/* Three such replies fit, with their overhead, and four do not. */
enum { CACHE_BYTES = 100000, REPLY_BYTES = 30000 };

static Cache *cache;

static void set_up(void)
{
    cache = cache_new(CACHE_BYTES);
}

static void tear_down(void)
{
    cache_free(cache);
}

TestSuite(cache, .timeout = 60, .init = set_up, .fini = tear_down);

/* The reply watches the allocation of that name. Borrowed from the cache. */
static Reply *add_reply(const char *name, size_t size)
{
    g_autoptr(Reply) reply = sample_reply(name, size);
    cache_add_reply(cache, name, reply);
    return reply;
}

static void add_rights(const char *token, int64_t good_until)
{
    g_autoptr(Rights) rights = sample_rights(token, "reader");
    rights->good_until = good_until;
    cache_add_rights(cache, token, rights);
}

static void hear(int64_t index, Topic topic, const char *key)
{
    g_autoptr(Changes) changes = sample_changes(index, topic, key);
    cache_evict(cache, changes);
}

Test(cache, a_change_evicts_only_what_watches_its_topic)
{
    add_reply("a", 10);
    add_reply("b", 10);
    add_rights("ann", 0);
    add_rights("bob", 0);
    hear(1, TOPIC_ALLOC, "a");
    hear(2, TOPIC_TOKEN, "ann");

    cr_expect_null(cache_find_reply(cache, "a"));
    cr_expect_not_null(cache_find_reply(cache, "b"));
    cr_expect_null(cache_find_rights(cache, "ann"));
    cr_expect_not_null(cache_find_rights(cache, "bob"));
}

Test(cache, a_change_to_everything_evicts_everything)
{
    add_reply("a", 10);
    add_reply("oversized", CACHE_BYTES);
    add_rights(NULL, 0);
    hear(1, TOPIC_ALL, NULL);
    cr_expect_null(cache_find_reply(cache, "a"));
    cr_expect_null(cache_find_reply(cache, "oversized"));
    cr_expect_null(cache_find_rights(cache, NULL));
}

Test(cache, a_reply_that_nobody_asks_for_is_dropped_and_rights_stay)
{
    add_reply("idle", 10);
    add_reply("asked for", 10);
    add_rights("ann", 0);
    const int64_t start = clock_steady();
    cache_drop_idle(cache, start + 50 * SECOND);
    cr_expect_not_null(cache_find_reply(cache, "asked for"));

    cache_drop_idle(cache, start + 70 * SECOND);
    cr_expect_null(cache_find_reply(cache, "idle"));
    cr_expect_not_null(cache_find_reply(cache, "asked for"));

    cache_drop_idle(cache, start + 140 * SECOND);
    cache_drop_idle(cache, start + 210 * SECOND);
    cr_expect_null(cache_find_reply(cache, "asked for"));
    cr_expect_not_null(cache_find_rights(cache, "ann"));
}

Test(cache, the_least_recently_used_entry_makes_room)
{
    add_reply("a", REPLY_BYTES);
    add_reply("b", REPLY_BYTES);
    add_reply("c", REPLY_BYTES);
    cr_expect_not_null(cache_find_reply(cache, "a"));
    add_reply("d", REPLY_BYTES);

    cr_expect_null(cache_find_reply(cache, "b"));
    cr_expect_not_null(cache_find_reply(cache, "a"));
    cr_expect_not_null(cache_find_reply(cache, "c"));
    cr_expect_not_null(cache_find_reply(cache, "d"));
}

Test(cache, a_new_entry_is_kept_although_all_the_others_are_in_use)
{
    const char *const names[] = {"a", "b", "c", "d"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        add_reply(names[i], REPLY_BYTES);
        cr_expect_not_null(cache_find_reply(cache, names[i]));
    }
    cr_expect_null(cache_find_reply(cache, "a"));
}

Test(cache, a_reply_replaces_the_earlier_one_whatever_their_sizes)
{
    const size_t sizes[] = {REPLY_BYTES, REPLY_BYTES, CACHE_BYTES, REPLY_BYTES, REPLY_BYTES};
    add_reply("other", REPLY_BYTES);
    for (size_t i = 0; i < G_N_ELEMENTS(sizes); i++) {
        const Reply *latest = add_reply("a", sizes[i]);
        cr_expect_eq(cache_find_reply(cache, "a"), latest);
    }
    cr_expect_not_null(cache_find_reply(cache, "other"), "what was replaced still counts");

    const char *const crowd[] = {"b", "c", "d", "e", "f"};
    for (size_t i = 0; i < G_N_ELEMENTS(crowd); i++)
        add_reply(crowd[i], REPLY_BYTES);
    cr_expect_null(cache_find_reply(cache, "a"), "what was replaced has come back");
}

Test(cache, a_large_chunk_counts_once_however_many_replies_share_it)
{
    g_autofree char *number = g_strnfill(REPLY_BYTES, '1');
    g_autoptr(GBytes) chunk = reply_memory_copy(number, REPLY_BYTES);
    const char *const names[] = {"a", "b", "c", "d", "e"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autoptr(Reply) reply = reply_new();
        reply_share(reply, g_bytes_ref(chunk));
        reply_watch(reply, TOPIC_ALLOC, names[i]);
        reply_finish(reply, NULL);
        cache_add_reply(cache, names[i], reply);
    }
    cr_expect_not_null(cache_find_reply(cache, "a"));

    /* It still counts when the reply that brought it has gone. */
    hear(1, TOPIC_ALLOC, "a");
    add_reply("x", REPLY_BYTES);
    add_reply("y", REPLY_BYTES);
    cr_expect_not_null(cache_find_reply(cache, "e"));
    add_reply("z", REPLY_BYTES);
    cr_expect_null(cache_find_reply(cache, "x"));
}

Test(cache, an_oversized_reply_displaces_nothing_and_stays_only_while_it_is_sent)
{
    add_reply("a", REPLY_BYTES);
    Reply *oversized = add_reply("oversized", CACHE_BYTES);
    oversized->senders = 1;
    cache_sweep(cache);
    cr_assert_eq(cache_find_reply(cache, "oversized"), oversized);

    oversized->senders = 0;
    cache_sweep(cache);
    cr_expect_null(cache_find_reply(cache, "oversized"));
    cr_expect_not_null(cache_find_reply(cache, "a"));
}

Test(cache, a_cache_of_no_size_keeps_nothing)
{
    cache_free(cache);
    cache = cache_new(0);
    add_reply("a", 10);
    add_rights("ann", 0);
    cr_expect_null(cache_find_reply(cache, "a"));
    cr_expect_null(cache_find_rights(cache, "ann"));
}

Test(cache, rights_end_with_their_token)
{
    add_rights("expired", clock_now() - SECOND);
    add_rights("valid", clock_now() + HOUR);
    cr_expect_null(cache_find_rights(cache, "expired"));
    cr_expect_not_null(cache_find_rights(cache, "valid"));
}

Test(cache, the_anonymous_caller_a_blank_token_and_a_replys_key_are_told_apart)
{
    add_rights(NULL, 0);
    cr_expect_not_null(cache_find_rights(cache, NULL));
    cr_expect_null(cache_find_rights(cache, ""));

    const Reply *reply = add_reply("a", 10);
    add_rights("a", 0);
    cr_expect_eq(cache_find_reply(cache, "a"), reply);
}

static char *key_of(const char *token, const char *role, const char *uri, Audience audience)
{
    g_autoptr(Rights) rights = sample_rights(token, role);
    g_autoptr(Request) request = sample_request(token, uri);
    return cache_key(rights, request, &(RequestPolicy){.audience = audience});
}

Test(cache, a_key_depends_on_the_rights_and_the_meaning_and_not_on_the_token)
{
    const Audience equals = AUDIENCE_EQUAL_RIGHTS;
    g_autofree char *key = key_of("ann", "reader", "/a?prefix=b&pretty", equals);
    EXPECT_NEW_TEXT(
        key_of("bob", "reader", "/%61?index=5&pretty=&x=y&prefix=b&prefix=c&stale", equals), key);

    g_autoptr(Rights) ann = sample_rights("ann", "reader");
    g_autoptr(Request) gzipped = sample_request("ann", "/a?prefix=b&pretty");
    gzipped->takes_gzip = true;
    g_free(gzipped->meaning);
    request_narrow(gzipped, (const char *const[]){"pretty", "prefix", NULL});
    char *others[] = {key_of("eve", "guest", "/a?prefix=b&pretty", equals),
                      key_of("ann", "reader", "/a?prefix=b", equals),
                      key_of("ann", "reader", "/a?prefix=b%26pretty", equals),
                      key_of("ann", "reader", "/a%3Fprefix=b&pretty", equals),
                      cache_key(ann, gzipped, &(RequestPolicy){.audience = equals})};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        cr_expect_str_neq(others[i], key);
        g_free(others[i]);
    }
}

Test(cache, a_personal_key_is_one_tokens_and_a_public_one_is_everyones)
{
    g_autofree char *anns = key_of("ann", "reader", "/a", AUDIENCE_ONE_TOKEN);
    g_autofree char *bobs = key_of("bob", "reader", "/a", AUDIENCE_ONE_TOKEN);
    cr_expect_str_neq(anns, bobs);
    g_autofree char *anyones = key_of("ann", "reader", "/a", AUDIENCE_ANYONE);
    EXPECT_NEW_TEXT(key_of("eve", "guest", "/a", AUDIENCE_ANYONE), anyones);
}

Test(cache, a_wildcard_evicts_only_what_watches_its_table)
{
    add_reply("a", 10);
    add_rights("ann", 0);
    g_autoptr(Changes) evals = sample_wildcard(TOPIC_EVALS);
    cache_evict(cache, evals);
    cr_expect_not_null(cache_find_reply(cache, "a"));

    g_autoptr(Changes) allocs = sample_wildcard(TOPIC_ALLOCS);
    cache_evict(cache, allocs);
    cr_expect_null(cache_find_reply(cache, "a"));
    cr_expect_not_null(cache_find_rights(cache, "ann"));
}

Test(cache, a_key_that_is_a_star_is_no_wildcard)
{
    add_reply("a", 10);
    hear(1, TOPIC_ALLOC, "*");
    hear(2, TOPIC_ALLOCS_OF_JOB, "*");
    cr_expect_not_null(cache_find_reply(cache, "a"));
}

Test(cache, a_reply_that_time_changes_ends_then)
{
    g_autoptr(Reply) reply = sample_reply("a", 10);
    reply->good_until = clock_now() - SECOND;
    cache_add_reply(cache, "a", reply);
    cr_expect_null(cache_find_reply(cache, "a"));
}

Test(cache, a_list_reports_its_tables_latest_index_until_everything_changes)
{
    g_autoptr(Reply) list = sample_reply("a", 10);
    g_autoptr(Reply) get = sample_reply("a", 10);
    list->index = get->index = 5;
    list->index_tables = TOPIC_BIT(TOPIC_ALLOCS) | TOPIC_BIT(TOPIC_JOBS);

    hear(9, TOPIC_ALLOCS, NULL);
    hear(10, TOPIC_EVALS, NULL);
    cr_expect_eq(cache_index_of(cache, list), 9);
    cr_expect_eq(cache_index_of(cache, get), 5);
    hear(11, TOPIC_JOBS, NULL);
    cr_expect_eq(cache_index_of(cache, list), 11);
    hear(12, TOPIC_ALL, NULL);
    cr_expect_eq(cache_index_of(cache, list), 5);
}
