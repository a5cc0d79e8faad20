#include "model/placement/needs.h"

#include "model/placement/suitability.h"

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

static void clear_port(void *port)
{
    g_free(((StaticPort *)port)->collision);
}

Needs needs_of_group(const Json *job, const Json *group)
{
    const Json *network = group_network(group);
    const Needs needs = {.cpu = group_needs(group, "CPU"),
                         .memory_mb = group_needs(group, "MemoryMB"),
                         .static_ports = g_array_new(FALSE, FALSE, sizeof(StaticPort)),
                         .dynamic_ports = (int)js_length(js_member(network, "DynamicPorts")),
                         .distinct_in_job = wants_distinct_hosts(job),
                         .distinct_in_group = wants_distinct_hosts(group)};
    g_array_set_clear_func(needs.static_ports, clear_port);
    JS_EACH_ITEM (js_member(network, "ReservedPorts"), given) {
        const int number = (int)js_int(given.value, "Value");
        const StaticPort port = {number, js_bool(given.value, "IgnoreCollision"),
                                 g_strdup_printf("network: reserved port collision %s=%d",
                                                 js_string(given.value, "Label"), number)};
        g_array_append_vals(needs.static_ports, &port, 1);
    }
    return needs;
}

void needs_clear(Needs *needs)
{
    g_clear_pointer(&needs->static_ports, g_array_unref);
}

bool needs_other_host(const Needs *needs, const Host *host)
{
    return (needs->distinct_in_job && host->present.of_job > 0) ||
           (needs->distinct_in_group && host->present.of_group > 0);
}

const char *needs_unmet(const Needs *needs, const Host *host)
{
    if (host->free_cpu < needs->cpu)
        return "cpu";
    if (host->free_memory < needs->memory_mb)
        return "memory";

    int free_ports = host->free_dynamic_ports;
    for (guint i = 0; i < needs->static_ports->len; i++) {
        const StaticPort *port = &g_array_index(needs->static_ports, StaticPort, i);
        const bool is_held = host_holds_port(host, port->number);
        if (is_held && !port->is_shared)
            return port->collision;
        free_ports -= !is_held && fleet_node_is_dynamic(host->node, port->number);
    }
    return needs->dynamic_ports && free_ports < needs->dynamic_ports
               ? "network: dynamic port selection failed"
               : NULL;
}

static bool is_among(const GArray *ports, guint first, int port)
{
    for (guint i = first; i < ports->len; i++)
        if (g_array_index(ports, int, i) == port)
            return true;
    return false;
}

void needs_pick_ports(const Needs *needs, const Host *host, GRand *chance, GArray *ports)
{
    const guint first = ports->len;
    for (guint i = 0; i < needs->static_ports->len; i++)
        g_array_append_val(ports, g_array_index(needs->static_ports, StaticPort, i).number);

    const int least = host->node->least_port, most = host->node->most_port;
    for (int i = 0; i < needs->dynamic_ports; i++) {
        int port = g_rand_int_range(chance, least, most + 1);
        while (host_holds_port(host, port) || is_among(ports, first, port))
            port = port == most ? least : port + 1;
        g_array_append_val(ports, port);
    }
}
