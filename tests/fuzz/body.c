/* Any bytes, as a request's body, are either refused or give JSON that can be stored; and as a
 * job, either that or a list of faults. */
#include "http/request.h"
#include "model/job/job_spec.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_verdict(Json *accepted, const GError *error)
{
    if (accepted)
        g_assert(!error && g_utf8_validate(js_text(accepted), -1, NULL));
    else
        g_assert(error_status(error) < ERR_INTERNAL && g_utf8_validate(error->message, -1, NULL));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new(data, size);
    g_autoptr(GError) error = NULL;
    g_autoptr(Json) body = request_json(&(Request){.body = bytes}, &error);
    check_verdict(body, error);
    if (!body || !js_is_object(js_member(body, "Job")))
        return 0;

    g_auto(ValidationErrors) warnings = {0};
    g_autoptr(Json) job =
        job_from_request(js_member(body, "Job"), "default", "global", &warnings, &error);
    check_verdict(job, error);
    return 0;
}
