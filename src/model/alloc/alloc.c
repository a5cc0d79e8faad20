#include "model/alloc/alloc.h"

#include "model/schema/keys.h"
#include "model/schema/shapes.h"
#include "model/task/task_event.h"

#include <inttypes.h>

static bool check_keys(Json *alloc, GError **error)
{
    static const char *const ids[] = {"ID",
                                      "NodeID",
                                      "EvalID",
                                      "FollowupEvalID",
                                      "DeploymentID",
                                      "PreviousAllocation",
                                      "NextAllocation",
                                      "PreemptedByAllocation"};
    static const char *const texts[] = {"JobID", "TaskGroup", "ClientStatus", "DesiredStatus"};

    for (size_t i = 0; i < G_N_ELEMENTS(ids); i++)
        if (!key_check_id(alloc, ids[i], error))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (!key_check_text(alloc, texts[i], error))
            return false;
    return key_require(alloc, "ID", error) && key_check_indexes(alloc, error) &&
           key_check_namespace(alloc, error) &&
           (key_check_index(js_member(alloc, "Job"), "Version", error) ||
            fail_within(error, "Job"));
}

/* Removes the member in any letter case. Older releases write some of these as "" or null, and
 * those stay. */
static void drop_secret(Json *record, const char *name)
{
    g_autoptr(GPtrArray) found = g_ptr_array_new();
    JS_EACH_MEMBER (record, member)
        if (!g_ascii_strcasecmp(member.name, name) && member.value &&
            g_strcmp0(js_as_string(member.value), "") != 0)
            g_ptr_array_add(found, (char *)member.name);
    for (guint i = 0; i < found->len; i++)
        js_remove(record, found->pdata[i]);
}

void job_drop_secrets(Json *job)
{
    drop_secret(job, "ConsulToken");
    drop_secret(job, "VaultToken");
}

void alloc_drop_secrets(Json *alloc)
{
    js_remove(alloc, "SignedIdentities");
    drop_secret(alloc, "SignedIdentities");
    job_drop_secrets(js_member(alloc, "Job"));
    /* A driver's private state, which can hold the task's environment. */
    JS_EACH_MEMBER (js_member(alloc, "TaskStates"), task)
        drop_secret(task.value, "TaskHandle");
}

/* The CLI crashes on a null in a list or map of records. Nomad writes one only in TaskLifecycles,
 * for a task that has none. */
static void drop_null_records(const Shape *shape, Json *value)
{
    if (shape->kind == SHAPE_RECORD) {
        for (const ShapeMember *member = shape->members; value && member->name; member++)
            if ((member->shape->item || member->shape->members) &&
                !g_str_equal(member->name, "TaskLifecycles"))
                drop_null_records(member->shape, js_member(value, member->name));
        return;
    }
    if (!shape->item || shape->item->kind != SHAPE_RECORD)
        return;

    size_t kept = 0;
    JS_EACH_ITEM (value, item) {
        drop_null_records(shape->item, item.value);
        if (item.value)
            json_object_array_put_idx(value, kept++, json_object_get(item.value));
    }
    if (js_is_array(value) && kept < js_length(value))
        json_object_array_del_idx(value, kept, js_length(value) - kept);

    g_autoptr(GSList) nulls = NULL;
    JS_EACH_MEMBER (value, entry) {
        drop_null_records(shape->item, entry.value);
        if (!entry.value)
            nulls = g_slist_prepend(nulls, (char *)entry.name);
    }
    for (const GSList *name = nulls; name; name = name->next)
        js_remove(value, name->data);
}

static void complete_transition(Json *transition)
{
    for (const ShapeMember *member = transition_shape.members; transition && member->name; member++)
        if (!js_has(transition, member->name))
            js_set(transition, member->name, NULL);
}

/* True the first time that it sees a port. */
static bool is_new_port(GHashTable *seen, const Json *port)
{
    return g_hash_table_add(
        seen, g_strdup_printf("%" PRId64 " %s", js_int(port, "Value"), js_string(port, "Label")));
}

static Json *port_mapping(const Json *port, const Json *network)
{
    Json *mapping = json_object_new_object();
    if (*js_string(network, "IP"))
        js_set_string(mapping, "HostIP", js_string(network, "IP"));
    if (*js_string(port, "Label"))
        js_set_string(mapping, "Label", js_string(port, "Label"));
    if (js_int(port, "To"))
        js_set_int(mapping, "To", js_int(port, "To"));
    if (js_int(port, "Value"))
        js_set_int(mapping, "Value", js_int(port, "Value"));
    return mapping;
}

static void collect_ports(const Json *owner, GHashTable *seen, Json *ports)
{
    static const char *const lists[] = {"DynamicPorts", "ReservedPorts"};
    JS_EACH_ITEM (js_member(owner, "Networks"), network)
        for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
            JS_EACH_ITEM (js_member(network.value, lists[i]), port)
                if (port.value && is_new_port(seen, port.value))
                    js_append(ports, port_mapping(port.value, network.value));
}

static void share_ports(Json *resources)
{
    Json *shared = js_member(resources, "Shared");
    Json *listed = js_member(shared, "Ports");
    g_autoptr(Json) ports = listed ? json_object_get(listed) : json_object_new_array();
    g_autoptr(GHashTable) seen = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    JS_EACH_ITEM (ports, port)
        is_new_port(seen, port.value);
    JS_EACH_MEMBER (js_member(resources, "Tasks"), task)
        collect_ports(task.value, seen, ports);
    collect_ports(shared, seen, ports);

    if (!listed && js_length(ports) > 0)
        js_set(shared ? shared : js_set(resources, "Shared", json_object_new_object()), "Ports",
               g_steal_pointer(&ports));
}

bool alloc_normalize(Json *alloc, GError **error)
{
    if (!js_is_object(alloc))
        return fail(error, ERR_INVALID, "expected an allocation, found %s", js_type_name(alloc));
    if (!shape_check(&alloc_shape, alloc, error) || !check_keys(alloc, error))
        return false;

    alloc_drop_secrets(alloc);
    drop_null_records(&alloc_shape, alloc);
    shape_omit_empty(&alloc_shape, alloc);
    complete_transition(js_member(alloc, "DesiredTransition"));
    share_ports(js_member(alloc, "AllocatedResources"));
    JS_EACH_MEMBER (js_member(alloc, "TaskStates"), task)
        JS_EACH_ITEM (js_member(task.value, "Events"), event)
            task_event_fill_message(event.value);
    return true;
}
