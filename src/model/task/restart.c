#include "model/task/restart.h"

#include "base/clock.h"

#include <inttypes.h>

static bool is_meant_to_end(const Json *job, const Json *task)
{
    const Json *lifecycle = js_member(task, "Lifecycle");
    if (!lifecycle)
        return g_str_equal(js_string(job, "Type"), "batch");
    return !js_bool(lifecycle, "Sidecar") || g_str_equal(js_string(lifecycle, "Hook"), "poststop");
}

Restart restart_decide(const Json *job, const Json *task, TaskEnd end, RestartWindow *window,
                       int64_t now, double jitter)
{
    const Json *policy = js_member(task, "RestartPolicy");
    const int64_t attempts = js_int(policy, "Attempts"), interval = js_int(policy, "Interval");
    const int64_t delay = js_int(policy, "Delay");
    if (end == END_SUCCESS && is_meant_to_end(job, task))
        return (Restart){RESTART_DONE};
    if (attempts == 0)
        return (Restart){RESTART_FAILED, .reason = "Policy allows no restarts"};
    if (end == END_HOPELESS)
        return (Restart){RESTART_FAILED, .reason = "Error was unrecoverable"};

    if (now - window->start >= interval)
        *window = (RestartWindow){.start = now};
    if (++window->count <= attempts)
        return (Restart){RESTART_AGAIN, delay + (int64_t)(jitter * (double)delay / 4),
                         "Restart within policy"};
    if (g_str_equal(js_string(policy, "Mode"), "delay"))
        return (Restart){RESTART_AGAIN, window->start + interval - now,
                         "Exceeded allowed attempts, applying a delay"};

    Restart failure = {RESTART_FAILED};
    g_autofree char *span = duration_format(interval);
    g_snprintf(failure.reason, sizeof failure.reason,
               "Exceeded allowed attempts %" PRId64 " in interval %s and mode is \"fail\"",
               attempts, span);
    return failure;
}

/* The clock may have been set back since. */
int64_t restart_pace(int64_t delay, int64_t previous, int64_t now)
{
    return MAX(delay, MIN(previous + SECOND - now, SECOND));
}
