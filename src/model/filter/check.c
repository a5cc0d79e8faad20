/* What can be known of a filter before it sees a record. A term that merely cannot apply, such as
 * `CreateIndex == abc`, passes: as in Nomad, it fails when a record reaches it. */
#include "base/text.h"
#include "model/filter/value.h"

typedef struct {
    const Shape *record;
    struct {
        const char *name;
        const Shape *shape;
    } bound[SLOT_COUNT];
    int slots_used;
    int regexes;
} Scope;

static int find_slot(const Scope *scope, const char *name)
{
    for (int slot = scope->slots_used - 1; slot >= 0; slot--)
        if (scope->bound[slot].name && g_str_equal(scope->bound[slot].name, name))
            return slot;
    return SLOT_RECORD;
}

/* The shape of what it selects. */
static const Shape *check_selector(const Scope *scope, Selector *selector, GError **error)
{
    selector->slot = find_slot(scope, selector_step(selector, 0)->name->text);
    const bool is_bound = selector->slot != SLOT_RECORD;
    const Shape *shape = is_bound ? scope->bound[selector->slot].shape : scope->record;
    g_assert(shape);

    for (size_t i = is_bound; i < selector->steps->len; i++) {
        Step *step = selector_step(selector, i);
        if (shape->kind == SHAPE_RECORD)
            step->member = shape_member(shape, step->name->text);
        shape = step->member ? step->member->shape : value_item_shape(shape);
        if (!shape) {
            g_autofree char *name = text_excerpt(step->name->text);
            selector_fail(selector, i, error, "couldn't find key: struct field with name %s", name);
            return NULL;
        }
    }
    return shape;
}

static bool compile_regex(Scope *scope, Node *term, GError **error)
{
    if (++scope->regexes > FILTER_MAX_REGEXES)
        return fail(error, ERR_INVALID, "the filter has more than %d regular expressions",
                    FILTER_MAX_REGEXES);

    term->regex = regex_new(term->literal->bytes->str, term->literal->bytes->len);
    if (regex_size(term->regex) <= FILTER_MAX_REGEX_SIZE)
        return true;

    g_autofree char *pattern = text_excerpt(term->literal->text);
    return fail(error, ERR_INVALID, "regular expression %s compiles to more than %d instructions",
                pattern, FILTER_MAX_REGEX_SIZE);
}

static void bind(Scope *scope, const char *name, const Shape *shape)
{
    scope->bound[scope->slots_used].name = g_strcmp0(name, "_") == 0 ? NULL : name;
    scope->bound[scope->slots_used++].shape = shape ? shape : &value_any_shape;
}

static void bind_names(Scope *scope, Node *quantifier, const Shape *collection)
{
    const Shape *item = value_item_shape(collection), *key = value_key_shape(collection);
    quantifier->slot = scope->slots_used;
    bind(scope, quantifier->names[0],
         quantifier->names[1] || collection->kind == SHAPE_MAP ? key : item);
    bind(scope, quantifier->names[1], item);
}

static bool check_node(Scope *scope, Node *node, GError **error)
{
    const int slots_used = scope->slots_used;
    if (node->selector) {
        const Shape *shape = check_selector(scope, node->selector, error);
        if (!shape)
            return false;
        if (node->kind == NODE_TERM)
            return node->test != TEST_MATCHES || compile_regex(scope, node, error);
        bind_names(scope, node, shape);
    }
    for (size_t i = 0; i < node->children->len; i++)
        if (!check_node(scope, node_child(node, i), error))
            return false;
    scope->slots_used = slots_used;
    return true;
}

bool check_tree(Node *root, const Shape *shape, GError **error)
{
    Scope scope = {.record = shape};
    return check_node(&scope, root, error);
}
