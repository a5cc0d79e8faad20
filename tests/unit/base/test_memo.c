/* Remembering what was found out about tokens. */
#include "base/clock.h"
#include "base/memo.h"
#include "fixture.h"

SUITE(memo);

static void remember(Memo *memo, const char *secret, const char *json, int64_t expires_at)
{
    g_autoptr(Json) value = js_parse(json);
    memo_remember(memo, secret, value, expires_at);
}

static char *recall(Memo *memo, const char *secret)
{
    g_autoptr(Json) value = memo_recall(memo, secret);
    return g_strdup(value ? js_text(value) : "nothing");
}

Test(memo, gives_the_latest_value_until_it_expires)
{
    g_autoptr(Memo) memo = memo_new(10, 1000);
    remember(memo, "a", "[1]", 0);
    remember(memo, "a", "[2]", clock_now() + HOUR);
    remember(memo, "b", "[3]", clock_now() - 1);
    EXPECT_NEW_TEXT(recall(memo, "a"), "[2]");
    EXPECT_NEW_TEXT(recall(memo, "b"), "nothing");
    EXPECT_NEW_TEXT(recall(memo, "c"), "nothing");
}

Test(memo, too_many_entries_cost_only_the_least_recently_used)
{
    g_autoptr(Memo) memo = memo_new(2, 1000);
    remember(memo, "a", "[1]", 0);
    remember(memo, "b", "[2]", 0);
    g_free(recall(memo, "a"));
    remember(memo, "c", "[3]", 0);
    EXPECT_NEW_TEXT(recall(memo, "a"), "[1]");
    EXPECT_NEW_TEXT(recall(memo, "b"), "nothing");
    EXPECT_NEW_TEXT(recall(memo, "c"), "[3]");
}

Test(memo, large_values_are_bounded_by_their_bytes)
{
    g_autoptr(Memo) memo = memo_new(10, 20);
    remember(memo, "a", "[1234567890]", 0);
    remember(memo, "b", "[1234567890]", 0);
    EXPECT_NEW_TEXT(recall(memo, "a"), "nothing");
    EXPECT_NEW_TEXT(recall(memo, "b"), "[1234567890]");
}
