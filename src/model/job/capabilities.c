/* Holding a job to the drivers and network modes that its namespace allows. */
#include "base/text.h"
#include "model/job/job_spec.h"
#include "model/job/steps.h"

static bool lists(const Json *names, const char *name)
{
    JS_EACH_ITEM (names, item)
        if (!g_strcmp0(js_as_string(item.value), name))
            return true;
    return false;
}

/* An empty list of what is enabled allows everything. */
static bool check_use(const Json *namespace, const char *enabled, const char *disabled,
                      const char *what, const char *name, GError **error)
{
    const Json *rules = js_member(namespace, "Capabilities"), *only = js_member(rules, enabled);
    if ((!js_length(only) || lists(only, name)) && !lists(js_member(rules, disabled), name))
        return true;
    g_autofree char *excerpt = text_excerpt(name);
    return fail(error, ERR_INVALID, "used %s %s is not allowed in namespace \"%s\"", what, excerpt,
                js_string(namespace, "Name"));
}

bool job_suits_namespace(const Json *job, const Json *namespace, GError **error)
{
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group) {
        JS_EACH_ITEM (js_member(group.value, "Tasks"), task)
            if (!check_use(namespace, "EnabledTaskDrivers", "DisabledTaskDrivers", "task driver",
                           js_string(task.value, "Driver"), error))
                return false;
        JS_EACH_ITEM (js_member(group.value, "Networks"), network) {
            const char *mode = js_string(network.value, "Mode");
            if (!check_use(namespace, "EnabledNetworkModes", "DisabledNetworkModes",
                           "group network mode", *mode ? mode : "host", error))
                return false;
        }
    }
    return true;
}
