#include "model/placement/planner.h"

#include "base/clock.h"
#include "base/id.h"
#include "model/job/job.h"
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
    Host *host = fleet_host_of(planner->fleet, alloc);
    if (host && alloc_is_staying(alloc))
        tally_add(&host->staying, -1);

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

void plan_owe_successor(Planner *planner, const Json *alloc)
{
    Json *asked = js_member(alloc, "DesiredTransition");
    js_set_bool(js_set(changes_to(planner, alloc), "DesiredTransition",
                       asked ? js_copy(asked) : json_object_new_object()),
                "ForceReschedule", true);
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

/* Only a group's first failure needs metrics. */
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

static void account(Host *host, const Json *holdings, bool staying, int sign)
{
    host_charge(host, holdings, sign);
    tally_add(&host->present, sign);
    tally_add(&host->staying, staying ? sign : 0);
}

/* Chooses a node, and ports on it, as if the last allocation had left. To all but its successor,
 * what that one holds stays taken until it has. NULL if there is no room. */
static Json *draft(Planner *planner, const Slot *slot)
{
    Host *last_host = fleet_host(planner->fleet, js_string(slot->last, "NodeID"));
    Host *holder = fleet_host_of(planner->fleet, slot->last);
    if (holder)
        account(holder, slot->last, alloc_is_staying(slot->last), -1);

    g_autoptr(Json) metrics = NULL;
    Host *host = fleet_choose(planner->fleet, wishes_for(planner, slot, last_host), &metrics);
    Json *item = NULL;
    if (host) {
        item = draft_allocation(planner->fleet, host, planner->job, planner->group,
                                g_steal_pointer(&metrics), planner->chance);
        account(host, item, true, 1);
    } else {
        record_failure(planner, metrics);
        if (!holder && !slot->host)
            planner->full_for = planner->group;
    }

    if (holder)
        account(holder, slot->last, alloc_is_staying(slot->last), 1);
    return item;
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
    const bool is_hopeless = planner->full_for == planner->group && !place.last;
    Json *item = is_hopeless ? NULL : draft(planner, &place);
    if (is_hopeless)
        record_failure(planner, NULL);
    if (!item) {
        Json *queued = js_member(planner->plan, "Queued");
        js_set_int(queued, group, js_int(queued, group) + 1);
        return NULL;
    }

    Json *alloc = js_member(js_append(placed, item), "Document");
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
