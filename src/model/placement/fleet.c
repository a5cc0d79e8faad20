#include "model/placement/fleet.h"

#include "model/job/constraint.h"
#include "model/job/job.h"

#include <fnmatch.h>

struct Fleet {
    const Json *job, *group;
    const GArray *allocs; /* of InputAlloc */
    GPtrArray *hosts;
    GHashTable *by_id;
    int64_t cpu, memory; /* that one of the group needs */
    bool distinct_in_job, distinct_in_group;
};

int64_t group_needs(const Json *group, const char *resource)
{
    int64_t sum = 0;
    JS_EACH_ITEM (js_member(group, "Tasks"), task)
        sum += js_int(js_member(task.value, "Resources"), resource);
    return sum;
}

Json *group_network(const Json *group)
{
    return js_item(js_member(group, "Networks"), 0);
}

static int holders_of(const Host *host, int64_t port)
{
    return GPOINTER_TO_INT(g_hash_table_lookup(host->ports, GINT_TO_POINTER(port)));
}

void host_charge(Host *host, const Usage *usage, int sign)
{
    host->free_cpu -= sign * usage->cpu;
    host->free_memory -= sign * usage->memory_mb;
    for (guint i = 0; i < usage->ports->len; i++) {
        const int64_t port = g_array_index(usage->ports, int64_t, i);
        const int holders = holders_of(host, port) + sign;
        if (holders > 0)
            g_hash_table_insert(host->ports, GINT_TO_POINTER(port), GINT_TO_POINTER(holders));
        else
            g_hash_table_remove(host->ports, GINT_TO_POINTER(port));
    }
}

void tally_add(Tally *tally, int change)
{
    tally->of_group += change;
    tally->of_job += change;
}

static int64_t capacity(const Json *node, const char *kind, const char *amount)
{
    return js_int(js_member(js_member(node, "NodeResources"), kind), amount) -
           js_int(js_member(js_member(node, "ReservedResources"), kind), amount);
}

static void free_host(void *data)
{
    Host *host = data;
    g_hash_table_unref(host->ports);
    g_free(host->unsuitable);
    g_free(host);
}

Host *fleet_host_of(const Fleet *fleet, const Json *alloc)
{
    return status_has_finished(js_string(alloc, "ClientStatus"))
               ? NULL
               : fleet_host(fleet, js_string(alloc, "NodeID"));
}

bool alloc_is_staying(const Json *alloc)
{
    return alloc_is_live(alloc) && !js_bool(js_member(alloc, "DesiredTransition"), "Migrate");
}

static bool wants_distinct_hosts(const Json *owner)
{
    JS_EACH_ITEM (js_member(owner, "Constraints"), constraint)
        if (constraint_wants_distinct_hosts(constraint.value))
            return true;
    return false;
}

Fleet *fleet_new(const PlacementInput *input)
{
    Fleet *fleet = g_new(Fleet, 1);
    *fleet = (Fleet){.job = input->job,
                     .allocs = input->allocs,
                     .hosts = g_ptr_array_new_with_free_func(free_host),
                     .by_id = g_hash_table_new(g_str_hash, g_str_equal),
                     .distinct_in_job = wants_distinct_hosts(input->job)};

    for (guint i = 0; i < input->nodes->len; i++) {
        const InputNode *node = &g_array_index(input->nodes, InputNode, i);
        Host *host = g_new(Host, 1);
        *host = (Host){.node = node->document,
                       .id = js_string(node->document, "ID"),
                       .free_cpu = capacity(node->document, "Cpu", "CpuShares"),
                       .free_memory = capacity(node->document, "Memory", "MemoryMB"),
                       .ports = g_hash_table_new(NULL, NULL)};
        host_charge(host, &node->used, 1);
        g_ptr_array_add(fleet->hosts, host);
        g_hash_table_insert(fleet->by_id, (char *)host->id, host);
    }
    for (guint i = 0; i < fleet->allocs->len; i++) {
        const Json *alloc = g_array_index(fleet->allocs, InputAlloc, i).document;
        Host *host = fleet_host_of(fleet, alloc);
        if (host) {
            host->present.of_job++;
            host->staying.of_job += alloc_is_staying(alloc);
        }
    }
    return fleet;
}

void fleet_free(Fleet *fleet)
{
    g_hash_table_unref(fleet->by_id);
    g_ptr_array_unref(fleet->hosts);
    g_free(fleet);
}

GPtrArray *fleet_hosts(const Fleet *fleet)
{
    return fleet->hosts;
}

Host *fleet_host(const Fleet *fleet, const char *node_id)
{
    return g_hash_table_lookup(fleet->by_id, node_id);
}

static bool is_in_pool(const Json *job, const Json *node)
{
    const char *pool = js_string(job, "NodePool");
    return g_str_equal(pool, "all") || g_str_equal(pool, js_string(node, "NodePool"));
}

static bool is_within_reach(const Json *job, const Json *node)
{
    JS_EACH_ITEM (js_member(job, "Datacenters"), pattern)
        if (fnmatch(js_as_string(pattern.value), js_string(node, "Datacenter"), 0) == 0)
            return is_in_pool(job, node);
    return false;
}

static char *failed_constraint(const Json *owner, const Json *node)
{
    JS_EACH_ITEM (js_member(owner, "Constraints"), item)
        if (!constraint_holds(item.value, node))
            return g_strjoin(" ", js_string(item.value, "LTarget"),
                             js_string(item.value, "Operand"), js_string(item.value, "RTarget"),
                             NULL);
    return NULL;
}

static char *why_unsuitable(const Fleet *fleet, const Json *node)
{
    if (!is_within_reach(fleet->job, node))
        return g_strdup("");

    char *why = failed_constraint(fleet->job, node);
    why = why ? why : failed_constraint(fleet->group, node);
    JS_EACH_ITEM (js_member(fleet->group, "Tasks"), task)
        why = why ? why : failed_constraint(task.value, node);
    return why;
}

void fleet_turn_to(Fleet *fleet, const Json *group)
{
    fleet->group = group;
    fleet->cpu = group_needs(group, "CPU");
    fleet->memory = group_needs(group, "MemoryMB");
    fleet->distinct_in_group = wants_distinct_hosts(group);

    for (guint i = 0; i < fleet->hosts->len; i++) {
        Host *host = fleet->hosts->pdata[i];
        g_free(host->unsuitable);
        host->unsuitable = why_unsuitable(fleet, host->node);
        host->present.of_group = host->staying.of_group = 0;
    }
    for (guint i = 0; i < fleet->allocs->len; i++) {
        const Json *alloc = g_array_index(fleet->allocs, InputAlloc, i).document;
        Host *host = fleet_host_of(fleet, alloc);
        if (host && g_str_equal(js_string(alloc, "TaskGroup"), js_string(group, "Name"))) {
            host->present.of_group++;
            host->staying.of_group += alloc_is_staying(alloc);
        }
    }
}

bool fleet_is_crowded(const Fleet *fleet, const Host *host)
{
    return (fleet->distinct_in_job && host->staying.of_job > 1) ||
           (fleet->distinct_in_group && host->staying.of_group > 1);
}

static bool has_port(const Json *ports, int64_t number)
{
    JS_EACH_ITEM (ports, port)
        if (js_int(port.value, "Value") == number)
            return true;
    return false;
}

static bool is_port_free(const Fleet *fleet, const Host *host, int64_t port)
{
    return !holders_of(host, port) &&
           !has_port(js_member(group_network(fleet->group), "ReservedPorts"), port);
}

static int64_t dynamic_bound(const Host *host, const char *which)
{
    return js_int(js_member(host->node, "NodeResources"), which);
}

int fleet_pick_port(const Fleet *fleet, const Host *host, const Json *picked, GRand *chance)
{
    const int least = (int)dynamic_bound(host, "MinDynamicPort");
    const int count = (int)dynamic_bound(host, "MaxDynamicPort") - least + 1;
    int offset = g_rand_int_range(chance, 0, count);
    while (!is_port_free(fleet, host, least + offset) || has_port(picked, least + offset))
        offset = (offset + 1) % count;
    return least + offset;
}

static bool has_dynamic_ports(const Fleet *fleet, const Host *host)
{
    size_t wanted = js_length(js_member(group_network(fleet->group), "DynamicPorts"));
    const int64_t last = dynamic_bound(host, "MaxDynamicPort");
    for (int64_t port = MAX(dynamic_bound(host, "MinDynamicPort"), 1); wanted && port <= last;
         port++)
        wanted -= is_port_free(fleet, host, port);
    return wanted == 0;
}

static char *exhausted_dimension(const Fleet *fleet, const Host *host)
{
    if (host->free_cpu < fleet->cpu)
        return g_strdup("cpu");
    if (host->free_memory < fleet->memory)
        return g_strdup("memory");
    JS_EACH_ITEM (js_member(group_network(fleet->group), "ReservedPorts"), port)
        if (holders_of(host, js_int(port.value, "Value")) &&
            !js_bool(port.value, "IgnoreCollision"))
            return g_strdup_printf("network: reserved port collision %s=%d",
                                   js_string(port.value, "Label"),
                                   (int)js_int(port.value, "Value"));
    return has_dynamic_ports(fleet, host) ? NULL
                                          : g_strdup("network: dynamic port selection failed");
}

static void count(Json *metrics, const char *name)
{
    js_set_int(metrics, name, js_int(metrics, name) + 1);
}

static void count_in(Json *metrics, const char *map, const char *name)
{
    Json *counts = js_member(metrics, map);
    count(counts ? counts : js_set(metrics, map, json_object_new_object()), name);
}

static bool admits(const Fleet *fleet, const Host *host, Json *metrics)
{
    if (is_in_pool(fleet->job, host->node))
        count(metrics, "NodesInPool");
    if (host->unsuitable && !*host->unsuitable)
        return false;
    count_in(metrics, "NodesAvailable", js_string(host->node, "Datacenter"));
    count(metrics, "NodesEvaluated");

    if (host->unsuitable || (fleet->distinct_in_job && host->present.of_job > 0) ||
        (fleet->distinct_in_group && host->present.of_group > 0)) {
        count(metrics, "NodesFiltered");
        count_in(metrics, "ConstraintFiltered",
                 host->unsuitable ? host->unsuitable : "distinct_hosts");
        return false;
    }

    g_autofree char *dimension = exhausted_dimension(fleet, host);
    if (dimension) {
        count(metrics, "NodesExhausted");
        count_in(metrics, "DimensionExhausted", dimension);
    }
    return !dimension;
}

/* A group is spread over the nodes, so that losing one costs it least. */
static bool is_better(const Host *host, const Host *other, HostPreference preference)
{
    if (host == preference.preferred || other == preference.avoided)
        return true;
    if (other == preference.preferred || host == preference.avoided)
        return false;
    return host->staying.of_group != other->staying.of_group
               ? host->staying.of_group < other->staying.of_group
               : host->free_memory > other->free_memory;
}

Host *fleet_choose(const Fleet *fleet, HostPreference preference, Json **metrics)
{
    *metrics = js_parse(
        "{\"AllocationTime\":0,\"ClassExhausted\":null,\"ClassFiltered\":null,"
        "\"CoalescedFailures\":0,\"ConstraintFiltered\":null,\"DimensionExhausted\":null,"
        "\"NodesAvailable\":{},\"NodesEvaluated\":0,\"NodesExhausted\":0,\"NodesFiltered\":0,"
        "\"NodesInPool\":0,\"QuotaExhausted\":null,\"ResourcesExhausted\":null,"
        "\"ScoreMetaData\":null,\"Scores\":null}");
    js_set_string(*metrics, "NodePool", js_string(fleet->job, "NodePool"));

    Host *best = NULL;
    for (guint i = 0; i < fleet->hosts->len; i++) {
        Host *host = fleet->hosts->pdata[i];
        if ((!preference.only || host == preference.only) && admits(fleet, host, *metrics) &&
            (!best || is_better(host, best, preference)))
            best = host;
    }
    return best;
}
