/* A filter's verdict on one record: logic, `any` and `all`, and the deadline. */
#include "base/clock.h"
#include "model/filter/filter.h"
#include "model/filter/term.h"

/* Work is counted in bytes gone through. The clock is read at a record's first node, and then
 * about every 256 nodes or every 256 KiB. */
enum { NODE_WORK = 1024, WORK_BETWEEN_LOOKS = 256 * NODE_WORK };

typedef struct {
    Value record;
    Value *bound; /* by slot */
    int64_t deadline;
    uint64_t work; /* since the clock was read */
} Run;

static FilterVerdict apply(Run *run, const Node *node, GError **error);

static FilterVerdict opposite(FilterVerdict verdict)
{
    if (verdict == FILTER_ACCEPTS)
        return FILTER_REJECTS;
    return verdict == FILTER_REJECTS ? FILTER_ACCEPTS : verdict;
}

/* The verdict of `and`, `or`, `any` or `all` when no part of it decides otherwise. */
static FilterVerdict undecided(const Node *node)
{
    return node->kind == NODE_AND || node->kind == NODE_ALL ? FILTER_ACCEPTS : FILTER_REJECTS;
}

static FilterVerdict apply_children(Run *run, const Node *node, GError **error)
{
    FilterVerdict verdict = undecided(node);
    for (size_t i = 0; i < node->children->len && verdict == undecided(node); i++)
        verdict = apply(run, node_child(node, i), error);
    return verdict;
}

static FilterVerdict apply_to_list(Run *run, const Node *node, const Value *list, GError **error)
{
    Value *bound = run->bound + node->slot;
    const size_t length = value_length(list);
    FilterVerdict verdict = undecided(node);
    for (size_t i = 0; i < length && verdict == undecided(node); i++) {
        bound[0] = (Value){VALUE_PRESENT, value_key_shape(list->shape), .integer = (int64_t)i};
        bound[node->names[1] ? 1 : 0] = value_item(list, i);
        verdict = apply(run, node_child(node, 0), error);
    }
    return verdict;
}

/* A map has no order, so an entry that decides counts for more than one that fails. */
static FilterVerdict apply_to_map(Run *run, const Node *node, const Value *map, GError **error)
{
    Value *bound = run->bound + node->slot;
    g_autoptr(GError) failure = NULL;
    JS_EACH_MEMBER (map->json, entry) {
        bound[0] = (Value){VALUE_PRESENT, value_key_shape(map->shape), .text = entry.name};
        bound[1] = value_entry(map, entry.value);
        const FilterVerdict verdict = apply(run, node_child(node, 0), failure ? NULL : &failure);
        if (verdict != undecided(node) && verdict != FILTER_FAILED)
            return verdict;
    }
    if (!failure)
        return undecided(node);
    g_propagate_error(error, g_steal_pointer(&failure));
    return FILTER_FAILED;
}

static FilterVerdict apply_quantifier(Run *run, const Node *node, const Value *value,
                                      GError **error)
{
    if (value->presence == VALUE_MISSING)
        return undecided(node);
    if (value_is_list(value))
        return apply_to_list(run, node, value, error);
    if (value_is(value, SHAPE_MAP))
        return apply_to_map(run, node, value, error);

    g_autofree char *selector = selector_text(node->selector);
    g_autofree char *valid = g_utf8_make_valid(selector, -1);
    fail(error, ERR_INVALID, "%s is not a list or a map", valid);
    return FILTER_FAILED;
}

static FilterVerdict apply(Run *run, const Node *node, GError **error)
{
    run->work += NODE_WORK;
    if (run->work >= WORK_BETWEEN_LOOKS) {
        run->work = 0;
        if (clock_steady() > run->deadline)
            return FILTER_LATE;
    }
    if (node->kind == NODE_AND || node->kind == NODE_OR)
        return apply_children(run, node, error);
    if (node->kind == NODE_NOT)
        return opposite(apply(run, node_child(node, 0), error));

    Value value;
    if (!value_select(node->selector, &run->record, run->bound, &value, error))
        return FILTER_FAILED;
    if (node->kind == NODE_TERM)
        return term_apply(node, &value, &run->work, error);
    return apply_quantifier(run, node, &value, error);
}

FilterVerdict filter_apply(Filter *filter, const Json *record, int64_t deadline, GError **error)
{
    Value bound[SLOT_COUNT];
    Run run = {value_of(filter->shape, record, false), bound, deadline, WORK_BETWEEN_LOOKS};
    return apply(&run, filter->root, error);
}
