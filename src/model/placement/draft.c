#include "model/placement/draft.h"

#include "model/placement/needs.h"

static Json *assign_network(const Json *group, const char *address, const int *ports)
{
    Json *network = js_copy(group_network(group));
    if (!network)
        return NULL;

    js_set_string(network, "IP", address);
    const size_t static_ports = js_length(js_member(network, "ReservedPorts"));
    JS_EACH_ITEM (js_member(network, "DynamicPorts"), port)
        js_set_int(port.value, "Value", ports[static_ports + port.position]);

    Json *networks = json_object_new_array();
    js_append(networks, network);
    return networks;
}

static Json *port_mappings(const Json *network)
{
    static const char *const kinds[] = {"ReservedPorts", "DynamicPorts"};
    g_autoptr(Json) mappings = json_object_new_array();
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        JS_EACH_ITEM (js_member(network, kinds[i]), port) {
            Json *mapping = js_append(mappings, js_copy(port.value));
            js_remove(mapping, "HostNetwork");
            js_set_string(mapping, "HostIP", js_string(network, "IP"));
        }
    }
    return js_length(mappings) ? g_steal_pointer(&mappings) : NULL;
}

/* Resources in the form that came before AllocatedResources, which the CLI still reads. */
static Json *old_resources(int64_t cpu, int64_t memory, int64_t disk)
{
    Json *resources =
        js_parse("{\"Cores\":0,\"Devices\":null,\"IOPS\":0,\"NUMA\":null,\"SecretsMB\":0}");
    js_set_int(resources, "CPU", cpu);
    js_set_int(resources, "MemoryMB", memory);
    js_set_int(resources, "MemoryMaxMB", memory);
    js_set_int(resources, "DiskMB", disk);
    js_set(resources, "Networks", NULL);
    return resources;
}

static void add_tasks(Json *details, Json *allocated, const Json *group)
{
    Json *tasks = js_set(allocated, "Tasks", json_object_new_object());
    Json *lifecycles = js_set(allocated, "TaskLifecycles", json_object_new_object());
    Json *old = js_set(details, "TaskResources", json_object_new_object());

    JS_EACH_ITEM (js_member(group, "Tasks"), task) {
        const char *name = js_string(task.value, "Name");
        const Json *asked = js_member(task.value, "Resources");
        Json *given = js_set(tasks, name,
                             js_parse("{\"Cpu\":{\"ReservedCores\":null},\"Devices\":null,"
                                      "\"Memory\":{\"MemoryMaxMB\":0},\"Networks\":null}"));
        js_set_int(js_member(given, "Cpu"), "CpuShares", js_int(asked, "CPU"));
        js_set_int(js_member(given, "Memory"), "MemoryMB", js_int(asked, "MemoryMB"));
        js_set(lifecycles, name, js_copy(js_member(task.value, "Lifecycle")));
        js_set_int(
            js_set(old, name, old_resources(js_int(asked, "CPU"), js_int(asked, "MemoryMB"), 0)),
            "MemoryMaxMB", 0);
    }
}

Json *draft_common(const Json *group)
{
    Json *details = json_object_new_object();
    Json *allocated = js_set(details, "AllocatedResources", json_object_new_object());
    const int64_t disk = js_int(js_member(group, "EphemeralDisk"), "SizeMB");
    js_set(details, "Resources",
           old_resources(group_needs(group, "CPU"), group_needs(group, "MemoryMB"), disk));
    js_set(details, "SharedResources", old_resources(0, 0, disk));
    js_set_int(js_set(allocated, "Shared", json_object_new_object()), "DiskMB", disk);
    add_tasks(details, allocated, group);
    return details;
}

void draft_set_network(Json *details, const Json *group, const char *address, const int *ports)
{
    g_autoptr(Json) networks = assign_network(group, address, ports);
    Json *shared = js_member(js_member(details, "AllocatedResources"), "Shared");
    js_set(js_member(details, "Resources"), "Networks", json_object_get(networks));
    js_set(js_member(details, "SharedResources"), "Networks", json_object_get(networks));
    js_set(shared, "Networks", json_object_get(networks));
    js_set(shared, "Ports", port_mappings(js_item(networks, 0)));
}

Json *draft_document(const Json *job, const Json *group, const Placement *placement)
{
    const char *group_name = js_string(group, "Name");
    g_autofree char *name =
        g_strdup_printf("%s.%s[%d]", js_string(job, "ID"), group_name, placement->number);
    const Id id = id_random();

    Json *alloc = json_object_new_object();
    js_set_string(alloc, "ID", id.text);
    js_set_string(alloc, "Name", name);
    js_set_string(alloc, "Namespace", js_string(job, "Namespace"));
    js_set_string(alloc, "JobID", js_string(job, "ID"));
    js_set_string(alloc, "TaskGroup", group_name);
    js_set_string(alloc, "NodeID", placement->node->id);
    js_set_string(alloc, "NodeName", placement->node->name);
    js_set_string(alloc, "ClientStatus", "pending");
    js_set_string(alloc, "DesiredStatus", "run");
    if (placement->tracker)
        js_set(alloc, "RescheduleTracker", js_parse(placement->tracker));
    return alloc;
}
