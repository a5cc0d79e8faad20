#include "model/job/job_spec.h"

#include "base/text.h"
#include "model/job/steps.h"
#include "model/schema/shapes.h"

static void warn_of_unknown(const char *name, void *warnings)
{
    g_autofree char *excerpt = text_excerpt(name);
    validation_errors_add(warnings, "the member %s is unknown, and has no effect", excerpt);
}

Json *job_from_request(Json *given, const char *namespace, const char *region,
                       ValidationErrors *warnings, GError **error)
{
    g_auto(ValidationErrors) faults = {0};
    if (!shape_check(&job_request_shape, given, error) || !shape_check(&job_shape, given, error)) {
        fail_within(error, "Job");
        return NULL;
    }
    if (!job_check_size(given, &faults) && !validation_errors_none(&faults, "invalid job", error))
        return NULL;

    const char *wanted = js_string(given, "Region");
    if (*wanted && !g_str_equal(wanted, region) && !g_str_equal(wanted, "global")) {
        g_autofree char *excerpt = text_excerpt(wanted);
        validation_errors_add(&faults, "No path to region %s", excerpt);
    }
    js_set_string(given, "Region", region);
    js_set_string(given, "Namespace", namespace);
    if (!job_check_cost(given, error))
        return NULL;
    job_apply_defaults(given);
    shape_find_unknown(&job_shape, given, warn_of_unknown, warnings);

    g_autoptr(Json) job = shape_complete(&job_shape, given);
    job_check_support(job, &faults, warnings);
    job_validate(job, &faults);
    if (!validation_errors_none(&faults, "invalid job", error))
        return NULL;
    job_add_implied_constraints(job);
    return g_steal_pointer(&job);
}
