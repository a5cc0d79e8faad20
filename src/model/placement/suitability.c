#include "model/placement/suitability.h"

#include "model/job/constraint.h"

#include <fnmatch.h>

/* Most nodes agree in most properties, and their texts are interned. So an answer is worked out
 * once for each value, and kept in a table by the value's address. */
typedef enum { UNKNOWN, NO, YES } Answer;

static Answer recall(GHashTable *answers, const char *value)
{
    return (Answer)GPOINTER_TO_INT(g_hash_table_lookup(answers, value));
}

static Answer remember(GHashTable *answers, const char *value, bool truth)
{
    g_hash_table_insert(answers, (char *)value, GINT_TO_POINTER(truth ? YES : NO));
    return truth ? YES : NO;
}

bool node_is_in_pool(const FleetNode *node, const char *pool)
{
    return g_str_equal(pool, "all") || g_str_equal(pool, node->pool);
}

bool wants_distinct_hosts(const Json *owner)
{
    JS_EACH_ITEM (js_member(owner, "Constraints"), constraint)
        if (constraint_wants_distinct_hosts(constraint.value))
            return true;
    return false;
}

static bool names_datacenter(const Json *job, const char *datacenter)
{
    JS_EACH_ITEM (js_member(job, "Datacenters"), pattern)
        if (fnmatch(js_as_string(pattern.value), datacenter, 0) == 0)
            return true;
    return false;
}

/* The interned name of the property that a target stands for; NULL if it is a literal. */
static GRefString *property_named(const char *target)
{
    g_autofree char *name = constraint_property(target);
    return name ? g_ref_string_new_intern(name) : NULL;
}

static void apply_constraint(const Fleet *fleet, const Json *constraint, const char **unsuitable,
                             GStringChunk *texts)
{
    const char *operand = js_string(constraint, "Operand");
    const char *left_target = js_string(constraint, "LTarget");
    const char *right_target = js_string(constraint, "RTarget");
    g_autoptr(GRefString) left_name = property_named(left_target);
    g_autoptr(GRefString) right_name = property_named(right_target);
    g_autoptr(GHashTable) answers = g_hash_table_new(NULL, NULL);
    g_autofree char *text = g_strjoin(" ", left_target, operand, right_target, NULL);
    const char *why = g_string_chunk_insert_const(texts, text);

    for (int i = 0; i < fleet_size(fleet); i++) {
        if (unsuitable[i])
            continue;
        const FleetNode *node = fleet_node(fleet, i);
        const char *left = left_name ? fleet_node_property(node, left_name) : left_target;
        const char *right = right_name ? fleet_node_property(node, right_name) : right_target;
        Answer answer = right_name ? UNKNOWN : recall(answers, left);
        if (answer == UNKNOWN)
            answer = remember(answers, left, constraint_is_met(operand, left, right));
        if (answer == NO)
            unsuitable[i] = why;
    }
}

static void apply_constraints(const Fleet *fleet, const Json *owner, const char **unsuitable,
                              GStringChunk *texts)
{
    JS_EACH_ITEM (js_member(owner, "Constraints"), constraint)
        apply_constraint(fleet, constraint.value, unsuitable, texts);
}

void suitability_for_job(const Fleet *fleet, const Json *job, const char **unsuitable,
                         GStringChunk *texts)
{
    const char *pool = js_string(job, "NodePool");
    g_autoptr(GHashTable) answers = g_hash_table_new(NULL, NULL);
    for (int i = 0; i < fleet_size(fleet); i++) {
        const FleetNode *node = fleet_node(fleet, i);
        Answer answer =
            node->is_ready && node_is_in_pool(node, pool) ? recall(answers, node->datacenter) : NO;
        if (answer == UNKNOWN)
            answer = remember(answers, node->datacenter, names_datacenter(job, node->datacenter));
        unsuitable[i] = answer == YES ? NULL : "";
    }
    apply_constraints(fleet, job, unsuitable, texts);
}

void suitability_for_group(const Fleet *fleet, const Json *group, const char **unsuitable,
                           GStringChunk *texts)
{
    apply_constraints(fleet, group, unsuitable, texts);
    JS_EACH_ITEM (js_member(group, "Tasks"), task)
        apply_constraints(fleet, task.value, unsuitable, texts);
}
