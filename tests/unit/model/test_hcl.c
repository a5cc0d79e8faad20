#include "fixture.h"
#include "model/hcl/hcl.h"

SUITE(hcl);

/* `key:value`, with strings in <>, objects in {} and lists in []. */
static void outline(GString *out, const HclNode *node)
{
    if (node->key)
        g_string_append_printf(out, "%s:", node->key);
    if (node->text) {
        g_string_append_printf(out, node->kind == HCL_STRING ? "<%s>" : "%s", node->text);
        return;
    }
    g_string_append_c(out, node->kind == HCL_LIST ? '[' : '{');
    HCL_EACH (node, child) {
        outline(out, child);
        g_string_append(out, child->next ? " " : "");
    }
    g_string_append_c(out, node->kind == HCL_LIST ? ']' : '}');
}

static char *outline_of(const char *text)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(HclNode) root = hcl_parse(text, &error);
    GString *out = g_string_new(error ? error->message : "");
    if (root)
        outline(out, root);
    return g_string_free(out, false);
}

Test(hcl, each_form_gives_its_tree)
{
    static const char *const cases[][2] = {
        {"", "{}"},
        {"# a\n// b\n/* c\n* / */ a /**/ = 1 # d", "{a:1}"},
        {"a \"b\" c { d = true }", "{a:{b:{c:{d:true}}}}"},
        {"a = { b = 1, }, a { b = 2 c = 3 }", "{a:{b:1} a:{b:2 c:3}}"},
        {"a-b.c_1 = [-1.5e+3, 0xFf, .5, [], {},]", "{a-b.c_1:[-1.5e+3 0xFf .5 [] {}]}"},
        {"a = \"\\t\\\"\\\\\\x41\\101\\u00e9\\U0001F600 # /*\"", "{a:<\t\"\\AAé😀 # /*>}"},
        {"a = \"\\xff\\000\\ud800\"", "{a:<\uFFFD\uFFFD\uFFFD>}"},
        {"a = \"$${f(\"{\\n}\")}$\"", "{a:<$${f(\"{\\n}\")}$>}"},
        {"a = <<E\n \"x\\n\nEE\nE\nb = 1", "{a:< \"x\\n\nEE\n> b:1}"},
        {"a = <<-E\n  x\n   y\n  E", "{a:<x\n y\n>}"},
        {"a = <<-E\n x\n  y\n  E", "{a:< x\n  y\n>}"},
        {"\uFEFFa = <<E\r\nx\r\nE\r\nb = 1 # c\r\n", "{a:<x\n> b:1}"},
        {"\uFEFF\r\n{\"a\": {\"b\": [null, 1,]}, \"a\": false,}", "{a:{b:[null 1]} a:false}"},
        {"{\"a\": \"\\/\\ud83d\\ude00${\"}", "{a:</😀${>}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        EXPECT_NEW_TEXT(outline_of(cases[i][0]), cases[i][1]);
}

Test(hcl, an_error_names_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {"a = 1\nb {\nc = 1\n", "line 2: this { is never closed"},
        {"a = [\n1,\n", "line 1: this [ is never closed"},
        {"/*\n\n*/ a = \"b\nc\"", "line 3: this string is never closed"},
        {"\r\n\r\n/* a\n", "line 3: this comment is never closed"},
        {"a = <<E\nx\nE\nb = <<F\nx\n", "line 4: this heredoc is never closed"},
        {"a = \"${\n}\" b = \"${\"", "line 2: this ${ is never closed"},
        {"a = <<E x\nE", "line 1: << must be followed by one word and the end of the line"},
        {"a = \"\\400\"", "line 1: invalid escape; a backslash is written \\\\"},
        {"a = \"\\", "line 1: invalid escape; a backslash is written \\\\"},
        {"a = read", "line 1: expected a value in double quotes, found \"read\""},
        {"a =", "line 1: expected a value, found the end of the text"},
        {"a = [1\n2]", "line 2: expected \",\" or \"]\", found \"2\""},
        {"a: 1", "line 1: expected \"=\" or \"{\", found \":\""},
        {"a b = {}", "line 1: expected \"{\" after a label, found \"=\""},
        {"a {}\n}", "line 2: expected a name, found \"}\""},
        {"a = 'b'", "line 1: unexpected character '"},
        {"\na = \u201Cb\u201D", "line 2: unexpected character U+201C"},
        {"\n# caf\xe9", "line 2: the text is not UTF-8"},
        {"{\"a\": 1\n\"b\": 2}", "line 2: expected \",\" or \"}\", found \"b\""},
        {"{\na: 1}", "line 2: expected a name in double quotes, found \"a\""},
        {"{\"a\" = 1}", "line 1: expected \":\", found \"=\""},
        {"{}\n{}", "line 2: expected the end of the text, found \"{\""},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        EXPECT_NEW_TEXT(outline_of(cases[i][0]), cases[i][1]);
}

static bool nests(const char *start, const char *opener, const char *middle, const char *closer,
                  int times, GError **error)
{
    g_autoptr(GString) text = g_string_new(start);
    for (int i = 0; i < 2 * times; i++)
        g_string_append_printf(text, "%s%s", i == times ? middle : "", i < times ? opener : closer);
    g_autoptr(HclNode) root = hcl_parse(text->str, error);
    return root;
}

Test(hcl, depth_is_limited_however_it_is_reached)
{
    static const char *const ways[][4] = {
        {"", "a {", "", "}"}, {"a = ", "[", "", "]"}, {"", "a ", "{}", ""}};
    for (size_t i = 0; i < G_N_ELEMENTS(ways); i++) {
        g_autoptr(GError) error = NULL;
        const char *const *way = ways[i];
        cr_expect(nests(way[0], way[1], way[2], way[3], HCL_MAX_DEPTH, NULL), "%s", way[1]);
        cr_expect_not(nests(way[0], way[1], way[2], way[3], HCL_MAX_DEPTH + 1, &error));
        EXPECT_ERROR(error, ERR_INVALID, "line 1: nested more than 32 deep");
    }
}

Test(hcl, size_is_limited)
{
    g_autofree char *text = g_strnfill(HCL_MAX_SIZE + 1, ' ');
    EXPECT_NEW_TEXT(outline_of(text + 1), "{}");
    EXPECT_NEW_TEXT(outline_of(text), "line 1: the text is longer than 1048576 bytes");
}
