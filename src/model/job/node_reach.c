#include "model/job/node_reach.h"

static bool task_reaches_node(const Json *task)
{
    return g_str_equal(js_string(task, "Driver"), "raw_exec");
}

bool job_reaches_node(const Json *job)
{
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        JS_EACH_ITEM (js_member(group.value, "Tasks"), task)
            if (task_reaches_node(task.value))
                return true;
    return false;
}
