#include "base/json/tree.h"
#include "fixture.h"

SUITE(json);

Test(json, a_whole_number_is_exact_however_it_is_written)
{
    static const struct {
        const char *text;
        int64_t number;
    } cases[] = {{"1700000000123456789", 1700000000123456789},
                 {"1.700000000123456789e+18", 1700000000123456789},
                 {"1.7e18", 1700000000000000000},
                 {"1500e-2", 15},
                 {"0.015E3", 15},
                 {"-2.0", -2},
                 {"0e400", 0},
                 {"9223372036854775807", INT64_MAX},
                 {"-9.223372036854775808e18", INT64_MIN}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) value = js_parse(cases[i].text);
        int64_t number = -1;
        cr_expect(js_as_int(value, &number) && number == cases[i].number, "%s", cases[i].text);
    }
}

Test(json, nothing_else_is_a_whole_number)
{
    static const char *const texts[] = {
        "1.5", "1e-1", "9223372036854775808", "1e19", "\"12\"", "true", "null", "[1]"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(Json) value = js_parse(texts[i]);
        int64_t number = 0;
        cr_expect_not(js_as_int(value, &number), "%s", texts[i]);
    }
}

Test(json, getters_do_not_coerce)
{
    g_autoptr(Json) object = js_parse("{\"text\":\"true\",\"number\":1,\"nothing\":null}");
    cr_expect_not(js_bool(object, "text"));
    cr_expect_not(js_bool(object, "number"));
    EXPECT_TEXT(js_string(object, "number"), "");
    EXPECT_TEXT(js_string(object, "absent"), "");
    cr_expect(js_has(object, "nothing"));
    cr_expect_not(js_has(object, "absent"));
}

Test(json, a_value_of_another_type_reads_as_empty)
{
    static const char *const texts[] = {"null", "1", "\"abc\"", "true"};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(Json) value = js_parse(texts[i]);
        size_t visits = 0;
        JS_EACH_ITEM (value, item)
            visits++;
        JS_EACH_MEMBER (value, member)
            visits++;
        js_remove(value, "a");
        cr_expect(visits == 0 && js_length(value) == 0, "%s", texts[i]);
        cr_expect(!js_item(value, 0) && !js_member(value, "a") && !js_has(value, "a"));
    }
}

Test(json, loops_keep_order_and_visit_nulls)
{
    g_autoptr(Json) object = js_parse("{\"b\":[null,2],\"a\":null}");
    g_autoptr(GString) seen = g_string_new(NULL);
    JS_EACH_MEMBER (object, member) {
        g_string_append(seen, member.name);
        JS_EACH_ITEM (member.value, item)
            g_string_append_printf(seen, " %zu=%s ", item.position, js_text(item.value));
    }
    EXPECT_TEXT(seen->str, "b 0=null  1=2 a");
}

Test(json, a_copy_is_exact_and_independent)
{
    static const char text[] =
        "{\"a\":{\"url\":\"/x\",\"ratio\":0.1,\"big\":18446744073709551615}}";
    g_autoptr(Json) original = js_parse(text);
    g_autoptr(Json) copy = js_copy(original);
    js_set_int(js_member(original, "a"), "ratio", 1);
    EXPECT_TEXT(js_text(copy), text);
}

Test(json, a_bare_null_is_an_error)
{
    g_autoptr(GError) error = NULL;
    cr_expect_null(js_parse_bytes("null", 4, NULL, &error));
    EXPECT_ERROR(error, ERR_INVALID, "found null");
}
