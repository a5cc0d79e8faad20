#include "model/job/node_reach.h"

#include "model/job/driver_rules.h"

static bool task_reaches_node(const Json *task)
{
    const DriverRules *driver = driver_rules_of_task(task);
    return driver && driver->reaches_node(js_member(task, "Config"));
}

bool job_reaches_node(const Json *job)
{
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        JS_EACH_ITEM (js_member(group.value, "Tasks"), task)
            if (task_reaches_node(task.value))
                return true;
    return false;
}
