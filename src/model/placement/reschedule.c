#include "model/placement/reschedule.h"

enum { EVENTS_KEPT_WHEN_UNLIMITED = 5 };

static bool is_recent(const Json *policy, const Json *event, int64_t now)
{
    return now - js_int(event, "RescheduleTime") < js_int(policy, "Interval");
}

static int64_t saturating_sum(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

static int64_t next_delay(const Json *policy, const Json *events, int64_t failed_at)
{
    const char *function = js_string(policy, "DelayFunction");
    const int64_t first = js_int(policy, "Delay"), most = js_int(policy, "MaxDelay");
    const size_t count = js_length(events);
    if (count == 0 || g_str_equal(function, "constant"))
        return first;

    const Json *last = js_item(events, count - 1);
    int64_t step = js_int(last, "Delay");
    if (g_str_equal(function, "fibonacci"))
        step = count > 1 ? js_int(js_item(events, count - 2), "Delay") : 0;
    const int64_t delay = saturating_sum(js_int(last, "Delay"), step);
    if (most <= 0 || delay <= most)
        return delay;

    /* One that outlived the longest delay was healthy, and starts over. */
    return failed_at - js_int(last, "RescheduleTime") > most ? first : most;
}

int64_t reschedule_delay(const Json *policy, const Json *tracker, int64_t failed_at)
{
    int64_t recent = 0;
    JS_EACH_ITEM (js_member(tracker, "Events"), event)
        recent += is_recent(policy, event.value, failed_at);
    if (!js_bool(policy, "Unlimited") && recent >= js_int(policy, "Attempts"))
        return -1;
    return MIN(next_delay(policy, js_member(tracker, "Events"), failed_at), INT64_MAX - failed_at);
}

Json *reschedule_tracker(const Json *policy, const Json *tracker, Reschedule reschedule)
{
    Json *next = js_parse("{\"Events\":[],\"LastReschedule\":\"ok\"}");
    Json *events = js_member(next, "Events");
    const Json *earlier = js_member(tracker, "Events");
    JS_EACH_ITEM (earlier, event)
        if (js_bool(policy, "Unlimited")
                ? event.position + EVENTS_KEPT_WHEN_UNLIMITED >= js_length(earlier)
                : is_recent(policy, event.value, reschedule.time))
            js_append(events, js_copy(event.value));

    Json *event = js_append(events, json_object_new_object());
    js_set_int(event, "Delay", reschedule.delay);
    js_set_string(event, "PrevAllocID", reschedule.alloc_id);
    js_set_string(event, "PrevNodeID", reschedule.node_id);
    js_set_int(event, "RescheduleTime", reschedule.time);
    return next;
}
