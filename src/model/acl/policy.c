#include "model/acl/policy.h"

#include "base/text.h"
#include "model/acl/policy_rules.h"

#include <string.h>

enum { MAX_NAME_LENGTH = 128 };

static bool read_blocks(GPtrArray *rules, BlockKind kind, const HclNode *node, GError **error);

static void rule_free(void *data)
{
    Rule *rule = data;
    g_clear_pointer(&rule->capabilities, g_ptr_array_unref);
    g_clear_pointer(&rule->paths, g_ptr_array_unref);
    g_free(rule);
}

static Rule *rule_add(GPtrArray *rules, BlockKind kind, const char *label, const HclNode *body)
{
    Rule *rule = g_new(Rule, 1);
    *rule = (Rule){.kind = kind, .line = body->line, .label = label};
    g_ptr_array_add(rules, rule);
    return rule;
}

/* Nomad 1.6 reads a second `node` block, and its like, as more of the first. */
static Rule *sole_rule(GPtrArray *rules, BlockKind kind, const HclNode *body)
{
    for (guint i = 0; i < rules->len; i++) {
        Rule *rule = rules->pdata[i];
        if (rule->label)
            break;
        if (rule->kind == kind)
            return rule;
    }
    /* Kept in front, so that the search is short. */
    Rule *rule = rule_add(rules, kind, NULL, body);
    g_ptr_array_insert(rules, 0, g_ptr_array_steal_index(rules, rules->len - 1));
    return rule;
}

static bool has_key(const HclNode *node, const char *key)
{
    return g_ascii_strcasecmp(node->key, key) == 0;
}

static bool refuse(const HclNode *node, const char *subject, const char *reason, GError **error)
{
    return fail(error, ERR_INVALID, "line %d: %s %s", node->line, subject, reason);
}

/* A block's bodies are the node itself or, as JSON may have it, the items of a list. */
static const HclNode *first_body(const HclNode *node)
{
    return node->kind == HCL_LIST ? node->first : node;
}

#define EACH_BODY(node, body)                                                                      \
    for (const HclNode *(body) = first_body(node); (body);                                         \
         (body) = (body) == (node) ? NULL : (body)->next)

static bool check_bodies(const HclNode *node, const char *keyword, GError **error)
{
    EACH_BODY (node, body)
        if (body->kind != HCL_OBJECT)
            return refuse(body, keyword, "must be a block", error);
    return true;
}

/* `what` is "policy" or "capability". */
static const Term *read_term(const Rule *rule, const Term *terms, const char *what,
                             const HclNode *node, GError **error)
{
    const char *keyword = BLOCKS[rule->kind].keyword;
    if (node->kind != HCL_STRING) {
        fail(error, ERR_INVALID, "line %d: %s %s must be a string", node->line, keyword, what);
        return NULL;
    }
    const Term *term = term_find(terms, node->text);
    if (!term) {
        g_autofree char *name = text_excerpt(node->text);
        fail(error, ERR_INVALID, "line %d: unknown %s %s %s", node->line, keyword, what, name);
    }
    return term;
}

static bool read_disposition(Rule *rule, const HclNode *node, GError **error)
{
    rule->disposition = NULL;
    if (node->kind == HCL_NULL || (node->kind == HCL_STRING && !*node->text))
        return true;
    rule->disposition = read_term(rule, BLOCKS[rule->kind].dispositions, "policy", node, error);
    return rule->disposition;
}

static void add_capability(Rule *rule, const Term *term)
{
    if (!rule->capabilities)
        rule->capabilities = g_ptr_array_new();
    g_ptr_array_add(rule->capabilities, (void *)term);
}

static bool read_capabilities(Rule *rule, const HclNode *list, GError **error)
{
    if (list->kind != HCL_LIST)
        return refuse(list, "capabilities", "must be a list, such as [\"deny\"]", error);
    if (!rule->capabilities)
        rule->capabilities = g_ptr_array_new();

    HCL_EACH (list, item) {
        const Term *term =
            read_term(rule, BLOCKS[rule->kind].capabilities, "capability", item, error);
        if (!term)
            return false;
        add_capability(rule, term);
    }
    return true;
}

static bool read_variables(Rule *rule, const HclNode *node, GError **error)
{
    if (!check_bodies(node, "variables", error))
        return false;
    if (!rule->paths)
        rule->paths = g_ptr_array_new_with_free_func(rule_free);

    EACH_BODY (node, body)
        HCL_EACH (body, member)
            if (has_key(member, "path") && !read_blocks(rule->paths, BLOCK_PATH, member, error))
                return false;
    return true;
}

static void add_implied(Rule *rule, const Term *term)
{
    for (Words word = term->implies; word && *word; word++)
        add_capability(rule, term_find(BLOCKS[rule->kind].capabilities, *word));
}

static void expand_capabilities(Rule *rule)
{
    if (rule->disposition)
        add_implied(rule, rule->disposition);
    const guint count = rule->capabilities ? rule->capabilities->len : 0;
    for (guint i = 0; i < count; i++)
        add_implied(rule, rule->capabilities->pdata[i]);
}

static bool lists(const Rule *rule, const char *capability)
{
    const Term *term = term_find(BLOCKS[rule->kind].capabilities, capability);
    return rule->capabilities && g_ptr_array_find(rule->capabilities, term, NULL);
}

static void expand_path_capabilities(Rule *rule)
{
    const Term *terms = BLOCKS[BLOCK_PATH].capabilities;
    if (lists(rule, "deny")) {
        g_ptr_array_set_size(rule->capabilities, 0);
        add_capability(rule, term_find(terms, "deny"));
    } else if (lists(rule, "read") && !lists(rule, "list")) {
        add_capability(rule, term_find(terms, "list"));
    }
}

/* As in Nomad, a member that the block does not take is ignored. */
static bool read_body(Rule *rule, const HclNode *body, GError **error)
{
    const Block *block = &BLOCKS[rule->kind];
    const HclNode *variables = NULL;
    HCL_EACH (body, member) {
        bool ok = true;
        if (block->dispositions && has_key(member, "policy"))
            ok = read_disposition(rule, member, error);
        else if (block->capabilities && has_key(member, "capabilities"))
            ok = read_capabilities(rule, member, error);
        else if (rule->kind == BLOCK_NAMESPACE && has_key(member, "variables"))
            ok = read_variables(rule, variables = member, error);
        if (!ok)
            return false;
    }
    if (variables && !rule->paths->len)
        return refuse(variables, "variables", "needs at least one path block", error);
    return true;
}

static bool finish_rule(Rule *rule, GError **error)
{
    const Block *block = &BLOCKS[rule->kind];
    if (!block->capabilities && !rule->disposition)
        return fail(error, ERR_INVALID, "line %d: %s needs a policy, such as policy = \"read\"",
                    rule->line, block->keyword);

    expand_capabilities(rule);
    for (guint i = 0; rule->paths && i < rule->paths->len; i++)
        expand_path_capabilities(rule->paths->pdata[i]);
    return true;
}

static bool is_name(const char *name, const char *marks)
{
    size_t length = 0;
    for (; name[length]; length++)
        if (!g_ascii_isalnum(name[length]) && !strchr(marks, name[length]))
            return false;
    return length >= 1 && length <= MAX_NAME_LENGTH;
}

static bool check_label(BlockKind kind, const HclNode *node, GError **error)
{
    const Block *block = &BLOCKS[kind];
    const char *label = node->key;
    if (kind == BLOCK_PATH ? *label && *label != '/' : is_name(label, block->label_marks))
        return true;

    g_autofree char *shown = text_excerpt(label);
    if (kind == BLOCK_PATH)
        return fail(error, ERR_INVALID, "line %d: path %s must not be empty or start with /",
                    node->line, shown);
    return fail(error, ERR_INVALID,
                "line %d: %s name %s must be 1 to %d letters, digits or any of %s", node->line,
                block->keyword, shown, MAX_NAME_LENGTH, block->label_marks);
}

static bool refuse_unlabelled(BlockKind kind, const HclNode *node, GError **error)
{
    return fail(error, ERR_INVALID, "line %d: %s needs a label, such as %s \"%s\" { ... }",
                node->line, BLOCKS[kind].keyword, BLOCKS[kind].keyword,
                kind == BLOCK_PATH ? "project/*" : "default");
}

static bool read_labelled(GPtrArray *rules, BlockKind kind, const HclNode *labels, GError **error)
{
    if (!labels->keys_are_labels || !labels->first)
        return refuse_unlabelled(kind, labels, error);

    HCL_EACH (labels, labelled) {
        if (!first_body(labelled) || !check_bodies(labelled, "", NULL))
            return refuse_unlabelled(kind, labelled, error);
        if (!check_label(kind, labelled, error))
            return false;
        EACH_BODY (labelled, body)
            if (!read_body(rule_add(rules, kind, labelled->key, body), body, error))
                return false;
    }
    return true;
}

static bool read_blocks(GPtrArray *rules, BlockKind kind, const HclNode *node, GError **error)
{
    if (!check_bodies(node, BLOCKS[kind].keyword, error))
        return false;

    const bool labelled = kind == BLOCK_PATH || BLOCKS[kind].label_marks;
    EACH_BODY (node, body)
        if (!(labelled ? read_labelled(rules, kind, body, error)
                       : read_body(sole_rule(rules, kind, body), body, error)))
            return false;
    return true;
}

static bool says_deny(const HclNode *node)
{
    HCL_EACH (node, child)
        if (says_deny(child))
            return true;
    return node->kind == HCL_STRING && g_str_equal(node->text, "deny");
}

static bool refuse_unknown(const HclNode *member, GError **error)
{
    g_autofree char *key = text_excerpt(member->key);
    return refuse(member, "unknown block", key, error);
}

static bool read_member(Policy *policy, const HclNode *member, GError **error)
{
    for (BlockKind kind = 0; kind < BLOCK_PATH; kind++)
        if (has_key(member, BLOCKS[kind].keyword))
            return read_blocks(policy->rules, kind, member, error);

    /* Nomad 1.6 ignores it. To ignore a misspelt deny would grant what its author refused. */
    if (says_deny(member))
        return refuse_unknown(member, error);
    g_ptr_array_add(policy->ignored, member->key);
    return true;
}

static bool read_policy(Policy *policy, GError **error)
{
    HCL_EACH (policy->tree, member)
        if (!read_member(policy, member, error))
            return false;
    for (guint i = 0; i < policy->rules->len; i++)
        if (!finish_rule(policy->rules->pdata[i], error))
            return false;

    if (policy->rules->len || !*policy->text)
        return true;
    if (policy->ignored->len && policy->ignored->pdata[0] == policy->tree->first->key)
        return refuse_unknown(policy->tree->first, error);
    return refuse(policy->tree, "the policy", "has no rules", error);
}

Policy *policy_parse(const char *rules, GError **error)
{
    HclNode *tree = hcl_parse(rules, error);
    if (!tree)
        return NULL;

    g_autoptr(Policy) policy = g_new(Policy, 1);
    *policy = (Policy){.text = g_strdup(rules),
                       .tree = tree,
                       .rules = g_ptr_array_new_with_free_func(rule_free),
                       .ignored = g_ptr_array_new()};
    return read_policy(policy, error) ? g_steal_pointer(&policy) : NULL;
}

void policy_free(Policy *policy)
{
    if (!policy)
        return;
    g_ptr_array_unref(policy->rules);
    g_ptr_array_unref(policy->ignored);
    hcl_free(policy->tree);
    g_free(policy->text);
    g_free(policy);
}
