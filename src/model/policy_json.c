/* A policy as the RulesJSON member of Nomad's replies. */
#include "model/policy_rules.h"

/* Appends to a member that is null while it is empty. */
static void append_to(Json *object, const char *name, Json *value)
{
    Json *array = js_member(object, name);
    js_append(array ? array : js_set(object, name, json_object_new_array()), value);
}

static Json *capabilities_to_json(const GPtrArray *capabilities)
{
    if (!capabilities)
        return NULL;
    Json *names = json_object_new_array();
    for (guint i = 0; i < capabilities->len; i++) {
        const Term *term = capabilities->pdata[i];
        js_append(names, json_object_new_string(term->name));
    }
    return names;
}

static Json *rule_to_json(const Rule *rule)
{
    const Block *block = &BLOCKS[rule->kind];
    Json *object = json_object_new_object();
    if (block->capabilities)
        js_set(object, "Capabilities", capabilities_to_json(rule->capabilities));
    if (rule->label)
        js_set_string(object, rule->kind == BLOCK_PATH ? "PathSpec" : "Name", rule->label);
    if (block->dispositions)
        js_set_string(object, "Policy", rule->disposition ? rule->disposition->name : "");

    if (rule->kind == BLOCK_NAMESPACE) {
        Json *variables =
            js_set(object, "Variables", rule->paths ? json_object_new_object() : NULL);
        for (guint i = 0; rule->paths && i < rule->paths->len; i++)
            append_to(variables, BLOCKS[BLOCK_PATH].member, rule_to_json(rule->paths->pdata[i]));
    }
    return object;
}

Json *policy_to_json(const Policy *policy)
{
    Json *object = json_object_new_object();
    for (BlockKind kind = 0; kind < BLOCK_PATH; kind++)
        js_set(object, BLOCKS[kind].member, NULL);
    js_set(object, "ExtraKeysHCL", NULL);
    js_set_string(object, "Raw", policy->text);

    for (guint i = 0; i < policy->rules->len; i++) {
        const Rule *rule = policy->rules->pdata[i];
        if (rule->label)
            append_to(object, BLOCKS[rule->kind].member, rule_to_json(rule));
        else
            js_set(object, BLOCKS[rule->kind].member, rule_to_json(rule));
    }
    for (guint i = 0; i < policy->ignored->len; i++)
        append_to(object, "ExtraKeysHCL", json_object_new_string(policy->ignored->pdata[i]));
    return object;
}
