#include "model/placement/draft.h"

#include "base/id.h"

static const char *address_of(const Host *host)
{
    return js_string(js_item(js_member(js_member(host->node, "NodeResources"), "Networks"), 0),
                     "IP");
}

static Json *assign_network(const Fleet *fleet, const Host *host, const Json *group, GRand *chance)
{
    Json *network = js_copy(group_network(group));
    if (!network)
        return NULL;

    js_set_string(network, "IP", address_of(host));
    Json *dynamic = js_member(network, "DynamicPorts");
    JS_EACH_ITEM (dynamic, port)
        js_set_int(port.value, "Value", fleet_pick_port(fleet, host, dynamic, chance));

    Json *networks = json_object_new_array();
    js_append(networks, network);
    return networks;
}

/* Also lists their numbers in `numbers`. */
static Json *port_mappings(const Json *network, GArray *numbers)
{
    static const char *const kinds[] = {"ReservedPorts", "DynamicPorts"};
    g_autoptr(Json) mappings = json_object_new_array();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        JS_EACH_ITEM (js_member(network, kinds[i]), port) {
            Json *mapping = js_append(mappings, js_copy(port.value));
            js_remove(mapping, "HostNetwork");
            js_set_string(mapping, "HostIP", js_string(network, "IP"));
            g_array_append_vals(numbers, &(int64_t){js_int(port.value, "Value")}, 1);
        }
    }
    return js_length(mappings) ? g_steal_pointer(&mappings) : NULL;
}

/* Resources in the form that came before AllocatedResources, which the CLI still reads. */
static Json *old_resources(int64_t cpu, int64_t memory, int64_t disk, Json *networks)
{
    Json *resources =
        js_parse("{\"Cores\":0,\"Devices\":null,\"IOPS\":0,\"NUMA\":null,\"SecretsMB\":0}");
    js_set_int(resources, "CPU", cpu);
    js_set_int(resources, "MemoryMB", memory);
    js_set_int(resources, "MemoryMaxMB", memory);
    js_set_int(resources, "DiskMB", disk);
    js_set(resources, "Networks", js_copy(networks));
    return resources;
}

static void add_tasks(Json *alloc, Json *allocated, const Json *group)
{
    Json *tasks = js_set(allocated, "Tasks", json_object_new_object());
    Json *lifecycles = js_set(allocated, "TaskLifecycles", json_object_new_object());
    Json *old = js_set(alloc, "TaskResources", json_object_new_object());

    JS_EACH_ITEM (js_member(group, "Tasks"), task) {
        const char *name = js_string(task.value, "Name");
        const Json *asked = js_member(task.value, "Resources");
        Json *given = js_set(tasks, name,
                             js_parse("{\"Cpu\":{\"ReservedCores\":null},\"Devices\":null,"
                                      "\"Memory\":{\"MemoryMaxMB\":0},\"Networks\":null}"));
        js_set_int(js_member(given, "Cpu"), "CpuShares", js_int(asked, "CPU"));
        js_set_int(js_member(given, "Memory"), "MemoryMB", js_int(asked, "MemoryMB"));
        js_set(lifecycles, name, js_copy(js_member(task.value, "Lifecycle")));
        js_set_int(js_set(old, name,
                          old_resources(js_int(asked, "CPU"), js_int(asked, "MemoryMB"), 0, NULL)),
                   "MemoryMaxMB", 0);
    }
}

static Usage add_resources(Json *alloc, const Json *group, Json *networks)
{
    const int64_t cpu = group_needs(group, "CPU"), memory = group_needs(group, "MemoryMB");
    const int64_t disk = js_int(js_member(group, "EphemeralDisk"), "SizeMB");
    const Usage usage = {cpu, memory, g_array_new(FALSE, FALSE, sizeof(int64_t))};
    js_set(alloc, "Resources", old_resources(cpu, memory, disk, networks));
    js_set(alloc, "SharedResources", old_resources(0, 0, disk, networks));

    Json *allocated = js_set(alloc, "AllocatedResources", json_object_new_object());
    Json *shared = js_set(allocated, "Shared", json_object_new_object());
    js_set_int(shared, "DiskMB", disk);
    js_set(shared, "Networks", js_copy(networks));
    js_set(shared, "Ports", port_mappings(js_item(networks, 0), usage.ports));
    add_tasks(alloc, allocated, group);
    return usage;
}

NewAlloc draft_allocation(const Fleet *fleet, const Host *host, const Json *job, const Json *group,
                          Json *metrics, GRand *chance)
{
    Json *alloc = json_object_new_object();
    const Id id = id_random();
    js_set_string(alloc, "ID", id.text);
    js_set_string(alloc, "Namespace", js_string(job, "Namespace"));
    js_set_string(alloc, "JobID", js_string(job, "ID"));
    js_set_string(alloc, "TaskGroup", js_string(group, "Name"));
    js_set_string(alloc, "NodeID", host->id);
    js_set_string(alloc, "NodeName", js_string(host->node, "Name"));
    js_set_string(alloc, "ClientStatus", "pending");
    js_set_string(alloc, "DesiredStatus", "run");
    js_set(alloc, "Metrics", metrics);

    g_autoptr(Json) networks = assign_network(fleet, host, group, chance);
    return (NewAlloc){alloc, add_resources(alloc, group, networks)};
}
