#include "app/request_policy.h"
#include "http/reply.h"
#include "http/uri.h"

#include "base/clock.h"

#include <criterion/criterion.h>

TestSuite(http, .timeout = 30);

static Request *get(const char *uri)
{
    g_autofree char *variable = g_strconcat("REQUEST_URI=", uri, NULL);
    return request_new((char *[]){variable, NULL}, NULL, NULL);
}

Test(http, a_query_is_decoded_once)
{
    g_autoptr(Request) request = get("/a%2Fb+?x=1+%2B%2541&bare&&x=2&e==");

    cr_expect_str_eq(request->path, "/a/b+");
    cr_expect_str_eq(request_param(request, "x"), "1 +%41");
    cr_expect_str_eq(request_param(request, "bare"), "");
    cr_expect_str_eq(request_param(request, "e"), "=");
    cr_expect_null(request_param(request, "absent"));
}

Test(http, a_blank_takes_one_segment_unless_it_has_dots)
{
    g_autofree char *subject = NULL;

    cr_expect_not(uri_match("/job/a/b/x", "/job/{id}/x", NULL));
    cr_expect_not(uri_match("/job/x", "/job/{id}/x", NULL));
    cr_assert(uri_match("/job/a/b/x", "/job/{id...}/x", &subject));
    cr_expect_str_eq(subject, "a/b");
}

Test(http, a_wait_is_capped_and_gets_up_to_a_sixteenth_more)
{
    const struct {
        const char *uri;
        int64_t wait;
    } cases[] = {{"/?wait=16s", 16 * SECOND},
                 {"/", 5 * MINUTE},
                 {"/?wait=0", 5 * MINUTE},
                 {"/?wait=-1s", 5 * MINUTE},
                 {"/?wait=1h", 5 * MINUTE}};

    g_random_set_seed(1);
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Request) request = get(cases[i].uri);
        int64_t least = INT64_MAX, most = 0;
        for (int round = 0; round < 200; round++) {
            RequestPolicy policy = {0};
            cr_assert(request_policy_read(&policy, request, NULL));
            least = MIN(least, policy.wait);
            most = MAX(most, policy.wait);
        }
        cr_expect(least >= cases[i].wait && most <= cases[i].wait / 16 * 17, "%s", cases[i].uri);
        cr_expect_gt(most - least, cases[i].wait / 32);
    }
}

Test(http, a_headers_value_cannot_start_another_header)
{
    g_autoptr(Reply) reply = reply_new();

    reply_header(reply, "Location", "/a\r\nX-Accel-Redirect: /b");

    cr_expect_str_eq(reply->headers->str, "Location: /a%0D%0AX-Accel-Redirect: /b\r\n");
}
