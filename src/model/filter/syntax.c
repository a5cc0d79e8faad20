/* The grammar of a filter:
 *
 *     either     = { both "or" } ( both | quantifier )
 *     both       = operand { "and" operand }
 *     operand    = "not" operand | "(" either ")" | term
 *     term       = selector operator [ value ] | value [ "not" ] "in" selector
 *     quantifier = ( "any" | "all" ) selector "as" name [ "," name ] "{" either "}"
 *
 * A function that returns NULL may have moved the scanner. */
#include "model/filter/scan.h"

#include <string.h>

typedef struct {
    const char *phrase;
    TestKind test;
    bool negated;
} Operator;

static const Operator operators[] = {
    {"~==~", TEST_EQUAL},          {"~!=~", TEST_EQUAL, true},
    {"~<=~", TEST_AT_MOST},        {"~<~", TEST_LESS},
    {"~>=~", TEST_AT_LEAST},       {"~>~", TEST_GREATER},
    {" contains ", TEST_CONTAINS}, {" not contains ", TEST_CONTAINS, true},
    {" matches ", TEST_MATCHES},   {" not matches ", TEST_MATCHES, true},
    {" is empty", TEST_EMPTY},     {" is not empty", TEST_EMPTY, true},
    {" is nil", TEST_NIL},         {" is not nil", TEST_NIL, true},
};

static Node *parse_either(Scanner *scanner, int depth);

static Node *negate_if(bool negated, Node *node)
{
    return negated ? node_new(NODE_NOT, node) : node;
}

static Node *parse_selector_first(Scanner *scanner)
{
    g_autoptr(Node) term = node_new(NODE_TERM, NULL);
    term->selector = scan_selector(scanner);
    for (size_t i = 0; term->selector && i < G_N_ELEMENTS(operators); i++) {
        if (!scan_phrase(scanner, operators[i].phrase))
            continue;
        term->test = operators[i].test;
        if (term->test != TEST_EMPTY && term->test != TEST_NIL) {
            term->literal = scan_value(scanner);
            if (!term->literal)
                return NULL;
        }
        return negate_if(operators[i].negated, g_steal_pointer(&term));
    }
    return NULL;
}

static Node *parse_value_first(Scanner *scanner)
{
    g_autoptr(Node) term = node_new(NODE_TERM, NULL);
    term->test = TEST_CONTAINS;
    term->literal = scan_value(scanner);
    if (!term->literal)
        return NULL;

    const bool negated = !scan_phrase(scanner, " in ");
    if (negated && !scan_phrase(scanner, " not in "))
        return NULL;
    term->selector = scan_selector(scanner);
    return term->selector ? negate_if(negated, g_steal_pointer(&term)) : NULL;
}

static Node *parse_operand(Scanner *scanner, int depth)
{
    if (depth > FILTER_MAX_DEPTH) {
        scanner_refuse(scanner, "the filter is nested more than %d deep", FILTER_MAX_DEPTH);
        return NULL;
    }
    if (scan_phrase(scanner, "(~")) {
        g_autoptr(Node) inner = parse_either(scanner, depth + 1);
        return inner && scan_phrase(scanner, "~)") ? g_steal_pointer(&inner) : NULL;
    }
    const char *start = scanner->at;
    Node *node = scan_phrase(scanner, "not ") ? parse_operand(scanner, depth + 1) : NULL;
    if (node)
        return node_new(NODE_NOT, node);

    scanner->at = start;
    node = parse_selector_first(scanner);
    if (node)
        return node;

    scanner->at = start;
    return parse_value_first(scanner);
}

/* Takes a list, and returns it or its only child. */
static Node *unwrap(Node *list)
{
    if (list->children->len > 1)
        return list;
    Node *only = g_ptr_array_steal_index(list->children, 0);
    node_free(list);
    return only;
}

static Node *parse_both(Scanner *scanner, int depth)
{
    g_autoptr(Node) both = node_new(NODE_AND, NULL);
    do {
        Node *operand = parse_operand(scanner, depth);
        if (!operand)
            return NULL;
        g_ptr_array_add(both->children, operand);
    } while (scan_phrase(scanner, " and "));
    return unwrap(g_steal_pointer(&both));
}

static char *parse_binding(Scanner *scanner)
{
    return scan_phrase(scanner, "_") ? g_strdup("_") : scan_name(scanner);
}

static Node *parse_quantifier(Scanner *scanner, int depth)
{
    const bool any = scan_phrase(scanner, "any ");
    if (!any && !scan_phrase(scanner, "all "))
        return NULL;

    g_autoptr(Node) node = node_new(any ? NODE_ANY : NODE_ALL, NULL);
    node->selector = scan_selector(scanner);
    if (!node->selector || !scan_phrase(scanner, " as "))
        return NULL;

    size_t count = 0;
    do {
        node->names[count] = parse_binding(scanner);
        if (!node->names[count])
            return NULL;
    } while (++count < G_N_ELEMENTS(node->names) && scan_phrase(scanner, "~,~"));

    Node *body = scan_phrase(scanner, "~{~") ? parse_either(scanner, depth + 1) : NULL;
    if (!body)
        return NULL;
    g_ptr_array_add(node->children, body);
    return scan_phrase(scanner, "~}") ? g_steal_pointer(&node) : NULL;
}

static Node *parse_either(Scanner *scanner, int depth)
{
    g_autoptr(Node) either = node_new(NODE_OR, NULL);
    bool more = true;
    while (more) {
        const char *start = scanner->at;
        Node *choice = parse_both(scanner, depth);
        more = choice && scan_phrase(scanner, " or ");
        if (!choice) {
            scanner->at = start;
            choice = parse_quantifier(scanner, depth);
        }
        if (!choice)
            return NULL;
        g_ptr_array_add(either->children, choice);
    }
    return unwrap(g_steal_pointer(&either));
}

Node *syntax_parse(const char *text, GError **error)
{
    if (strlen(text) > FILTER_MAX_LENGTH) {
        fail(error, ERR_INVALID, "the filter is longer than %d bytes", FILTER_MAX_LENGTH);
        return NULL;
    }
    g_auto(Scanner) scanner = {0};
    scanner_init(&scanner, text);
    g_autoptr(Node) root = scan_phrase(&scanner, "~") ? parse_either(&scanner, 0) : NULL;
    if (root && scan_end(&scanner))
        return g_steal_pointer(&root);

    scanner_explain(&scanner, error);
    return NULL;
}
