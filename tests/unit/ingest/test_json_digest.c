#include "fixture.h"
#include "ingest/json_digest.h"

SUITE(fingerprint);

static bool alike(const char *one, const char *other)
{
    g_autoptr(Json) first = js_parse(one);
    g_autoptr(Json) second = js_parse(other);
    const Digest a = json_digest(first), b = json_digest(second);
    return g_str_equal(a.hex, b.hex);
}

Test(fingerprint, the_order_of_members_does_not_count)
{
    cr_expect(alike("{\"a\":[{\"x\":1,\"y\":2}],\"b\":0}", "{\"b\":0,\"a\":[{\"y\":2,\"x\":1}]}"));
}

Test(fingerprint, everything_else_does)
{
    static const char *const values[] = {"[]",
                                         "{}",
                                         "[null]",
                                         "[0]",
                                         "[false]",
                                         "[true]",
                                         "[1]",
                                         "[-1]",
                                         "[-2]",
                                         "[\"1\"]",
                                         "[1.5]",
                                         "[\"1.5\"]",
                                         "[1,2]",
                                         "[2,1]",
                                         "[[1],2]",
                                         "[[1,2]]",
                                         "[\"\"]",
                                         "{\"a\":\"b\"}",
                                         "{\"ab\":\"\"}",
                                         "[18446744073709551615]",
                                         "[18446744073709551614]"};
    for (size_t i = 0; i < G_N_ELEMENTS(values); i++)
        for (size_t j = 0; j < i; j++)
            cr_expect_not(alike(values[i], values[j]), "%s and %s", values[i], values[j]);
}
