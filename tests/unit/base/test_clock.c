#include "base/clock.h"
#include "fixture.h"

SUITE(clock);

/* Of every magnitude, and often round. */
static int64_t random_int(GRand *random)
{
    const int64_t bits = (int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random));
    const int64_t number = bits >> g_rand_int_range(random, 0, 63);
    return g_rand_boolean(random) ? number : number / MILLISECOND * MILLISECOND;
}

Test(clock, a_time_has_only_the_decimals_it_needs)
{
    EXPECT_NEW_TEXT(clock_format(0), "1970-01-01T00:00:00Z");
    EXPECT_NEW_TEXT(clock_format(1700000000 * SECOND + 50 * MILLISECOND),
                    "2023-11-14T22:13:20.05Z");
    EXPECT_NEW_TEXT(clock_format(1), "1970-01-01T00:00:00.000000001Z");
    EXPECT_NEW_TEXT(clock_format(-1), "1969-12-31T23:59:59.999999999Z");
}

Test(clock, a_time_may_have_any_offset_and_saturates)
{
    static const struct {
        const char *text;
        int64_t time;
    } cases[] = {{"1970-01-01T01:30:00+01:30", 0},
                 {"1969-12-31T19:00:00.25-05:00", 250 * MILLISECOND},
                 {"1970-01-01T00:00:00.0000000019Z", 1},
                 {"0001-01-01T00:00:00Z", INT64_MIN},
                 {"9999-12-31T23:59:59Z", INT64_MAX}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t time = -1;
        cr_expect(clock_parse(cases[i].text, &time) && time == cases[i].time, "%s", cases[i].text);
    }
}

Test(clock, what_is_not_rfc_3339_is_refused)
{
    static const char *const texts[] = {"",
                                        "2023-11-14",
                                        "2023-11-14 22:13:20Z",
                                        "2023-11-14T22:13:20",
                                        "2023-11-14T22:13:20.Z",
                                        "2023-02-30T00:00:00Z",
                                        "2023-11-14T24:00:00Z",
                                        "2023-11-14T22:13:20+0100",
                                        "2023-11-14T22:13:20Zx"};
    int64_t time = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        cr_expect_not(clock_parse(texts[i], &time), "%s", texts[i]);
}

Test(clock, a_duration_is_written_as_go_writes_it)
{
    EXPECT_NEW_TEXT(duration_format(0), "0s");
    EXPECT_NEW_TEXT(duration_format(999), "999ns");
    EXPECT_NEW_TEXT(duration_format(1500), "1.5µs");
    EXPECT_NEW_TEXT(duration_format(-20 * MILLISECOND), "-20ms");
    EXPECT_NEW_TEXT(duration_format(1168825711), "1.168825711s");
    EXPECT_NEW_TEXT(duration_format(10 * MINUTE), "10m0s");
    EXPECT_NEW_TEXT(duration_format(HOUR + MILLISECOND), "1h0m0.001s");
    EXPECT_NEW_TEXT(duration_format(INT64_MIN), "-2562047h47m16.854775808s");
}

Test(clock, a_duration_is_a_sum_of_terms)
{
    static const struct {
        const char *text;
        int64_t duration;
    } cases[] = {
        {"0", 0},        {"+5s", 5 * SECOND},     {"1h30m", 90 * MINUTE}, {".5m", 30 * SECOND},
        {"1.s", SECOND}, {"-1.5h", -90 * MINUTE}, {"2us3µs4μs", 9000},    {"1ms1ns", 1000001}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        int64_t duration = -1;
        cr_expect(duration_parse(cases[i].text, &duration) && duration == cases[i].duration, "%s",
                  cases[i].text);
    }
}

Test(clock, a_duration_needs_units_and_must_fit)
{
    static const char *const texts[] = {"",
                                        "-",
                                        "5",
                                        "s",
                                        ".s",
                                        "1d",
                                        "1 s",
                                        "1s ",
                                        "1e3s",
                                        "--1s",
                                        "2562048h",
                                        "2562047h1h",
                                        "99999999999999999999ns"};
    int64_t duration = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        cr_expect_not(duration_parse(texts[i], &duration), "%s", texts[i]);
}

Test(clock, any_time_or_duration_reads_back_exactly)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (int i = 0; i < 2000; i++) {
        const int64_t number = i ? random_int(random) : INT64_MAX;
        g_autofree char *time = clock_format(number);
        g_autofree char *duration = duration_format(number);
        int64_t read = 0;
        cr_assert(clock_parse(time, &read) && read == number, "%s", time);
        cr_assert(duration_parse(duration, &read) && read == number, "%s", duration);
    }
}
