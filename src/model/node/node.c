#include "model/node/node.h"

#include "base/error.h"
#include "model/job/job.h"
#include "model/schema/keys.h"
#include "model/schema/shapes.h"

#include <string.h>

enum { MAX_NODE_BYTES = 256 << 10 };
#define MAX_AMOUNT (INT64_C(1) << 40)

static int64_t amount(const Json *node, const char *kind, const char *unit)
{
    return js_int(js_member(js_member(node, "NodeResources"), kind), unit);
}

static bool check_description(Json *node, GError **error)
{
    const Json *resources = js_member(node, "NodeResources");
    const int64_t cpu = amount(node, "Cpu", "CpuShares");
    const int64_t memory = amount(node, "Memory", "MemoryMB");
    const int64_t least = js_int(resources, "MinDynamicPort");
    const int64_t most = js_int(resources, "MaxDynamicPort");
    if (strlen(js_text(node)) > MAX_NODE_BYTES)
        return fail(error, ERR_INVALID, "the node is over the limit of 256 KiB");
    if (MIN(cpu, memory) < 0 || MAX(cpu, memory) > MAX_AMOUNT)
        return fail(error, ERR_INVALID, "the node's CPU or memory is out of range");
    if (least < 1 || least > most || most > UINT16_MAX)
        return fail(error, ERR_INVALID, "the node's dynamic ports are not a range of ports");
    return key_require(node, "ID", error) && key_check_id(node, "ID", error) &&
           key_require(node, "Name", error) && key_require(node, "Datacenter", error) &&
           key_require(node, "NodePool", error);
}

Json *node_from_description(Json *given, GError **error)
{
    static const char *const decided[] = {
        "SecretID", "HTTPAddr", "Drain",     "DrainStrategy",     "LastDrain",
        "Events",   "Reserved", "Resources", "ReservedResources", "HostVolumes"};
    if (!check_description(given, error))
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(decided); i++)
        js_remove(given, decided[i]);

    Json *node = shape_complete(&node_shape, given);
    js_set_string(node, "Status", "ready");
    js_set_string(node, "SchedulingEligibility", "eligible");

    /* The older form, without which the CLI of 1.6 crashes. */
    Json *old = js_member(node, "Resources");
    js_set_int(old, "CPU", amount(node, "Cpu", "CpuShares"));
    js_set_int(old, "MemoryMB", amount(node, "Memory", "MemoryMB"));
    js_set_int(old, "DiskMB", amount(node, "Disk", "DiskMB"));
    return node;
}

bool node_check_update(Json *update, GError **error)
{
    const char *status = js_string(update, "ClientStatus");
    if (!key_require(update, "ID", error) || !key_check_id(update, "ID", error))
        return false;
    if (!g_str_equal(status, "pending") && !g_str_equal(status, "running") &&
        !g_str_equal(status, "complete") && !g_str_equal(status, "failed"))
        return fail(error, ERR_INVALID,
                    "ClientStatus must be pending, running, complete or failed");

    /* Nomad reads this member, and never prints it. */
    JS_EACH_MEMBER (js_member(update, "TaskStates"), task)
        JS_EACH_ITEM (js_member(task.value, "Events"), event)
            js_remove(event.value, "DiskSize");

    g_autofree char *prefix = g_strconcat("_nomad-task-", js_string(update, "ID"), "-", NULL);
    JS_EACH_ITEM (js_member(update, "Services"), service) {
        if (!g_str_has_prefix(js_string(service.value, "ID"), prefix))
            return fail(error, ERR_INVALID, "a service's ID must start with %s", prefix);
        if (!key_check_text(service.value, "ID", error) ||
            !key_require(service.value, "ServiceName", error) ||
            !key_check_text(service.value, "ServiceName", error))
            return fail_within(error, "Services[%zu]", service.position);
    }
    return true;
}
