#include "model/placement/fleet.h"

#include "model/job/constraint.h"

struct Fleet {
    GPtrArray *nodes;
    GHashTable *numbers; /* a node's id to its number, plus one */
};

static void clear_property(void *data)
{
    NodeProperty *property = data;
    g_ref_string_release(property->name);
    g_ref_string_release(property->value);
}

/* `text` may be NULL. */
static void set_interned(char **field, const char *text)
{
    g_clear_pointer(field, g_ref_string_release);
    *field = text ? g_ref_string_new_intern(text) : NULL;
}

static void free_node(void *data)
{
    FleetNode *node = data;
    set_interned(&node->name, NULL);
    set_interned(&node->datacenter, NULL);
    set_interned(&node->pool, NULL);
    set_interned(&node->address, NULL);
    g_array_unref(node->properties);
    g_array_unref(node->ports);
    g_free(node->id);
    g_free(node);
}

Fleet *fleet_new(void)
{
    Fleet *fleet = g_new(Fleet, 1);
    *fleet = (Fleet){g_ptr_array_new_with_free_func(free_node),
                     g_hash_table_new(g_str_hash, g_str_equal)};
    return fleet;
}

void fleet_free(Fleet *fleet)
{
    g_hash_table_unref(fleet->numbers);
    g_ptr_array_unref(fleet->nodes);
    g_free(fleet);
}

int fleet_size(const Fleet *fleet)
{
    return (int)fleet->nodes->len;
}

FleetNode *fleet_node(const Fleet *fleet, int number)
{
    return fleet->nodes->pdata[number];
}

int fleet_number(Fleet *fleet, const char *id)
{
    const int known = GPOINTER_TO_INT(g_hash_table_lookup(fleet->numbers, id));
    if (known)
        return known - 1;

    FleetNode *node = g_new(FleetNode, 1);
    *node = (FleetNode){.id = g_strdup(id),
                        .properties = g_array_new(FALSE, FALSE, sizeof(NodeProperty)),
                        .ports = g_array_new(FALSE, FALSE, sizeof(int))};
    g_array_set_clear_func(node->properties, clear_property);
    g_ptr_array_add(fleet->nodes, node);
    g_hash_table_insert(fleet->numbers, node->id, GINT_TO_POINTER(fleet_size(fleet)));
    return fleet_size(fleet) - 1;
}

static int compare_properties(const void *one, const void *other)
{
    const uintptr_t a = (uintptr_t)((const NodeProperty *)one)->name;
    const uintptr_t b = (uintptr_t)((const NodeProperty *)other)->name;
    return (a > b) - (a < b);
}

static void add_property(const char *name, const char *value, void *properties)
{
    const NodeProperty property = {g_ref_string_new_intern(name), g_ref_string_new_intern(value)};
    g_array_append_vals(properties, &property, 1);
}

void fleet_node_describe(FleetNode *node, const Json *record)
{
    const Json *resources = js_member(record, "NodeResources");
    set_interned(&node->name, js_string(record, "Name"));
    set_interned(&node->datacenter, js_string(record, "Datacenter"));
    set_interned(&node->pool, js_string(record, "NodePool"));
    set_interned(&node->address, js_string(js_item(js_member(resources, "Networks"), 0), "IP"));
    node->least_port = (int)CLAMP(js_int(resources, "MinDynamicPort"), 1, UINT16_MAX);
    node->most_port = (int)CLAMP(js_int(resources, "MaxDynamicPort"), 0, UINT16_MAX);

    g_array_set_size(node->properties, 0);
    node_each_property(record, add_property, node->properties);
    g_array_sort(node->properties, compare_properties);
}

static int compare_ports(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

bool fleet_node_is_dynamic(const FleetNode *node, int port)
{
    return port >= node->least_port && port <= node->most_port;
}

void fleet_node_set_room(FleetNode *node, int64_t free_cpu, int64_t free_memory, GArray *ports)
{
    node->free_cpu = free_cpu;
    node->free_memory = free_memory;
    g_array_unref(node->ports);
    node->ports = ports;
    g_array_sort(ports, compare_ports);

    node->dynamic_ports_held = 0;
    for (guint i = 0; i < ports->len; i++) {
        const int port = g_array_index(ports, int, i);
        node->dynamic_ports_held += fleet_node_is_dynamic(node, port) &&
                                    (i == 0 || port != g_array_index(ports, int, i - 1));
    }
}

const char *fleet_node_property(const FleetNode *node, const char *name)
{
    const NodeProperty wanted = {.name = (char *)name};
    guint position = 0;
    return g_array_binary_search(node->properties, &wanted, compare_properties, &position)
               ? g_array_index(node->properties, NodeProperty, position).value
               : NULL;
}

/* The position of the first port that is not below this one. */
static guint lower_bound(const GArray *ports, int port)
{
    guint low = 0, high = ports->len;
    while (low < high) {
        const guint middle = low + (high - low) / 2;
        if (g_array_index(ports, int, middle) < port)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

int fleet_node_holders(const FleetNode *node, int port)
{
    return (int)(lower_bound(node->ports, port + 1) - lower_bound(node->ports, port));
}
