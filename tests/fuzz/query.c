/* Any bytes, as a URI, are either refused or give text and a policy that are safe to act on. */
#include "app/request_policy.h"
#include "base/clock.h"
#include "http/uri.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *uri = g_strndup(size ? (const char *)data : "", size);
    g_autofree char *variable = g_strconcat("REQUEST_URI=/", uri, NULL);
    g_autoptr(GError) error = NULL;
    g_autoptr(Request) request = request_new((char *[]){variable, NULL}, NULL, &error);
    RequestPolicy policy = {0};
    if (!request || !request_policy_read(&policy, request, &error)) {
        g_assert(error_status(error) < ERR_INTERNAL && g_utf8_validate(error->message, -1, NULL));
        return 0;
    }

    g_assert(g_utf8_validate(request->path, -1, NULL) && g_strv_length(request->query) % 2 == 0);
    for (char **word = request->query; *word; word++)
        g_assert(g_utf8_validate(*word, -1, NULL));
    g_assert(policy.index >= 0 && policy.wait <= 11 * MINUTE && request_page_size(request) >= 0);

    g_autofree char *subject = NULL;
    if (uri_match(request->path, "/v1/job/{id...}/allocations", &subject))
        g_assert(g_utf8_validate(subject, -1, NULL));
    g_free(uri_without_doubled_slashes(request->uri));
    return 0;
}
