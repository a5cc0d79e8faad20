#include "model/job/constraint.h"

#include "base/regex.h"
#include "base/text.h"
#include "model/job/semver.h"

#include <string.h>

/* The properties that are members of a node's record. */
static const char *const members[][2] = {{"node.unique.id", "ID"},
                                         {"node.unique.name", "Name"},
                                         {"node.datacenter", "Datacenter"},
                                         {"node.class", "NodeClass"},
                                         {"node.pool", "NodePool"}};

const char *node_property(const Json *node, const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (g_str_equal(name, members[i][0]))
            return js_string(node, members[i][1]);
    if (g_str_has_prefix(name, "attr."))
        return js_as_string(js_member(js_member(node, "Attributes"), name + strlen("attr.")));
    if (g_str_has_prefix(name, "meta."))
        return js_as_string(js_member(js_member(node, "Meta"), name + strlen("meta.")));
    return NULL;
}

void node_each_property(const Json *node,
                        void (*visit)(const char *name, const char *value, void *data), void *data)
{
    static const char *const maps[][2] = {{"attr.", "Attributes"}, {"meta.", "Meta"}};
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        visit(members[i][0], js_string(node, members[i][1]), data);
    for (size_t i = 0; i < G_N_ELEMENTS(maps); i++) {
        JS_EACH_MEMBER (js_member(node, maps[i][1]), entry) {
            g_autofree char *name = g_strconcat(maps[i][0], entry.name, NULL);
            if (js_as_string(entry.value))
                visit(name, js_as_string(entry.value), data);
        }
    }
}

char *constraint_property(const char *target)
{
    return g_str_has_prefix(target, "${") && g_str_has_suffix(target, "}")
               ? g_strndup(target + 2, strlen(target) - 3)
               : NULL;
}

/* As numbers if both are, and otherwise by bytes. */
static int compare(const char *left, const char *right)
{
    char *left_end = NULL, *right_end = NULL;
    const long double a = strtold(left, &left_end), b = strtold(right, &right_end);
    if (*left && *right && !*left_end && !*right_end)
        return (a > b) - (a < b);
    return strcmp(left, right);
}

static bool is_ordered(const char *operand, const char *left, const char *right)
{
    const int order = compare(left, right);
    return order == 0 ? operand[1] == '=' : (order < 0) == (operand[0] == '<');
}

static bool is_usable(const Regex *regex)
{
    enum { MAX_INSTRUCTIONS = 10000 };
    return !regex_problem(regex) && regex_size(regex) <= MAX_INSTRUCTIONS;
}

static bool matches(G_GNUC_UNUSED const char *operand, const char *left, const char *right)
{
    g_autoptr(Regex) regex = regex_new(right, strlen(right));
    return is_usable(regex) && regex_search(regex, left, strlen(left));
}

static char **split_set(const char *text)
{
    char **items = g_strsplit(text, ",", -1);
    for (char **item = items; *item; item++)
        g_strstrip(*item);
    return items;
}

static bool contains(const char *operand, const char *left, const char *right)
{
    g_auto(GStrv) have = split_set(left);
    g_auto(GStrv) wanted = split_set(right);
    guint found = 0;
    for (char **item = wanted; *item; item++)
        found += g_strv_contains((const char *const *)have, *item);
    return g_str_equal(operand, "set_contains_any") ? found > 0 : found == g_strv_length(wanted);
}

static bool is_in_range(const char *operand, const char *left, const char *right)
{
    return semver_meets(left, right, g_str_equal(operand, "semver"));
}

static bool is_equal(G_GNUC_UNUSED const char *operand, const char *left, const char *right)
{
    return g_str_equal(left, right);
}

typedef struct {
    const char *name;
    bool (*test)(const char *operand, const char *left, const char *right); /* NULL: left is set */
    bool negated;
} Operator;

static const Operator *find_operator(const char *name)
{
    static const Operator operators[] = {{"=", is_equal},
                                         {"==", is_equal},
                                         {"is", is_equal},
                                         {"!=", is_equal, true},
                                         {"not", is_equal, true},
                                         {"<", is_ordered},
                                         {"<=", is_ordered},
                                         {">", is_ordered},
                                         {">=", is_ordered},
                                         {"regexp", matches},
                                         {"set_contains", contains},
                                         {"set_contains_all", contains},
                                         {"set_contains_any", contains},
                                         {"version", is_in_range},
                                         {"semver", is_in_range},
                                         {"is_set"},
                                         {"is_not_set", NULL, true}};

    for (size_t i = 0; i < G_N_ELEMENTS(operators); i++)
        if (g_str_equal(name, operators[i].name))
            return &operators[i];
    return NULL;
}

bool constraint_check(const Json *constraint, GError **error)
{
    const char *operand = js_string(constraint, "Operand");
    const char *right = js_string(constraint, "RTarget");
    const Operator *rule = find_operator(operand);
    bool truth = false;
    if (g_str_equal(operand, "distinct_hosts"))
        return !*right || text_to_bool(right, &truth) ||
               fail(error, ERR_INVALID, "distinct_hosts takes true or false");

    g_autofree char *excerpt = text_excerpt(rule ? right : operand);
    if (!rule)
        return fail(error, ERR_INVALID, "the operator %s is not supported", excerpt);
    if (!*js_string(constraint, "LTarget"))
        return fail(error, ERR_INVALID, "No LTarget provided but is required by constraint");
    if (g_str_has_prefix(right, "${"))
        return true;
    if (rule->test == is_in_range && !semver_range_is_valid(right))
        return fail(error, ERR_INVALID, "%s is not a range of versions", excerpt);

    g_autoptr(Regex) regex = rule->test == matches ? regex_new(right, strlen(right)) : NULL;
    return !regex || is_usable(regex) ||
           fail(error, ERR_INVALID, "%s is not a regular expression, or is too large", excerpt);
}

bool constraint_is_met(const char *operand, const char *left, const char *right)
{
    const Operator *rule = find_operator(operand);
    if (!rule)
        return g_str_equal(operand, "distinct_hosts");

    const bool met = left && (!rule->test || (right && rule->test(operand, left, right)));
    return met != rule->negated;
}

bool constraint_wants_distinct_hosts(const Json *constraint)
{
    bool wanted = false;
    return g_str_equal(js_string(constraint, "Operand"), "distinct_hosts") &&
           (!text_to_bool(js_string(constraint, "RTarget"), &wanted) || wanted);
}
