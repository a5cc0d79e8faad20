#include "fixture.h"
#include "model/acl/policy.h"

SUITE(policy);

static void append(void *text, const char *json)
{
    g_string_append(text, json);
}

/* RulesJSON without the text itself; NULL if the rules are refused. */
static Json *meaning_of(const char *rules, GError **error)
{
    g_autoptr(Policy) policy = policy_parse(rules, error);
    g_autoptr(GString) text = g_string_new(NULL);
    if (policy)
        policy_write_json(policy, append, text);
    Json *json = js_parse_bytes(text->str, text->len, NULL, NULL);
    if (json)
        EXPECT_TEXT(js_string(json, "Raw"), rules);
    js_remove(json, "Raw");
    return json;
}

static void expect_as_recorded(Json *record)
{
    const char *rules = js_string(record, "rules");
    const bool loads = js_bool(record, "1.11.3") || js_bool(record, "1.6.3");
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) json = meaning_of(rules, &error);
    Json *recorded = js_member(record, "json");
    js_remove(recorded, "Raw");
    if (json && !js_bool(record, "1.11.3")) {
        js_remove(json, "Sentinel");
        js_remove(json, "ExtraKeysHCL");
    }

    cr_expect(json || g_str_has_prefix(error->message, "line "), "%s", rules);
    cr_expect_eq(loads, recorded != NULL, "%s", rules);
    cr_expect_neq(!!json_object_equal(json, recorded), js_has(record, "differs"),
                  "%s\nours: %s\nNomad's: %s", rules, json ? js_text(json) : error->message,
                  js_text(recorded));
}

Test(policy, verdicts_and_rules_json_are_nomads)
{
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents(SAMPLES "/policies.ndjson", &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    cr_assert_gt(g_strv_length(lines), 200);
    for (char **line = lines; *line; line++) {
        g_autoptr(Json) record = js_parse(*line);
        expect_as_recorded(record);
    }
}

Test(policy, an_error_names_its_line_and_cause)
{
    static const char *const cases[][2] = {
        {"namespace \"a\" {\n capabilities = [\n\"read-job\",\n\"fly\"]\n}",
         "line 4: unknown namespace capability \"fly\""},
        {"{\"namespace\": {\n\"a\": {\n\"capabilities\": [\"fly\"]}}}",
         "line 3: unknown namespace capability \"fly\""},
        {"{\"node\":\r\n{\"policy\": \"all\"}}", "line 2: unknown node policy \"all\""},
        {"node {\npolicy = 1 }", "line 2: node policy must be a string"},
        {"\nagent {}", "line 2: agent needs a policy"},
        {"node = \"read\"", "line 1: node must be a block"},
        {"\nnamespace { policy = \"read\" }", "line 2: namespace needs a label"},
        {"{\"namespace\": {\n\"policy\": \"read\"}}", "line 2: namespace needs a label"},
        {"namespace \"a_b\" {}", "line 1: namespace name \"a_b\" must be 1 to 128 letters"},
        {"namespace a {\ncapabilities = \"deny\" }", "line 2: capabilities must be a list"},
        {"namespace a {\nvariables {} }", "line 2: variables needs at least one path"},
        {"namespace a { variables {\npath \"/x\" {} } }", "line 2: path \"/x\" must not"},
        {"namespace a { variables { path x {\ncapabilities = [\"read-job\"] } } }",
         "line 2: unknown path capability \"read-job\""},
        {"\nnamespce a { policy = \"read\" }", "line 2: unknown block \"namespce\""},
        {"operator {}\nnamespce a { policy = \"deny\" }", "line 2: unknown block \"namespce\""},
        {"# to do", "line 1: the policy has no rules"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GError) error = NULL;
        cr_expect_null(policy_parse(cases[i][0], &error), "%s", cases[i][0]);
        EXPECT_ERROR(error, ERR_INVALID, cases[i][1]);
    }
}

Test(policy, an_ignored_block_is_named_in_rules_json)
{
    g_autoptr(Json) json = meaning_of("operator {} key \"a\" { policy = \"read\" }", NULL);
    EXPECT_TEXT(js_text(js_member(json, "ExtraKeysHCL")), "[\"key\"]");
}

/* The tokens of one policy. A | parts the spellings of a token, and a ~ stands for none. */
static const char spellings[] =
    "namespace|\"namespace\"|NAMESPACE web-1|\"web-1\"|\"w\\x65b\\u002d1\" { "
    "policy = \"read\" ,|~ capabilities = [ \"alloc-exec\" ,|~ ] ,|~ "
    "variables =|~ { path \"a/*\" { capabilities = [ \"read\" ,|~ ] } } } ,|~ "
    "node =|~ { policy|\"policy\" = \"write\"|\"\\167rite\" }";

static char *respell(GRand *random)
{
    static const char *const gaps[] = {" ", "\t", "\n", "\r\n", " # \"}\r\n", "// {\n", "/* #\n*/"};
    g_auto(GStrv) tokens = g_strsplit(spellings, " ", -1);
    GString *text = g_string_new(g_rand_boolean(random) ? "\uFEFF" : "");
    for (char **token = tokens; *token; token++) {
        g_auto(GStrv) forms = g_strsplit(*token, "|", -1);
        const char *form = forms[g_rand_int_range(random, 0, (int)g_strv_length(forms))];
        g_string_append(text, *form == '~' ? "" : form);
        g_string_append(text, gaps[g_rand_int_range(random, 0, G_N_ELEMENTS(gaps))]);
    }
    return g_string_free(text, false);
}

Test(policy, every_spelling_and_each_json_form_mean_the_same)
{
    g_autoptr(Json) nested = meaning_of(
        "{\"namespace\": {\"web-1\": {\"policy\": \"read\", \"capabilities\": [\"alloc-exec\"],"
        "\"variables\": {\"path\": {\"a\\/*\": {\"capabilities\": [\"read\"]}}}}},"
        "\"node\": {\"policy\": \"write\"}}",
        NULL);
    g_autoptr(Json) listed = meaning_of(
        "{\"namespace\": [{\"web-1\": [{\"policy\": \"read\", \"capabilities\": [\"alloc-exec\"],"
        "\"variables\": [{\"path\": [{\"a/*\": [{\"capabilities\": [\"read\"]}]}]}]}]}],"
        "\"node\": [{\"policy\": \"write\"}]}",
        NULL);
    cr_assert_not_null(nested);
    cr_expect(json_object_equal(nested, listed));

    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 500; i++) {
        g_autofree char *text = respell(random);
        g_autoptr(Json) json = meaning_of(text, NULL);
        cr_assert(json_object_equal(json, nested), "%s", text);
    }
}

Test(policy, damaged_text_loads_or_is_refused_at_one_of_its_lines)
{
    static const char damage[] = "{}[]\"\\=,#/*<$\n\xff";
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    int refused = 0;
    for (int i = 0; i < 2000; i++) {
        g_autofree char *text = respell(random);
        text[g_rand_int_range(random, 0, (int)strlen(text))] =
            damage[g_rand_int_range(random, 0, sizeof damage)];
        g_auto(GStrv) lines = g_strsplit(text, "\n", -1);

        g_autoptr(GError) error = NULL;
        g_autoptr(Policy) policy = policy_parse(text, &error);
        if (policy)
            continue;
        refused++;
        cr_assert(error->code == ERR_INVALID && g_str_has_prefix(error->message, "line "));
        const long line = strtol(error->message + strlen("line "), NULL, 10);
        cr_assert(line >= 1 && line <= g_strv_length(lines), "%s\n%s", error->message, text);
    }
    cr_expect_gt(refused, 1000);
}
