/* A policy as the RulesJSON member of Nomad's replies. */
#include "model/acl/policy.h"
#include "model/acl/policy_rules.h"

typedef struct {
    void (*emit)(void *data, const char *json);
    void *data;
} Out;

static void put(const Out *out, const char *json)
{
    out->emit(out->data, json);
}

static void put_string(const Out *out, const char *before, const char *text)
{
    g_autoptr(Json) string = json_object_new_string(text);
    put(out, before);
    put(out, js_text(string));
}

static void put_capabilities(const Out *out, const GPtrArray *terms)
{
    put(out, terms ? "\"Capabilities\":[" : "\"Capabilities\":null");
    for (guint i = 0; terms && i < terms->len; i++)
        put_string(out, i ? "," : "", ((const Term *)terms->pdata[i])->name);
    put(out, terms ? "]" : "");
}

static void put_rules(const Out *out, const GPtrArray *rules, BlockKind kind);

static void put_rule(const Out *out, const Rule *rule)
{
    const Block *block = &BLOCKS[rule->kind];
    put(out, "{");
    if (block->capabilities)
        put_capabilities(out, rule->capabilities);
    if (rule->label) {
        put_string(out, block->capabilities ? "," : "",
                   rule->kind == BLOCK_PATH ? "PathSpec" : "Name");
        put_string(out, ":", rule->label);
    }
    if (block->dispositions) {
        put_string(out, block->capabilities || rule->label ? "," : "", "Policy");
        put_string(out, ":", rule->disposition ? rule->disposition->name : "");
    }
    if (rule->kind == BLOCK_NAMESPACE)
        put(out, rule->paths ? ",\"Variables\":{" : ",\"Variables\":null");
    if (rule->paths) {
        put_rules(out, rule->paths, BLOCK_PATH);
        put(out, "}");
    }
    put(out, "}");
}

/* The member for that kind: a list of the rules with labels, the one rule without, or null. */
static void put_rules(const Out *out, const GPtrArray *rules, BlockKind kind)
{
    put_string(out, "", BLOCKS[kind].member);
    const Rule *last = NULL;
    for (guint i = 0; i < rules->len; i++) {
        const Rule *rule = rules->pdata[i];
        if (rule->kind != kind)
            continue;
        put(out, last ? "," : rule->label ? ":[" : ":");
        put_rule(out, last = rule);
    }
    put(out, !last ? ":null" : last->label ? "]" : "");
}

void policy_write_json(const Policy *policy, void (*emit)(void *data, const char *json), void *data)
{
    const Out out = {emit, data};
    for (BlockKind kind = 0; kind < BLOCK_PATH; kind++) {
        put(&out, kind ? "," : "{");
        put_rules(&out, policy->rules, kind);
    }
    put(&out, ",\"ExtraKeysHCL\":");
    for (guint i = 0; i < policy->ignored->len; i++)
        put_string(&out, i ? "," : "[", policy->ignored->pdata[i]);
    put_string(&out, policy->ignored->len ? "],\"Raw\":" : "null,\"Raw\":", policy->text);
    put(&out, "}");
}
