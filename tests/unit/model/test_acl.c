#include "fixture.h"
#include "model/acl/acl.h"

#include <fnmatch.h>

SUITE(acl);

#define ACL(...) acl_of((const char *const[]){__VA_ARGS__, NULL})
#define EVERY_CAPABILITY (2 * CAP_GC_ALLOCATION - 1)

static Acl *acl_of(const char *const *texts)
{
    g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
    for (; *texts; texts++) {
        g_autoptr(GError) error = NULL;
        g_ptr_array_add(policies, policy_parse(*texts, &error));
        cr_assert_null(error, "%s: %s", *texts, error->message);
    }
    return acl_new(policies);
}

static void note(GString *rights, bool held, const char *right)
{
    if (held)
        g_string_append_printf(rights, "%s%s", rights->len ? " " : "", right);
}

/* These three write rights as tests/tools/record-policies does. */
static char *scope_rights(const Acl *acl)
{
    static const char *const names[][2] = {{"node-read", "node-write"},
                                           {"agent-read", "agent-write"},
                                           {"operator-read", "operator-write"}};
    GString *rights = g_string_new(NULL);
    for (Scope scope = 0; scope <= SCOPE_OPERATOR; scope++)
        for (Level level = 0; level <= LEVEL_WRITE; level++)
            note(rights, acl_allows_scope(acl, scope, level), names[scope][level]);
    return g_string_free(rights, false);
}

static char *namespace_rights(const Acl *acl, const char *namespace)
{
    GString *rights = g_string_new(NULL);
    note(rights, acl_allows(acl, namespace, CAP_LIST_JOBS), "list-jobs");
    note(rights, acl_allows(acl, namespace, CAP_READ_JOB), "read-job");
    note(rights, acl_allows(acl, namespace, CAP_SUBMIT_JOB), "submit-job");
    note(rights, acl_allows(acl, namespace, CAP_DISPATCH_JOB), "dispatch-job");
    note(rights, acl_sees_namespace(acl, namespace), "see");
    return g_string_free(rights, false);
}

static char *variable_rights(const Acl *acl, const char *namespace, const char *path)
{
    static const char *const names[] = {"list", "read", "write", "destroy"};
    GString *rights = g_string_new(NULL);
    for (VariableCapability each = 0; each <= VARIABLE_DESTROY; each++)
        note(rights, acl_allows_variable(acl, namespace, path, each), names[each]);
    return g_string_free(rights, false);
}

/* Frees `rights`. */
static void expect_held(Json *record, const char *subject, char *rights)
{
    const char *recorded = js_string(js_member(record, "held"), subject);
    cr_expect(g_str_equal(rights, recorded), "on '%s' ours: '%s' Nomad's: '%s' %s", subject, rights,
              recorded, js_text(js_member(record, "policies")));
    g_free(rights);
}

static void expect_as_recorded(Json *record, bool backwards)
{
    static const char *const namespaces[] = {"a", "b", "ab", "ba", "aba", "a-b"};
    static const char *const paths[] = {"x", "xy", "x/y", "y/x"};
    g_autoptr(GPtrArray) texts = g_ptr_array_new();
    JS_EACH_ITEM (js_member(record, "policies"), item)
        g_ptr_array_insert(texts, backwards ? 0 : -1, (void *)js_as_string(item.value));
    g_ptr_array_add(texts, NULL);
    g_autoptr(Acl) acl = acl_of((const char *const *)texts->pdata);

    expect_held(record, "", scope_rights(acl));
    for (size_t i = 0; i < G_N_ELEMENTS(namespaces); i++) {
        expect_held(record, namespaces[i], namespace_rights(acl, namespaces[i]));
        for (size_t j = 0; j < G_N_ELEMENTS(paths); j++) {
            g_autofree char *subject = g_strconcat(namespaces[i], ":", paths[j], NULL);
            expect_held(record, subject, variable_rights(acl, namespaces[i], paths[j]));
        }
    }
}

Test(acl, a_right_holds_everywhere_only_under_a_star_with_no_exception)
{
    static const struct {
        const char *rules;
        bool is_everywhere;
    } cases[] = {
        {"namespace \"*\" { policy = \"read\" }", true},
        {"namespace \"*\" { policy = \"read\" } namespace \"a\" { policy = \"write\" }", true},
        {"namespace \"*\" { policy = \"read\" } namespace \"a\" { policy = \"deny\" }", false},
        {"namespace \"*\" { policy = \"read\" } namespace \"a*\" { policy = \"scale\" }", false},
        {"namespace \"a*\" { policy = \"read\" }", false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(GPtrArray) policies = g_ptr_array_new_with_free_func((GDestroyNotify)policy_free);
        g_ptr_array_add(policies, policy_parse(cases[i].rules, NULL));
        g_autoptr(Acl) acl = acl_new(policies);
        cr_expect_eq(acl_allows_everywhere(acl, CAP_LIST_JOBS), cases[i].is_everywhere, "%s",
                     cases[i].rules);
    }
}

Test(acl, decisions_are_nomads_in_either_order_of_policies)
{
    g_autofree char *text = NULL;
    cr_assert(g_file_get_contents(SAMPLES "/policy-decisions.ndjson", &text, NULL, NULL));
    g_auto(GStrv) lines = g_strsplit(g_strchomp(text), "\n", -1);
    cr_assert_geq(g_strv_length(lines), 200);
    for (char **line = lines; *line; line++) {
        g_autoptr(Json) record = js_parse(*line);
        expect_as_recorded(record, false);
        expect_as_recorded(record, true);
    }
}

static void expect_nothing(const Acl *acl)
{
    cr_expect_not(acl_is_management(acl));
    cr_expect_not(acl_allows_somewhere(acl, EVERY_CAPABILITY));
    EXPECT_NEW_TEXT(scope_rights(acl), "");
    EXPECT_NEW_TEXT(namespace_rights(acl, "default"), "");
    EXPECT_NEW_TEXT(variable_rights(acl, "default", "x"), "");
}

Test(acl, no_policies_and_blocks_for_absent_features_allow_nothing)
{
    g_autoptr(Acl) none = acl_of((const char *const[]){NULL});
    g_autoptr(Acl) empty = ACL("");
    g_autoptr(Acl) others =
        ACL("host_volume \"*\" { policy = \"write\" } node_pool \"*\" { policy = \"write\" }",
            "plugin { policy = \"write\" } quota { policy = \"write\" }",
            "sentinel { policy = \"write\" } operator { capabilities = [\"snapshot-save\"] }");
    expect_nothing(none);
    expect_nothing(empty);
    expect_nothing(others);
}

Test(acl, management_allows_everything)
{
    g_autoptr(Acl) acl = acl_new_management();
    cr_expect(acl_is_management(acl) && acl_allows_somewhere(acl, CAP_ALLOC_NODE_EXEC));
    EXPECT_NEW_TEXT(scope_rights(acl),
                    "node-read node-write agent-read agent-write operator-read operator-write");
    EXPECT_NEW_TEXT(namespace_rights(acl, "a"), "list-jobs read-job submit-job dispatch-job see");
    EXPECT_NEW_TEXT(variable_rights(acl, "a", "x"), "list read write destroy");
}

Test(acl, each_word_grants_its_capabilities_and_no_others)
{
    static const struct {
        const char *body;
        Capabilities granted;
    } cases[] = {
        {"policy = \"read\"", CAP_LIST_JOBS | CAP_READ_JOB},
        {"policy = \"scale\"", CAP_READ_JOB},
        {"policy = \"write\"", EVERY_CAPABILITY & ~(CAP_ALLOC_NODE_EXEC | CAP_GC_ALLOCATION)},
        {"policy = \"write\" capabilities = [\"deny\"]", 0},
        {"policy = \"deny\" capabilities = [\"read-job\"]", 0},
        {"capabilities = [\"read-logs\"]", CAP_READ_LOGS},
        {"capabilities = [\"read-fs\"]", CAP_READ_FS},
        {"capabilities = [\"alloc-exec\"]", CAP_ALLOC_EXEC},
        {"capabilities = [\"alloc-node-exec\"]", CAP_ALLOC_NODE_EXEC},
        {"capabilities = [\"alloc-lifecycle\"]", CAP_ALLOC_LIFECYCLE},
        {"capabilities = [\"gc-allocation\"]", CAP_GC_ALLOCATION},
        {"capabilities = [\"scale-job\", \"host-volume-write\"]", 0},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *text = g_strdup_printf("namespace \"web\" { %s }", cases[i].body);
        g_autoptr(Acl) acl = ACL(text);
        for (Capabilities one = 1; one <= CAP_GC_ALLOCATION; one *= 2) {
            const bool granted = cases[i].granted & one;
            cr_expect_eq(acl_allows(acl, "web", one), granted, "%s: %u", text, one);
            cr_expect_eq(acl_allows_somewhere(acl, one), granted, "%s: %u", text, one);
        }
        cr_expect_eq(acl_allows(acl, "web", EVERY_CAPABILITY), cases[i].granted != 0);
        cr_expect_not(acl_allows(acl, "web-2", EVERY_CAPABILITY));
        cr_expect_not(acl_allows(acl, "*", EVERY_CAPABILITY));
    }
}

Test(acl, a_deny_beats_a_grant_on_the_same_path)
{
    static const char grant[] =
        "namespace \"a\" { variables { path \"x\" { capabilities = [\"read\"] } } }";
    static const char deny[] =
        "namespace \"a\" { variables { path \"x\" { capabilities = [\"deny\"] } } }";
    g_autoptr(Acl) granted = acl_of((const char *[]){grant, NULL});
    g_autoptr(Acl) first = acl_of((const char *[]){deny, grant, NULL});
    g_autoptr(Acl) last = acl_of((const char *[]){grant, deny, NULL});

    cr_expect(acl_allows_variable(granted, "a", "x", VARIABLE_READ));
    cr_expect_not(acl_allows_variable(first, "a", "x", VARIABLE_READ));
    cr_expect_not(acl_allows_variable(last, "a", "x", VARIABLE_READ));
}

Test(acl, a_path_cannot_pass_for_a_namespace)
{
    g_autoptr(Acl) acl =
        ACL("namespace \"*-dev\" { variables { path \"*\" { capabilities = [\"list\"] } } }");
    EXPECT_NEW_TEXT(variable_rights(acl, "web-dev", "x"), "list");
    EXPECT_NEW_TEXT(variable_rights(acl, "prod", "web-dev/x"), "");
    EXPECT_NEW_TEXT(variable_rights(acl, "prod", "web-dev\x01x"), "");
}

static char *random_word(GRand *random, const char *letters)
{
    char *word = g_strnfill(g_rand_int_range(random, 1, 8), ' ');
    for (char *at = word; *at; at++)
        *at = letters[g_rand_int_range(random, 0, (int)strlen(letters))];
    return word;
}

Test(acl, a_glob_matches_what_fnmatch_does)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 5000; i++) {
        g_autofree char *glob = random_word(random, "ab*"), *name = random_word(random, "ab");
        g_autofree char *text = g_strdup_printf("namespace \"%s\" { policy = \"read\" }", glob);
        g_autoptr(Acl) acl = ACL(text);
        cr_assert_eq(acl_allows(acl, name, CAP_READ_JOB), fnmatch(glob, name, 0) == 0, "%s on %s",
                     glob, name);
    }
}

Test(acl, a_glob_of_many_stars_is_decided)
{
    g_autoptr(GString) text = g_string_new("namespace a { variables { path \"");
    for (int i = 0; i < 1000; i++)
        g_string_append(text, "*a");
    g_string_append(text, "*b\" { capabilities = [\"list\"] } } }");
    g_autoptr(Acl) acl = ACL(text->str);

    g_autofree char *path = g_strnfill(5000, 'a');
    cr_expect_not(acl_allows_variable(acl, "a", path, VARIABLE_LIST));
    path[4999] = 'b';
    cr_expect(acl_allows_variable(acl, "a", path, VARIABLE_LIST));
}
