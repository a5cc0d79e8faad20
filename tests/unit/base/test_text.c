#include "base/text.h"
#include "fixture.h"

SUITE(text);

Test(text, quoting_leaves_nothing_that_could_break_a_line)
{
    EXPECT_NEW_TEXT(text_quote(""), "\"\"");
    EXPECT_NEW_TEXT(text_quote("a\"b\\c\r\n"), "\"a\\\"b\\\\c\\r\\n\"");
    EXPECT_NEW_TEXT(text_quote("\x1b[0m\x7f"), "\"\\x1b[0m\\x7f\"");
    EXPECT_NEW_TEXT(text_quote("é日本"), "\"é日本\"");
    EXPECT_NEW_TEXT(text_quote("\xff\xe6\x97"), "\"\\xff\\xe6\\x97\"");
    EXPECT_NEW_TEXT(text_quote("\xc2\x85"), "\"\\u0085\"");
    EXPECT_NEW_TEXT(text_quote("\xe2\x80\xa8\xe2\x80\xa9"), "\"\\u2028\\u2029\"");
}

Test(text, a_space_that_is_not_plain_is_shown)
{
    EXPECT_NEW_TEXT(text_quote("1 000\xc2\xa0"), "\"1 000\\u00a0\"");
}

Test(text, any_bytes_quote_to_one_line_of_utf8)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (int i = 0; i < 2000; i++) {
        char bytes[12] = "";
        for (size_t at = 0; at < sizeof bytes - 1; at++)
            bytes[at] = (char)g_rand_int_range(random, 1, 256);
        g_autofree char *quoted = text_quote(bytes);
        cr_assert(g_utf8_validate(quoted, -1, NULL) && !strpbrk(quoted, "\r\n\x1b"));
    }
}

Test(text, an_excerpt_is_cut_between_characters)
{
    g_autofree char *start = g_strnfill(79, 'x');
    g_autofree char *whole = g_strconcat(start, "日本", NULL);
    g_autofree char *expected = g_strconcat("\"", start, "日...\"", NULL);
    EXPECT_NEW_TEXT(text_excerpt(whole), expected);
}

Test(text, booleans_are_those_of_go)
{
    bool value = false;
    cr_expect(text_to_bool("T", &value) && value);
    cr_expect(text_to_bool("False", &value) && !value);
    cr_expect_not(text_to_bool("yes", &value));
    cr_expect_not(text_to_bool("tRUE", &value));
    cr_expect_not(text_to_bool("", &value));
}

Test(text, base64_is_strict)
{
    static const char *const good[][2] = {{"", ""}, {"YQ==", "a"}, {"YWI=", "ab"}, {"YWJj", "abc"}};
    for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
        g_autoptr(GBytes) bytes = text_from_base64(good[i][0]);
        g_autoptr(GBytes) expected = g_bytes_new_static(good[i][1], strlen(good[i][1]));
        cr_expect(bytes && g_bytes_equal(bytes, expected), "%s", good[i][0]);
    }
    static const char *const bad[] = {"YQ", "YQ=", "Y===", "====", "YQ==YQ==", "YW J", "YW-_"};
    for (size_t i = 0; i < G_N_ELEMENTS(bad); i++)
        cr_expect_null(text_from_base64(bad[i]), "%s", bad[i]);
}
