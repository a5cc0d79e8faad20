/* What a database can do for a filter: send only some parts of only some records. */
#include "model/filter/filter.h"
#include "model/filter/term.h"

#include <inttypes.h>

/* A path goes on into maps, and into records whose absence makes the selector's value missing.
 * Any other record reads as empty when it is absent, but only if its own parent is there. */
static Json *path_of(const Selector *selector, const Shape *shape)
{
    Json *path = json_object_new_array();
    for (size_t i = 0; i < selector->steps->len; i++) {
        const Step *step = selector_step(selector, i);
        if (!step->member &&
            (shape->kind != SHAPE_MAP || !g_utf8_validate(step->name->text, -1, NULL)))
            break;

        js_append(path, json_object_new_string(step->name->text));
        shape = step->member ? step->member->shape : shape->item;
        if (shape->kind == SHAPE_RECORD && step->member && !step->member->optional)
            break;
    }
    return path;
}

static bool starts_with(const Json *path, const Json *start)
{
    JS_EACH_ITEM (start, name)
        if (!json_object_equal(name.value, js_item(path, name.position)))
            return false;
    return true;
}

static void add_path(Json *paths, Json *path)
{
    for (size_t i = js_length(paths); i-- > 0;) {
        if (starts_with(path, js_item(paths, i)))
            return;
        if (starts_with(js_item(paths, i), path))
            json_object_array_del_idx(paths, i, 1);
    }
    js_append(paths, json_object_get(path));
}

static void add_paths(Json *paths, const Node *node, const Shape *shape)
{
    /* A bound name stands for a part of a collection, which is read whole. */
    if (node->selector && node->selector->slot == SLOT_RECORD) {
        g_autoptr(Json) path = path_of(node->selector, shape);
        add_path(paths, path);
    }
    for (size_t i = 0; i < node->children->len; i++)
        add_paths(paths, node_child(node, i), shape);
}

Json *filter_paths(const Filter *filter)
{
    Json *paths = json_object_new_array();
    add_paths(paths, filter->root, filter->shape);
    return paths;
}

/* What a term compares a member of this kind with, or NULL if a condition cannot say it. */
static char *compared_text(const Node *term, ShapeKind kind)
{
    const Literal *literal = term->literal;
    int64_t number = 0;
    if (term->test == TEST_EMPTY)
        return kind == SHAPE_STRING ? g_strdup("") : NULL;
    if (kind == SHAPE_STRING && g_utf8_validate_len(literal->bytes->str, literal->bytes->len, NULL))
        return g_strdup(literal->text);
    if (kind == SHAPE_INT && term_integer(term, &number))
        return g_strdup_printf("%" PRId64, number);
    if (kind == SHAPE_UNSIGNED && literal->as[kind] == READ_OK && literal->natural <= INT64_MAX)
        return g_strdup_printf("%" PRIu64, literal->natural);
    return NULL;
}

static Json *term_condition(const Node *term, bool negated, const char *const *members)
{
    static const char *const signs[TEST_NIL + 1][2] = {
        [TEST_EQUAL] = {"=", "<>"},   [TEST_EMPTY] = {"=", "<>"},   [TEST_LESS] = {"<", ">="},
        [TEST_AT_MOST] = {"<=", ">"}, [TEST_GREATER] = {">", "<="}, [TEST_AT_LEAST] = {">=", "<"},
    };
    const char *sign = signs[term->test][negated];
    const ShapeMember *member = selector_step(term->selector, 0)->member;
    if (!sign || !member || member->optional || !g_strv_contains(members, member->name))
        return NULL;

    g_autofree char *text = compared_text(term, member->shape->kind);
    if (!text)
        return NULL;

    Json *condition = json_object_new_object();
    js_set_string(condition, "member", member->name);
    js_set_string(condition, "is", sign);
    js_set_string(condition, "value", text);
    return condition;
}

/* Met by every record that the node accepts, or with `negated` rejects. */
static Json *condition_of(const Node *node, bool negated, const char *const *members, bool *exact)
{
    if (node->kind == NODE_NOT)
        return condition_of(node_child(node, 0), !negated, members, exact);
    if (node->selector) {
        Json *condition = node->kind == NODE_TERM ? term_condition(node, negated, members) : NULL;
        *exact = *exact && condition;
        return condition;
    }
    const bool all = (node->kind == NODE_AND) != negated;
    g_autoptr(Json) condition = json_object_new_object();
    Json *parts = js_set(condition, all ? "all" : "any", json_object_new_array());
    for (size_t i = 0; i < node->children->len; i++) {
        Json *part = condition_of(node_child(node, i), negated, members, exact);
        if (part)
            js_append(parts, part);
        else if (!all)
            return NULL;
    }
    return json_object_get(js_length(parts) > 1 ? condition : js_item(parts, 0));
}

Json *filter_condition(const Filter *filter, const char *const *members, bool *exact)
{
    *exact = true;
    return condition_of(filter->root, false, members, exact);
}
