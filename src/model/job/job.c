#include "model/job/job.h"

#include <string.h>

static Json *named(const Json *list, const char *name)
{
    JS_EACH_ITEM (list, item)
        if (g_str_equal(js_string(item.value, "Name"), name))
            return item.value;
    return NULL;
}

Json *job_group(const Json *job, const char *name)
{
    return named(js_member(job, "TaskGroups"), name);
}

Json *group_task(const Json *group, const char *name)
{
    return named(js_member(group, "Tasks"), name);
}

Json *group_port(const Json *group, const char *label)
{
    static const char *const kinds[] = {"ReservedPorts", "DynamicPorts"};
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++)
        JS_EACH_ITEM (js_member(js_item(js_member(group, "Networks"), 0), kinds[i]), port)
            if (g_str_equal(js_string(port.value, "Label"), label))
                return port.value;
    return NULL;
}

bool path_stays_inside(const char *path)
{
    g_auto(GStrv) parts = g_strsplit(path, "/", -1);
    return *path && *path != '/' && !g_str_has_suffix(path, "/") &&
           !g_strv_contains((const char *const *)parts, "..");
}

char *task_payload_path(const Json *task)
{
    const char *file = js_string(js_member(task, "DispatchPayload"), "File");
    if (!*file)
        return NULL;
    g_autofree char *directory = g_strconcat("/", js_string(task, "Name"), "/", NULL);
    g_autofree char *whole = g_strconcat(directory, "local/", file, NULL);
    g_autofree char *clean = g_canonicalize_filename(whole, "/");
    return g_strdup(clean + (g_str_has_prefix(clean, directory) ? strlen(directory) : 0));
}

Json *alloc_group(const Json *alloc)
{
    return job_group(js_member(alloc, "Job"), js_string(alloc, "TaskGroup"));
}

Json *alloc_ports(const Json *alloc)
{
    return js_member(js_member(js_member(alloc, "AllocatedResources"), "Shared"), "Ports");
}

int64_t alloc_number(const Json *alloc)
{
    const char *bracket = strrchr(js_string(alloc, "Name"), '[');
    return bracket ? g_ascii_strtoll(bracket + 1, NULL, 10) : 0;
}

bool alloc_is_live(const Json *alloc)
{
    return g_str_equal(js_string(alloc, "DesiredStatus"), "run") &&
           !status_has_finished(js_string(alloc, "ClientStatus"));
}

bool status_has_finished(const char *client_status)
{
    static const char *const finished[] = {"complete", "failed", "lost", NULL};
    return g_strv_contains(finished, client_status);
}
