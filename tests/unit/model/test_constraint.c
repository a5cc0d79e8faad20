#include "fixture.h"
#include "model/job/constraint.h"
#include "model/placement/suitability.h"

SUITE(constraint);

static Json *constraint_of(const char *left, const char *operand, const char *right)
{
    Json *constraint = json_object_new_object();
    js_set_string(constraint, "LTarget", left);
    js_set_string(constraint, "Operand", operand);
    js_set_string(constraint, "RTarget", right);
    return constraint;
}

typedef struct {
    const char *left, *operand, *right;
    bool holds;
} Case;

static bool constraint_holds(Json *constraint, const Json *node)
{
    g_autoptr(Fleet) fleet = fleet_new();
    fleet_node_describe(fleet_node(fleet, fleet_number(fleet, "id")), node);
    g_autoptr(Json) group = js_parse("{\"Constraints\":[]}");
    js_append(js_member(group, "Constraints"), json_object_get(constraint));

    g_autoptr(GStringChunk) texts = g_string_chunk_new(64);
    const char *unsuitable = NULL;
    suitability_for_group(fleet, group, &unsuitable, texts);
    return !unsuitable;
}

static void expect_cases(const Case *cases)
{
    g_autoptr(Json) node =
        js_parse("{\"ID\":\"id\",\"Name\":\"one\",\"Datacenter\":\"dc1\",\"NodeClass\":\"big\","
                 "\"NodePool\":\"gpu\",\"Attributes\":{\"kernel.name\":\"linux\"},"
                 "\"Meta\":{\"rack\":\"r1\",\"home\":\"dc1\"}}");
    for (; cases->left; cases++) {
        g_autoptr(Json) constraint = constraint_of(cases->left, cases->operand, cases->right);
        cr_expect(constraint_check(constraint, NULL), "%s", js_text(constraint));
        cr_expect_eq(constraint_holds(constraint, node), cases->holds, "%s", js_text(constraint));
    }
}

#define EXPECT_CASES(...) expect_cases((const Case[]){__VA_ARGS__, {0}})

Test(constraint, either_side_may_name_a_property_of_the_node)
{
    EXPECT_CASES({"${node.unique.id}", "=", "id", true}, {"${node.unique.name}", "==", "one", true},
                 {"${node.class}", "is", "big", true}, {"${node.pool}", "not", "gpu", false},
                 {"${attr.kernel.name}", "=", "plan9", false}, {"${meta.rack}", "!=", "r2", true},
                 {"${node.datacenter}", "=", "${meta.home}", true});
}

Test(constraint, a_missing_property_meets_only_negations)
{
    EXPECT_CASES({"${meta.none}", "=", "", false}, {"${meta.none}", "!=", "x", true},
                 {"${meta.none}", "<", "x", false}, {"${meta.none}", "regexp", ".*", false},
                 {"${meta.none}", "is_set", "", false}, {"${meta.none}", "is_not_set", "", true},
                 {"${meta.rack}", "is_set", "", true}, {"${meta.rack}", "is_not_set", "", false},
                 {"${meta.rack}", "=", "${meta.none}", false});
}

Test(constraint, order_is_by_number_if_both_are_numbers)
{
    EXPECT_CASES({"9", "<", "10", true}, {"9x", "<", "10x", false}, {"1.50", ">=", "1.5", true},
                 {"1.50", ">", "1.5", false}, {"-2", "<=", "-1", true}, {"b", ">", "a", true});
}

Test(constraint, sets_and_patterns_match_parts)
{
    EXPECT_CASES({"a, b,c", "set_contains", "c, a", true},
                 {"a,b", "set_contains_all", "a,z", false},
                 {"a,b", "set_contains_any", "z,a", true}, {"ab", "set_contains_any", "a", false},
                 {"linux", "regexp", "in.x$", true}, {"linux", "regexp", "^in", false});
}

Test(constraint, versions_compare_by_their_parts)
{
    EXPECT_CASES(
        {"1.10.0", "version", ">= 1.9, < 2", true}, {"2.0", "version", ">1, <2", false},
        {"v1.2", "version", "1.2.0", true}, {"1.2.0+x", "version", "!= 1.2", false},
        {"1.9.1", "version", "~> 1.2", true}, {"1.3.0", "version", "~> 1.2.3", false},
        {"1.5.0-beta", "version", ">= 1.4", false}, {"1.5.0-beta", "semver", ">= 1.4.0", true},
        {"1.5.0-beta", "semver", ">= 1.5.0", false},
        {"1.5.0-rc.10", "semver", "> 1.5.0-rc.9", true}, {"linux", "version", ">= 0", false});
}

Test(constraint, what_cannot_be_judged_is_refused)
{
    static const char *const cases[][4] = {
        {"${meta.rack}", "distinct_property", "", "is not supported"},
        {"", "=", "x", "No LTarget"},
        {"x", "regexp", "(", "not a regular expression"},
        {"x", "version", "=> 1", "not a range"},
        {"x", "semver", "", "not a range"},
        {"", "distinct_hosts", "maybe", "true or false"}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) constraint = constraint_of(cases[i][0], cases[i][1], cases[i][2]);
        g_autoptr(GError) error = NULL;
        cr_expect_not(constraint_check(constraint, &error));
        EXPECT_ERROR(error, ERR_INVALID, cases[i][3]);
    }
}

Test(constraint, distinct_hosts_is_on_unless_it_says_false)
{
    g_autoptr(Json) bare = constraint_of("", "distinct_hosts", "");
    g_autoptr(Json) off = constraint_of("", "distinct_hosts", "false");
    cr_expect(constraint_wants_distinct_hosts(bare));
    cr_expect_not(constraint_wants_distinct_hosts(off));
}
