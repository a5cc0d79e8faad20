#include "base/json/text.h"
#include "base/json/tree.h"
#include "fixture.h"

DATABASE_SUITE(json_text);

/* What a client gets back for this input, or NULL if it is refused. */
static char *round_trip(const char *text, size_t *fault, GError **error)
{
    /* Without a final NUL, so that the sanitizer sees a read past the end. */
    g_autofree char *exact = *text ? g_memdup2(text, strlen(text)) : g_malloc(1);
    g_autoptr(GString) checked = g_string_new(NULL);
    if (!js_check(exact, strlen(text), checked, fault, error))
        return NULL;
    GString *out = g_string_new(NULL);
    js_compact(out, checked->str);
    return g_string_free(out, FALSE);
}

Test(json_text, only_white_space_outside_strings_is_dropped)
{
    EXPECT_NEW_TEXT(
        round_trip(" {\r\n\t\"a b\" : [ 1.50, -0, 1E+3, \"\\\" \\\\\" , null ] } ", NULL, NULL),
        "{\"a b\":[1.50,-0,1E+3,\"\\\" \\\\\",null]}");
}

Test(json_text, a_fault_is_named_and_placed)
{
    static const struct {
        const char *text;
        size_t fault;
        const char *phrase;
    } cases[] = {
        {"", 0, "unexpected end"},
        {"{\"a\":1", 6, "unexpected end"},
        {"{} x", 3, "nothing after"},
        {"[1,]", 3, "a JSON value"},
        {"[01]", 2, "',' or ']'"},
        {"[1.]", 3, "a digit"},
        {"[NaN]", 1, "a JSON value"},
        {"[-Infinity]", 2, "a digit"},
        {"{'a':1}", 1, "double quotes"},
        {"/**/1", 0, "a JSON value"},
        {"\"a\nb\"", 2, "closing quote"},
        {"\"\\x\"", 2, "an escape"},
        {"\"\\u12", 5, "hexadecimal"},
        {"\"\xc0\x80\"", 1, "UTF-8"},
        {"\"\xed\xa0\x80\"", 1, "UTF-8"},
        {"\"\xe6\x97", 1, "UTF-8"},
        {"18446744073709551616", 0, "64 bits"},
        {"-9223372036854775809", 0, "64 bits"},
        {"1e309", 0, "64 bits"},
        {"0e-999999", 0, "64 bits"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        size_t fault = 99;
        cr_expect_null(round_trip(cases[i].text, &fault, &error), "%s", cases[i].text);
        cr_expect_eq(fault, cases[i].fault, "%s: at %zu", cases[i].text, fault);
        EXPECT_ERROR(error, ERR_INVALID, cases[i].phrase);
    }
}

static char *nested(size_t depth)
{
    char *text = g_strnfill(2 * depth, ']');
    memset(text, '[', depth);
    return text;
}

Test(json_text, nesting_stops_exactly_at_the_limit)
{
    g_autofree char *deepest = nested(JS_MAX_DEPTH);
    g_autofree char *deeper = nested(JS_MAX_DEPTH + 1);
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) tree = js_parse_bytes(deepest, strlen(deepest), NULL, NULL);
    EXPECT_TEXT(js_text(tree), deepest);
    cr_expect_null(round_trip(deeper, NULL, &error));
    EXPECT_ERROR(error, ERR_INVALID, "limit of 64 levels");
}

Test(json_text, nul_survives_and_its_stand_in_cannot_be_forged)
{
    EXPECT_NEW_TEXT(round_trip("{\"a\\u0000\":\"\\u0000b\"}", NULL, NULL),
                    "{\"a\\u0000\":\"\\u0000b\"}");
    EXPECT_NEW_TEXT(round_trip("\"\\\\u0000\"", NULL, NULL), "\"\\\\u0000\"");
    EXPECT_NEW_TEXT(round_trip("\"\\uFDD0" JS_NUL_STAND_IN "\"", NULL, NULL), "\"\uFFFD\uFFFD\"");
}

Test(json_text, half_a_surrogate_pair_becomes_the_replacement_character)
{
    static const char *const cases[][2] = {{"\"\\ud83d\\ude00\"", "\"😀\""},
                                           {"\"\\ud83dx\"", "\"\uFFFDx\""},
                                           {"\"\\ude00\"", "\"\uFFFD\""},
                                           {"\"\\ud83d\\n\"", "\"\uFFFD\\n\""},
                                           {"\"\\ud83d\\u0041\"", "\"\uFFFDA\""},
                                           {"\"\\ud83d\\ud83d\\ude00\"", "\"\uFFFD😀\""},
                                           {"\"\\ud836\\udc00\"", "\"\U0001D800\""},
                                           {"\"\\ud837\\udc00\"", "\"\U0001DC00\""}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) tree = js_parse_bytes(cases[i][0], strlen(cases[i][0]), NULL, NULL);
        EXPECT_TEXT(js_text(tree), cases[i][1]);
    }
}

Test(json_text, indenting_leaves_strings_and_empty_containers_alone)
{
    g_autoptr(GString) out = g_string_new(NULL);
    js_indent(out, "{\"a\":[1,{}],\"b\":\"{,:\\\"\",\"c\":[]}");
    EXPECT_TEXT(out->str, "{\n    \"a\": [\n        1,\n        {}\n    ],\n"
                          "    \"b\": \"{,:\\\"\",\n    \"c\": []\n}\n");
}

Test(json_text, whatever_is_accepted_postgresql_can_store)
{
    static const char sample[] = "{\"a\": [1, -2.5e10, true, null], \"b\\u0000\": {\"c\": \"é\\n"
                                 "\\ud83d\\ude00\\u0001\"}, \"d\": 18446744073709551615}";
    static const char strays[] = "{}[]\",:\\u0189dDe.- \xc3\xa9";
    g_autoptr(Db) db = fixture_connect();
    g_autoptr(GRand) random = g_rand_new_with_seed(4);
    int accepted = 0;

    for (int i = 0; i < 5000; i++) {
        g_autofree char *text = g_memdup2(sample, sizeof sample - 1);
        for (int changes = g_rand_int_range(random, 1, 3); changes > 0; changes--)
            text[g_rand_int_range(random, 0, sizeof sample - 1)] =
                strays[g_rand_int_range(random, 0, sizeof strays - 1)];
        g_autoptr(GString) checked = g_string_new(NULL);
        if (!js_check(text, sizeof sample - 1, checked, NULL, NULL))
            continue;

        accepted++;
        g_autoptr(Json) tree = js_parse(checked->str);
        g_autoptr(Rows) row = db_query(db, "SELECT $1::jsonb = $2::jsonb AS same",
                                       DB_ARGS(checked->str, js_text(tree)), NULL);
        cr_assert(row && rows_bool(row, 0, "same"), "%s", checked->str);
    }
    cr_expect_gt(accepted, 100);
}
