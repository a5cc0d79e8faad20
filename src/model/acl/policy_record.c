#include "model/acl/policy_record.h"

#include "base/text.h"
#include "model/acl/policy.h"
#include "model/hcl/hcl.h"
#include "model/schema/keys.h"
#include "model/schema/validation_errors.h"

#include <string.h>

enum { MAX_DESCRIPTION_BYTES = 256 };

static void check_job_acl(const Json *job_acl, ValidationErrors *faults)
{
    if (*js_string(job_acl, "JobID") && !*js_string(job_acl, "Namespace"))
        validation_errors_add(faults, "namespace must be set to set job ID");
    if (*js_string(job_acl, "Group") && !*js_string(job_acl, "JobID"))
        validation_errors_add(faults, "job ID must be set to set group");
    if (*js_string(job_acl, "Task") && !*js_string(job_acl, "Group"))
        validation_errors_add(faults, "group must be set to set task");
    JS_EACH_MEMBER (job_acl, part)
        if (strlen(js_as_string(part.value)) > KEY_MAX_BYTES)
            validation_errors_add(faults, "JobACL.%s longer than %d", part.name, KEY_MAX_BYTES);
}

bool policy_record_check(const Json *record, GError **error)
{
    g_auto(ValidationErrors) faults = {0};
    if (!key_is_name(js_string(record, "Name"))) {
        g_autofree char *name = text_bare_excerpt(js_string(record, "Name"));
        validation_errors_add(&faults, "invalid name '%s'", name);
    }

    g_autoptr(GError) fault = NULL;
    const char *rules = js_string(record, "Rules");
    g_autoptr(Policy) policy = hcl_check_count(rules, &fault) ? policy_parse(rules, &fault) : NULL;
    if (!policy)
        validation_errors_add(&faults, "failed to parse rules: %s", fault->message);

    if (strlen(js_string(record, "Description")) > MAX_DESCRIPTION_BYTES)
        validation_errors_add(&faults, "description longer than %d", MAX_DESCRIPTION_BYTES);
    check_job_acl(js_member(record, "JobACL"), &faults);
    return validation_errors_none(&faults, "policy 0 invalid", error);
}
