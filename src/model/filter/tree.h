/* A parsed filter, and its limits. For filter.c and the files of this folder only. */
#pragma once
#include "base/regex.h"
#include "model/filter/literal.h"
#include "model/schema/shape.h"

enum {
    FILTER_MAX_LENGTH = 16 * 1024, /* bytes */
    FILTER_MAX_DEPTH = 64,         /* parentheses, `not`, `any` and `all`, inside one another */
    FILTER_MAX_REGEXES = 64,
    FILTER_MAX_REGEX_SIZE = 10 * 1000, /* instructions */
    /* Instructions times bytes of text. A search cannot be interrupted, so this bounds how long
     * it can run past the deadline. */
    FILTER_MAX_SEARCH = 200 * 1000 * 1000,
};

typedef struct {
    Literal *name;             /* of a member, or a key or an index */
    const ShapeMember *member; /* once checked, if the step is into a record */
} Step;

/* Where the value of a selector's first step comes from. Each `any` or `all` takes two slots. */
enum { SLOT_RECORD = -1, SLOT_COUNT = 2 * FILTER_MAX_DEPTH };

typedef struct {
    GArray *steps;   /* of Step; at least one */
    bool is_pointer; /* written as "/A/B" */
    int slot;        /* once checked */
} Selector;

typedef enum {
    NODE_AND,
    NODE_OR,
    NODE_NOT,
    NODE_ANY,
    NODE_ALL,
    NODE_TERM,
} NodeKind;

/* `!=`, `not in` and their kin are a NODE_NOT around one of these. */
typedef enum {
    TEST_EQUAL,
    TEST_LESS,
    TEST_AT_MOST,
    TEST_GREATER,
    TEST_AT_LEAST,
    TEST_CONTAINS,
    TEST_MATCHES,
    TEST_EMPTY,
    TEST_NIL,
} TestKind;

typedef struct Node {
    NodeKind kind;
    GPtrArray *children; /* two or more for `and` and `or`, none for a term, else one */
    Selector *selector;  /* of a term, `any` or `all` */

    /* Of a term. */
    TestKind test;
    Literal *literal; /* NULL for TEST_EMPTY and TEST_NIL */
    Regex *regex;     /* once checked, for TEST_MATCHES */

    /* Of `any` and `all`: one or two names, which take `slot` and the one after it. */
    char *names[2];
    int slot;
} Node;

struct Filter {
    const Shape *shape;
    Node *root;
};

Selector *selector_new(void);
void selector_add(Selector *selector, const char *name, size_t size);
Step *selector_step(const Selector *selector, size_t position);

/* As errors name it: "A.B", or "A/B" for a pointer. */
char *selector_text(const Selector *selector);

/* ERR_INVALID, for a step that leads nowhere. Returns false. */
bool selector_fail(const Selector *selector, size_t position, GError **error, const char *format,
                   ...) G_GNUC_PRINTF(4, 5);

void selector_free(Selector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Selector, selector_free)

/* Takes the first child, which may be NULL. */
Node *node_new(NodeKind kind, Node *child);
Node *node_child(const Node *node, size_t position);
void node_free(Node *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

/* syntax.c */
G_GNUC_WARN_UNUSED_RESULT Node *syntax_parse(const char *text, GError **error);

/* check.c: finds what each name stands for, and compiles the regular expressions. */
G_GNUC_WARN_UNUSED_RESULT bool check_tree(Node *root, const Shape *shape, GError **error);
