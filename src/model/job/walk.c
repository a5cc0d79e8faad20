#include "model/job/walk.h"

#include "base/text.h"

bool job_is(const Json *job, const char *type)
{
    return g_str_equal(js_string(job, "Type"), type);
}

void part_fault(const JobPart *part, const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    g_autofree char *text = g_strdup_vprintf(format, rest);
    va_end(rest);
    validation_errors_add(part->faults, "%s%s%s", part->place, *part->place ? ": " : "", text);
}

void job_walk(Json *job, ValidationErrors *faults, void (*visit)(const JobPart *part))
{
    visit(&(JobPart){job, NULL, NULL, job, "", faults});
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group) {
        g_autofree char *group_name = text_excerpt(js_string(group.value, "Name"));
        g_autofree char *place = g_strconcat("group ", group_name, NULL);
        visit(&(JobPart){job, group.value, NULL, group.value, place, faults});
        JS_EACH_ITEM (js_member(group.value, "Tasks"), task) {
            g_autofree char *name = text_excerpt(js_string(task.value, "Name"));
            g_autofree char *inner = g_strconcat(place, ", task ", name, NULL);
            visit(&(JobPart){job, group.value, task.value, task.value, inner, faults});
        }
    }
}
