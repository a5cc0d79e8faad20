#include "base/json/text.h"
#include "fixture.h"
#include "ingest/splitter.h"

SUITE(splitter);

#define BOM "\xef\xbb\xbf"

static bool collect(Json *record, void *lines, GError **error)
{
    if (js_has(record, "refuse"))
        return fail(error, (ErrorCode)js_int(record, "refuse"), "refused");
    g_string_append_printf(lines, "%s\n", js_text(record));
    return true;
}

/* The records, a line each, or else the error. Chunks are random, up to `most` bytes. */
static char *split(const char *text, size_t size, GRand *random, int most)
{
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autoptr(Splitter) splitter = splitter_new(collect, lines);
    g_autoptr(GError) error = NULL;
    for (size_t at = 0, chunk; at < size; at += chunk) {
        chunk = (size_t)g_rand_int_range(random, 0, most + 1);
        chunk = MIN(chunk, size - at);
        if (!splitter_feed(splitter, text + at, chunk, &error))
            return g_strdup(error->message);
    }
    return g_strdup(splitter_finish(splitter, &error) ? lines->str : error->message);
}

static void expect_split(const char *text, const char *result)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int most = 1; most <= 1000; most *= 10)
        EXPECT_NEW_TEXT(split(text, strlen(text), random, most), result);
}

#define PICK(random, ...)                                                                          \
    ((const char *[]){__VA_ARGS__}[g_rand_int_range(                                               \
        random, 0, (int)G_N_ELEMENTS(((const char *[]){__VA_ARGS__})))])

static void add_space(GString *text, GRand *random)
{
    g_string_append(text, PICK(random, "", "", " ", "\n", "\r\n", "\t\n\n"));
}

static void add_record(GString *text, GString *lines, GRand *random)
{
    g_autofree char *record =
        g_strdup_printf("{\"n\":%u,\"v\":%s}", g_rand_int(random),
                        PICK(random, "{}", "[[],{\"a\":[false]}]", "\"}\"", "\"\\\\\"",
                             "\"\\\"]}\"", "\"日本" BOM "\"", "\"\\\\\\\"{\"", "null"));
    g_string_append_printf(lines, "%s\n", record);
    if (g_rand_boolean(random))
        js_indent(text, record);
    else
        g_string_append(text, record);
}

static void add_value(GString *text, GString *lines, GRand *random, int depth)
{
    add_space(text, random);
    if (depth < 2 && g_rand_boolean(random)) {
        g_string_append_c(text, '[');
        for (int left = g_rand_int_range(random, 0, 4); left-- > 0;) {
            add_value(text, lines, random, depth + 1);
            g_string_append(text, left ? "," : "");
        }
        g_string_append_c(text, ']');
    } else {
        add_record(text, lines, random);
    }
    add_space(text, random);
}

Test(splitter, any_layout_and_chunking_give_the_same_records)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    for (int round = 0; round < 2000; round++) {
        g_autoptr(GString) text = g_string_new(NULL);
        g_autoptr(GString) lines = g_string_new(NULL);
        for (int left = g_rand_int_range(random, 0, 5); left > 0; left--)
            add_value(g_string_append(text, PICK(random, "", "", BOM)), lines, random, 0);
        EXPECT_NEW_TEXT(split(text->str, text->len, random, 1 << (round % 9)), lines->str);
    }
}

Test(splitter, a_cut_anywhere_is_called_a_cut)
{
    static const char text[] = "[{\"a\":false,\"日\":[-1.5e3,\"\\u00e9😀\"]},\n{\"b\":null}]";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (size_t size = 1; size < strlen(text); size++) {
        g_autofree char *result = split(text, size, random, 8);
        cr_expect(g_str_has_suffix(result, "is it cut off?"), "at %zu: %s", size, result);
    }
}

Test(splitter, an_error_names_its_place)
{
    expect_split(BOM "{}\r\n\r\n {\"é\":\n  [\"é\", x]}",
                 "line 4, column 9 (record 2): expected a JSON value, found 'x'");
    expect_split("[{},{\"refuse\":400}]", "line 1, column 5 (record 2): refused");
    expect_split("[{} {}]",
                 "line 1, column 5 (record 2): expected ',' or ']' after an array's item");
    expect_split("[{},]",
                 "line 1, column 5 (record 2): expected a JSON object or array, found ']'");
    expect_split("{},{}",
                 "line 1, column 3 (record 2): expected a JSON object or array, found ','");
    expect_split("null\n",
                 "line 1, column 1 (record 1): expected a JSON object or array, found 'null'");
    expect_split("{\"a\":\"\xe9\"}",
                 "line 1, column 7 (record 1): expected UTF-8 text, found the byte 0xe9");
}

Test(splitter, a_broken_line_is_blamed_and_not_the_end_of_the_file)
{
    expect_split("{\"a\":1\n{\"b\":2}\n{\"c\":3}\n",
                 "line 2, column 1 (record 1): expected ',' or '}', found '{'");
    expect_split("{\"a\":\"x\n{\"b\":2}\n", "line 1, column 8 (record 1): expected the string's "
                                            "closing quote, found the byte 0x0a");
}

Test(splitter, a_failure_that_is_not_the_inputs_gets_no_place)
{
    expect_split("{\"refuse\":503}", "refused");
}

Test(splitter, a_saved_message_is_quoted_but_a_token_is_not)
{
    expect_split("Permission denied", "line 1, column 1 (record 1): expected JSON, found the text "
                                      "\"Permission denied\"; was a message saved in its place?");
    expect_split("export T=5a88a1f5\n",
                 "line 1, column 1 (record 1): expected JSON, found the text "
                 "\"export T...\"; was a message saved in its place?");
}

Test(splitter, a_record_may_reach_the_limit_but_not_pass_it)
{
    const size_t limit = (size_t)SPLITTER_MAX_RECORD_MIB << 20;
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    g_autofree char *text = g_strnfill(limit + 1, ' ');
    text[0] = '{';
    text[limit] = '}';
    EXPECT_NEW_TEXT(split(text, limit + 1, random, 1 << 20),
                    "line 1, column 1 (record 1): the record is over the limit of 64 MiB");
    text[limit - 1] = '}';
    EXPECT_NEW_TEXT(split(text, limit, random, 1 << 20), "{}\n");
}
