#include "ingest/record_source.h"

#include "model/alloc/alloc.h"
#include "model/schema/keys.h"
#include "model/schema/shape.h"

#include <math.h>

/* What a stub has that a whole allocation does not. */
static const Shape stub_shape = {
    SHAPE_RECORD,
    .members = (const ShapeMember[]){{"JobType", &(const Shape){SHAPE_STRING}},
                                     {"JobVersion", &(const Shape){SHAPE_UNSIGNED, .bits = 64}},
                                     {0}}};

/* Whether no tool that keeps numbers as doubles could have written this time. Of its 19 digits
 * such a tool writes 16, 17 or all, rounded from the double. */
static bool is_exact(int64_t time)
{
    const long double gap = fabsl((long double)time - (double)time);
    return gap > 0 && time % 1000 != 0 && (time % 100 != 0 || gap > 50);
}

static bool has_exact_time(const Json *alloc)
{
    JS_EACH_MEMBER (js_member(alloc, "TaskStates"), task)
        JS_EACH_ITEM (js_member(task.value, "Events"), event)
            if (is_exact(js_int(event.value, "Time")))
                return true;
    return is_exact(js_int(alloc, "CreateTime")) || is_exact(js_int(alloc, "ModifyTime")) ||
           is_exact(js_int(js_member(alloc, "Job"), "SubmitTime"));
}

static void drop_cli_members(Json *alloc)
{
    if (!js_length(js_member(alloc, "Services")))
        js_remove(alloc, "Services");
    JS_EACH_MEMBER (js_member(alloc, "TaskStates"), task)
        JS_EACH_ITEM (js_member(task.value, "Events"), event)
            if (!js_int(event.value, "DiskSize"))
                js_remove(event.value, "DiskSize");
}

/* The stubs of old releases lack JobType and JobVersion, and are known by what else they lack. */
static bool is_stub(const Json *alloc)
{
    static const char *const whole_only[] = {
        "AllocModifyIndex", "DeploymentID",    "Metrics",       "PreviousAllocation",
        "Resources",        "SharedResources", "TaskResources", "Services"};

    if (js_member(alloc, "Job"))
        return false;
    if (js_has(alloc, "JobType") || js_has(alloc, "JobVersion"))
        return true;
    for (size_t i = 0; i < G_N_ELEMENTS(whole_only); i++)
        if (js_has(alloc, whole_only[i]))
            return false;
    return true;
}

bool record_source_normalize(Json *alloc, RecordSource *source, GError **error)
{
    if (!shape_check(&stub_shape, alloc, error) || !key_check_index(alloc, "JobVersion", error))
        return false;
    source->stub = is_stub(alloc);
    source->cli = source->stub ? !js_has(alloc, "DesiredTransition") : js_has(alloc, "Services");

    if (!alloc_normalize(alloc, error))
        return false;
    source->exact = has_exact_time(alloc);
    if (source->cli)
        drop_cli_members(alloc);
    return true;
}
