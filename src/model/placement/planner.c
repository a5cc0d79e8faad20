#include "model/placement/planner.h"

#include "base/clock.h"
#include "base/id.h"
#include "model/job.h"
#include "model/placement/draft.h"

#include <inttypes.h>

/* Every other write waits while a plan is stored. */
enum { MOST_PLACED = 250 };

Json *plan_new(void)
{
    return js_parse("{\"Changes\":{},\"Refreshed\":[],\"Placed\":[],\"Followups\":[],"
                    "\"Failed\":{},\"Queued\":{},\"Unfinished\":false}");
}

static Json *changes_to(Planner *planner, const Json *alloc)
{
    Json *changes = js_member(planner->plan, "Changes");
    Json *own = js_member(changes, js_string(alloc, "ID"));
    return own ? own : js_set(changes, js_string(alloc, "ID"), json_object_new_object());
}

void plan_stop(Planner *planner, const Json *alloc, const char *why)
{
    Json *changes = changes_to(planner, alloc);
    js_set_string(changes, "DesiredStatus", "stop");
    if (why)
        js_set_string(changes, "DesiredDescription", why);
}

void plan_refresh(Planner *planner, const Json *alloc)
{
    js_append(js_member(planner->plan, "Refreshed"),
              json_object_new_string(js_string(alloc, "ID")));
}

void plan_follow_up(Planner *planner, const Json *alloc, int64_t time)
{
    const Id id = id_random();
    g_autofree char *until = clock_format(time);
    Json *eval = js_append(js_member(planner->plan, "Followups"), json_object_new_object());
    js_set_string(eval, "ID", id.text);
    js_set_string(eval, "WaitUntil", until);
    js_set_string(changes_to(planner, alloc), "FollowupEvalID", id.text);
}

static void record_failure(Planner *planner, Json *metrics)
{
    const char *group = js_string(planner->group, "Name");
    Json *failed = js_member(planner->plan, "Failed");
    Json *first = js_member(failed, group);
    if (first)
        js_set_int(first, "CoalescedFailures", js_int(first, "CoalescedFailures") + 1);
    else
        js_set(failed, group, json_object_get(metrics));
}

void plan_fail(Planner *planner)
{
    g_autoptr(Json) metrics = NULL;
    fleet_choose(planner->fleet, (Wishes){0}, &metrics);
    record_failure(planner, metrics);
}

static Wishes wishes_for(const Planner *planner, const Slot *slot, const Host *last_host)
{
    const Json *disk = js_member(planner->group, "EphemeralDisk");
    const bool failed = g_str_equal(js_string(slot->last, "ClientStatus"), "failed");
    const bool sticky = js_bool(disk, "Sticky") || js_bool(disk, "Migrate");
    return (Wishes){.only = slot->host,
                    .preferred = sticky && !failed ? last_host : NULL,
                    .avoided = failed ? last_host : NULL};
}

/* Chooses as if the last allocation had left. To all but its successor, what that one holds
 * stays taken until it has. */
static Host *choose(Planner *planner, const Slot *slot, Json **metrics)
{
    Host *last_host = fleet_host(planner->fleet, js_string(slot->last, "NodeID"));
    const bool holds = last_host && !status_has_finished(js_string(slot->last, "ClientStatus"));
    const bool counts = holds && alloc_is_live(slot->last);
    if (holds)
        host_charge(last_host, slot->last, -1);
    if (counts)
        host_count(last_host, -1);

    Host *host = fleet_choose(planner->fleet, wishes_for(planner, slot, last_host), metrics);
    if (holds)
        host_charge(last_host, slot->last, 1);
    if (counts && !host)
        host_count(last_host, 1);
    return host;
}

Json *plan_place(Planner *planner, const Slot *slot, bool linked)
{
    Json *placed = js_member(planner->plan, "Placed");
    if (js_length(placed) == MOST_PLACED) {
        js_set_bool(planner->plan, "Unfinished", true);
        return NULL;
    }

    const char *group = js_string(planner->group, "Name");
    const Slot place = {slot->number, slot->host, linked ? slot->last : NULL};
    g_autoptr(Json) metrics = NULL;
    Host *host = choose(planner, &place, &metrics);
    if (!host) {
        Json *queued = js_member(planner->plan, "Queued");
        js_set_int(queued, group, js_int(queued, group) + 1);
        record_failure(planner, metrics);
        return NULL;
    }

    Json *item =
        js_append(placed, draft_allocation(planner->fleet, host, planner->job, planner->group,
                                           g_steal_pointer(&metrics), planner->chance));
    host_charge(host, item, 1);
    host_count(host, 1);

    Json *alloc = js_member(item, "Document");
    g_autofree char *name =
        g_strdup_printf("%s.%s[%" PRId64 "]", js_string(planner->job, "ID"), group, slot->number);
    js_set_string(alloc, "Name", name);
    js_set_string(alloc, "EvalID", js_string(planner->situation, "EvalID"));
    if (place.last) {
        js_set_string(alloc, "PreviousAllocation", js_string(place.last, "ID"));
        js_set_string(changes_to(planner, place.last), "NextAllocation", js_string(alloc, "ID"));
    }
    return alloc;
}
