#include "fixture.h"
#include "ingest/json_digest.h"

SUITE(fingerprint);

static bool alike(const char *one, const char *other)
{
    const Digest a = json_digest(one), b = json_digest(other);
    return g_str_equal(a.hex, b.hex);
}

Test(fingerprint, the_order_of_members_does_not_count)
{
    cr_expect(alike("{\"a\":[{\"x\":1,\"y\":2}],\"b\":0}", "{\"b\":0,\"a\":[{\"y\":2,\"x\":1}]}"));
}

Test(fingerprint, nor_does_white_space)
{
    cr_expect(alike(" { \"a\" : [ 1 , { } , \"\\\" \" ] }\n", "{\"a\":[1,{},\"\\\" \"]}"));
}

Test(fingerprint, the_order_of_members_that_may_be_one_does)
{
    cr_expect_not(alike("{\"a\":1,\"a\":2}", "{\"a\":2,\"a\":1}"));
    cr_expect_not(alike("{\"a\":1,\"A\":2}", "{\"A\":2,\"a\":1}"));
    cr_expect_not(alike("{\"a\":1,\"\\u0061\":2}", "{\"\\u0061\":2,\"a\":1}"));
}

Test(fingerprint, a_member_is_found_only_where_no_other_may_stand_for_it)
{
    JsonMember found;
    cr_assert(json_digest_member("{\"a\":{\"Job\":\"}\"}, \"Job\" : [1],\"z\":2}", "Job", &found));
    cr_expect_str_eq(found.start, "[1],\"z\":2}");
    cr_expect_str_eq(found.end, ",\"z\":2}");
    const Digest alone = json_digest("[1]");
    cr_expect_str_eq(found.digest.hex, alone.hex);

    static const char *const others[] = {"{}", "{\"job\":1}", "{\"Job\":1,\"Job\":2}",
                                         "{\"Job\":1,\"JOB\":2}", "{\"Job\":1,\"\\u004aob\":2}"};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        cr_expect_not(json_digest_member(others[i], "Job", &found), "%s", others[i]);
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
