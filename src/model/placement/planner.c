#include "model/placement/planner.h"

#include "base/clock.h"
#include "base/id.h"
#include "model/job/job.h"
#include "model/placement/draft.h"

#include <inttypes.h>

/* Every other write waits while a plan is stored. */
enum { MOST_PLACED = 250 };

static Json *changes_to(Planner *planner, const Json *alloc)
{
    Json *changes = planner->plan.changes;
    Json *own = js_member(changes, js_string(alloc, "ID"));
    return own ? own : js_set(changes, js_string(alloc, "ID"), json_object_new_object());
}

void planner_stop(Planner *planner, const Json *alloc, const char *why)
{
    Host *host = fleet_host_of(planner->fleet, alloc);
    if (host && alloc_is_staying(alloc))
        tally_add(&host->staying, -1);

    Json *changes = changes_to(planner, alloc);
    js_set_string(changes, "DesiredStatus", "stop");
    if (why)
        js_set_string(changes, "DesiredDescription", why);
}

void planner_refresh(Planner *planner, const Json *alloc)
{
    char *id = g_strdup(js_string(alloc, "ID"));
    g_array_append_val(planner->plan.refreshed, id);
}

void planner_owe_successor(Planner *planner, const Json *alloc)
{
    Json *asked = js_member(alloc, "DesiredTransition");
    js_set_bool(js_set(changes_to(planner, alloc), "DesiredTransition",
                       asked ? js_copy(asked) : json_object_new_object()),
                "ForceReschedule", true);
}

void planner_follow_up(Planner *planner, const Json *alloc, int64_t time)
{
    const Id id = id_random();
    const Followup followup = {g_strdup(id.text), clock_format(time)};
    g_array_append_val(planner->plan.followups, followup);
    js_set_string(changes_to(planner, alloc), "FollowupEvalID", id.text);
}

/* Only a group's first failure needs metrics. */
static void record_failure(Planner *planner, Json *metrics)
{
    const char *group = js_string(planner->group, "Name");
    Json *failed = planner->plan.failed;
    Json *first = js_member(failed, group);
    if (first)
        js_set_int(first, "CoalescedFailures", js_int(first, "CoalescedFailures") + 1);
    else
        js_set(failed, group, json_object_get(metrics));
}

void planner_fail(Planner *planner)
{
    g_autoptr(Json) metrics = NULL;
    fleet_choose(planner->fleet, (HostPreference){0}, &metrics);
    record_failure(planner, metrics);
}

static HostPreference preference_for(const Planner *planner, const Slot *slot)
{
    if (!slot->last)
        return (HostPreference){.only = slot->host};
    const Json *last = slot->last->document;
    const Host *last_host = fleet_host(planner->fleet, js_string(last, "NodeID"));
    const Json *disk = js_member(planner->group, "EphemeralDisk");
    const bool failed = g_str_equal(js_string(last, "ClientStatus"), "failed");
    const bool sticky = js_bool(disk, "Sticky") || js_bool(disk, "Migrate");
    return (HostPreference){.only = slot->host,
                            .preferred = sticky && !failed ? last_host : NULL,
                            .avoided = failed ? last_host : NULL};
}

static void account(Host *host, const Usage *usage, bool staying, int sign)
{
    host_charge(host, usage, sign);
    tally_add(&host->present, sign);
    tally_add(&host->staying, staying ? sign : 0);
}

/* Chooses a node, and ports on it, and adds the new allocation to the plan. What the slot's last
 * allocation holds counts as free for this choice alone. NULL if there is no room. */
static Json *draft(Planner *planner, const Slot *slot)
{
    const InputAlloc *last = slot->last;
    Host *holder = last ? fleet_host_of(planner->fleet, last->document) : NULL;
    if (holder)
        account(holder, &last->usage, alloc_is_staying(last->document), -1);

    g_autoptr(Json) metrics = NULL;
    Host *host = fleet_choose(planner->fleet, preference_for(planner, slot), &metrics);
    NewAlloc made = {0};
    if (host) {
        made = draft_allocation(planner->fleet, host, planner->input->job, planner->group,
                                g_steal_pointer(&metrics), planner->chance);
        g_array_append_val(planner->plan.placed, made);
        account(host, &made.usage, true, 1);
    } else {
        record_failure(planner, metrics);
        if (!holder && !slot->host)
            planner->full_for = planner->group;
    }

    if (holder)
        account(holder, &last->usage, alloc_is_staying(last->document), 1);
    return made.document;
}

Json *planner_place(Planner *planner, const Slot *slot, bool linked)
{
    if (planner->plan.placed->len == MOST_PLACED) {
        planner->plan.is_unfinished = true;
        return NULL;
    }

    const char *group = js_string(planner->group, "Name");
    const Slot place = {slot->number, slot->host, linked ? slot->last : NULL};
    const bool is_hopeless = planner->full_for == planner->group && !place.last;
    Json *alloc = is_hopeless ? NULL : draft(planner, &place);
    if (is_hopeless)
        record_failure(planner, NULL);
    if (!alloc) {
        Json *queued = planner->plan.queued;
        js_set_int(queued, group, js_int(queued, group) + 1);
        return NULL;
    }

    g_autofree char *name = g_strdup_printf(
        "%s.%s[%" PRId64 "]", js_string(planner->input->job, "ID"), group, slot->number);
    js_set_string(alloc, "Name", name);
    js_set_string(alloc, "EvalID", planner->input->eval_id);
    if (place.last) {
        js_set_string(alloc, "PreviousAllocation", js_string(place.last->document, "ID"));
        js_set_string(changes_to(planner, place.last->document), "NextAllocation",
                      js_string(alloc, "ID"));
    }
    return alloc;
}
