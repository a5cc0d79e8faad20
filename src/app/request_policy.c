#include "app/request_policy.h"

#include "base/clock.h"
#include "base/text.h"

#define MAX_WAIT (5 * MINUTE)

enum { JITTER_SHARE = 16 };

static bool parse_page_size(const Request *request, int64_t *size)
{
    return g_ascii_string_to_signed(request_text(request, "per_page", "0"), 10, 0, INT32_MAX, size,
                                    NULL);
}

bool request_policy_read(RequestPolicy *policy, const Request *request, GError **error)
{
    bool stale = false;
    if (!text_to_bool(request_text(request, "stale", "true"), &stale))
        return fail(error, ERR_INVALID,
                    "Expect `true` or `false` for `stale` query string parameter");

    int64_t size = 0;
    if (!parse_page_size(request, &size))
        return fail(error, ERR_INVALID, "Expect a number for `per_page` query string parameter");

    int64_t wait = 0;
    if (!duration_parse(request_text(request, "wait", "0"), &wait))
        return fail(error, ERR_INVALID, "Invalid wait time");
    if (wait <= 0 || wait > MAX_WAIT)
        wait = MAX_WAIT;

    guint64 index = 0;
    if (!g_ascii_string_to_unsigned(request_text(request, "index", "0"), 10, 0, UINT64_MAX, &index,
                                    NULL))
        return fail(error, ERR_INVALID, "Invalid index");

    policy->read = true;
    policy->stale = stale && request_param(request, "stale");
    policy->index = (int64_t)MIN(index, INT64_MAX);
    policy->wait = wait + (int64_t)(g_random_double() * (double)wait / JITTER_SHARE);
    return true;
}

int32_t request_page_size(const Request *request)
{
    int64_t size = 0;
    return parse_page_size(request, &size) ? (int32_t)size : 0;
}
