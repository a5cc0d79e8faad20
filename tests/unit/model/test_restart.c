#include "base/clock.h"
#include "fixture.h"
#include "model/task/restart.h"

SUITE(restart);

#define START (1000000 * SECOND)

static Restart decide(const char *type, const char *task_text, TaskEnd end, RestartWindow *window,
                      int64_t now, double jitter)
{
    g_autofree char *text = g_strdelimit(g_strdup(task_text), "'", '"');
    g_autoptr(Json) task = js_parse(text), job = json_object_new_object();
    cr_assert_not_null(task, "%s", text);
    js_set_string(job, "Type", type);
    return restart_decide(job, task, end, window, now, jitter);
}

/* In ten minutes, four seconds apart. */
#define POLICY(attempts, mode)                                                                     \
    "'RestartPolicy':{'Attempts':" #attempts ",'Interval':600000000000,'Delay':4000000000,"        \
    "'Mode':'" mode "'}"
#define TASK(attempts, mode) "{" POLICY(attempts, mode) "}"
#define HOOKED(hook, sidecar)                                                                      \
    "{'Lifecycle':{'Hook':'" hook "','Sidecar':" #sidecar "}," POLICY(1, "fail") "}"

Test(restart, success_is_the_end_only_of_a_task_that_is_meant_to_end)
{
    static const struct {
        const char *type, *task;
        bool is_done;
    } cases[] = {
        {"batch", TASK(1, "fail"), true},
        {"batch", TASK(0, "fail"), true},
        {"service", TASK(1, "fail"), false},
        {"system", TASK(1, "fail"), false},
        {"service", HOOKED("prestart", false), true},
        {"service", HOOKED("poststart", false), true},
        {"service", HOOKED("poststop", true), true},
        {"batch", HOOKED("prestart", true), false},
        {"batch", HOOKED("poststart", true), false},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const Restart restart =
            decide(cases[i].type, cases[i].task, END_SUCCESS, &(RestartWindow){0}, START, 0);
        cr_expect_eq(restart.verdict, cases[i].is_done ? RESTART_DONE : RESTART_AGAIN, "%zu", i);
    }
}

Test(restart, no_attempts_and_a_hopeless_start_fail_at_once)
{
    RestartWindow window = {0};
    const Restart none = decide("service", TASK(0, "delay"), END_SUCCESS, &window, START, 0);
    cr_expect_eq(none.verdict, RESTART_FAILED);
    EXPECT_TEXT(none.reason, "Policy allows no restarts");

    const Restart hopeless = decide("batch", TASK(3, "delay"), END_HOPELESS, &window, START, 0);
    cr_expect_eq(hopeless.verdict, RESTART_FAILED);
    EXPECT_TEXT(hopeless.reason, "Error was unrecoverable");
}

Test(restart, jitter_adds_up_to_a_quarter_of_the_delay)
{
    RestartWindow window = {0};
    cr_expect_eq(decide("batch", TASK(2, "fail"), END_FAILURE, &window, START, 0).delay,
                 4 * SECOND);
    cr_expect_eq(decide("batch", TASK(2, "fail"), END_FAILURE, &window, START, 1).delay,
                 5 * SECOND);
}

Test(restart, mode_fail_gives_up_when_the_attempts_are_spent)
{
    RestartWindow window = {0};
    for (int i = 0; i < 2; i++) {
        const Restart again = decide("batch", TASK(2, "fail"), END_FAILURE, &window, START + i, 0);
        cr_expect_eq(again.verdict, RESTART_AGAIN);
        EXPECT_TEXT(again.reason, "Restart within policy");
    }
    const Restart last =
        decide("batch", TASK(2, "fail"), END_FAILURE, &window, START + 600 * SECOND - 1, 0);
    cr_expect_eq(last.verdict, RESTART_FAILED);
    EXPECT_TEXT(last.reason, "Exceeded allowed attempts 2 in interval 10m0s and mode is \"fail\"");
}

Test(restart, mode_delay_waits_for_the_end_of_the_interval)
{
    RestartWindow window = {START, 2};
    const Restart restart =
        decide("service", TASK(2, "delay"), END_FAILURE, &window, START + 100 * SECOND, 1);
    cr_expect_eq(restart.verdict, RESTART_AGAIN);
    cr_expect_eq(restart.delay, 500 * SECOND);
    EXPECT_TEXT(restart.reason, "Exceeded allowed attempts, applying a delay");
}

Test(restart, a_new_interval_has_new_attempts)
{
    RestartWindow window = {START, 2};
    const int64_t now = START + 600 * SECOND;
    cr_expect_eq(decide("batch", TASK(2, "fail"), END_FAILURE, &window, now, 0).verdict,
                 RESTART_AGAIN);
    cr_expect_eq(window.start, now);
    cr_expect_eq(window.count, 1);
}

Test(restart, a_restart_comes_at_least_a_second_after_the_one_before)
{
    cr_expect_eq(restart_pace(0, 0, START), 0);
    cr_expect_eq(restart_pace(0, START, START + 300 * MILLISECOND), 700 * MILLISECOND);
    cr_expect_eq(restart_pace(0, START, START + 2 * SECOND), 0);
    cr_expect_eq(restart_pace(5 * SECOND, START, START), 5 * SECOND);
    cr_expect_eq(restart_pace(0, START + 3600 * SECOND, START), SECOND);
}
