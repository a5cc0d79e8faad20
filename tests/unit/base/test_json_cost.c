/* What JSON costs: the estimate of a tree, and the ways to read text without building one. */
#include "base/json/cost.h"
#include "base/json/peek.h"
#include "base/json/text.h"
#include "fixture.h"
#include "model/task/exec_frame.h"

#include <malloc.h>
#include <string.h>

SUITE(json_cost);

static GString *list_of(const char *item, int count)
{
    GString *text = g_string_new(NULL);
    for (int i = 0; i < count; i++)
        g_string_append_printf(text, "%c%s", i ? ',' : '[', item);
    return g_string_append_c(text, ']');
}

static size_t allocated(void)
{
    const struct mallinfo2 now = mallinfo2();
    return now.uordblks + now.hblkhd;
}

/* A sanitizer's allocator reports nothing, and then only the limit is tested. */
Test(json_cost, a_tree_takes_no_more_than_its_estimate_and_is_refused_past_the_limit)
{
    static const char *const items[] = {
        "{}",
        "[]",
        "[[[0]]]",
        "1",
        "1.5",
        "true",
        "\"\"",
        "\"a string of some more length\"",
        "{\"a\":0,\"b\":0,\"c\":0,\"d\":0,\"e\":0,\"f\":0,\"g\":0,\"h\":0,\"i\":0,\"j\":0,\"k\":0,"
        "\"a name that is longer than most names\":0}"};
    for (size_t i = 0; i < G_N_ELEMENTS(items); i++) {
        g_autoptr(GString) text = list_of(items[i], 30000);
        const size_t before = allocated();
        g_autoptr(Json) tree = js_parse(text->str);
        const size_t taken = allocated() - before, cost = js_cost(tree);
        cr_expect_leq(taken, cost + cost / 20, "%s takes %zu, not %zu", items[i], taken, cost);

        g_autoptr(GError) error = NULL;
        cr_expect_null(js_parse_within(text->str, text->len, cost - 1, NULL, &error));
        cr_expect_eq(error_status(error), ERR_TOO_LARGE);
        g_autoptr(Json) again = js_parse_within(text->str, text->len, cost + cost / 10, NULL, NULL);
        cr_expect_not_null(again);
    }
}

Test(json_cost, peeking_finds_what_a_checked_tree_would_hold)
{
    static const char *const cases[][2] = {
        {" { \"a\" : { \"as\" : \"x\\\"}\" } } ", "\"x\\\"}\""},
        {"{\"b\":{\"as\":1},\"c\":[\"a\",{\"a\":{\"as\":2}}],\"a\":{\"z\":{},\"as\":3 }}", "3"},
        {"{\"a\":{\"as\":1},\"A\":{\"as\":2,\"AS\":true}}", "true"},
        {"{\"\\u0061\":{\"a\\u017f\":4}}", "4"},
        {"{\"a\":{\"as\":[1]}}", "null"},
        {"{\"a\":{}}", "null"},
        {"{\"a\":\"as\"}", "null"},
        {"[{\"a\":{\"as\":1}}]", "null"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) found = js_peek(cases[i][0], (const char *const[]){"a", "as", NULL});
        EXPECT_TEXT(js_text(found), cases[i][1]);
    }
}

Test(json_cost, text_is_indented_alike_wherever_it_is_cut)
{
    static const char text[] = "{\"a\":[1,{},[[]]],\"b\\\\\":\"{,:\\\"\",\"c\":[]}";
    g_autoptr(GString) whole = g_string_new(NULL);
    g_autoptr(GString) parts = g_string_new(NULL);
    js_indent(whole, text);
    JsIndenter indenter = {0};
    for (const char *at = text; *at; at++)
        cr_assert_eq(js_indent_part(&indenter, parts, parts->len + 1, at, strlen(at)), 1);
    EXPECT_TEXT(g_string_append_c(parts, '\n')->str, whole->str);
}

Test(json_cost, exec_messages_have_limits)
{
    g_autoptr(GString) crowd = list_of("{}", 20000);
    g_autoptr(GError) of_frame = NULL;
    g_autoptr(GError) of_handshake = NULL;
    cr_expect_not(exec_frame_parse(crowd->str, crowd->len, &(ExecFrame){0}, &of_frame));
    cr_expect_eq(error_status(of_frame), ERR_TOO_LARGE);
    cr_expect_null(exec_handshake_parse(crowd->str, crowd->len, &of_handshake));
    cr_expect_eq(error_status(of_handshake), ERR_TOO_LARGE);
}
