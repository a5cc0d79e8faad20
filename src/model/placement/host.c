#include "model/placement/host.h"

Host host_of_node(const Fleet *fleet, int number)
{
    const FleetNode *node = fleet_node(fleet, number);
    return (Host){.node = node,
                  .number = number,
                  .free_cpu = node->free_cpu,
                  .free_memory = node->free_memory,
                  .free_dynamic_ports =
                      MAX(node->most_port - node->least_port + 1, 0) - node->dynamic_ports_held};
}

void host_clear(Host *host)
{
    g_clear_pointer(&host->port_changes, g_hash_table_unref);
}

static int holders_added(const Host *host, int port)
{
    return host->port_changes
               ? GPOINTER_TO_INT(g_hash_table_lookup(host->port_changes, GINT_TO_POINTER(port)))
               : 0;
}

bool host_holds_port(const Host *host, int port)
{
    return fleet_node_holders(host->node, port) + holders_added(host, port) > 0;
}

void host_charge(Host *host, const Usage *usage, int sign)
{
    host->free_cpu -= sign * usage->cpu;
    host->free_memory -= sign * usage->memory_mb;
    if (usage->port_count && !host->port_changes)
        host->port_changes = g_hash_table_new(NULL, NULL);

    for (int i = 0; i < usage->port_count; i++) {
        const int port = usage->ports[i];
        const bool was_held = host_holds_port(host, port);
        g_hash_table_insert(host->port_changes, GINT_TO_POINTER(port),
                            GINT_TO_POINTER(holders_added(host, port) + sign));
        if (fleet_node_is_dynamic(host->node, port))
            host->free_dynamic_ports += was_held - host_holds_port(host, port);
    }
}

void tally_add(Tally *tally, int change)
{
    tally->of_group += change;
    tally->of_job += change;
}
