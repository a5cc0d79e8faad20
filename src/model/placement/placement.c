/* Compares each slot of each task group with what the job asks for, and plans the difference. */
#include "model/placement/placement.h"

#include "base/clock.h"
#include "model/placement/planner.h"
#include "model/placement/reschedule.h"

#include <string.h>

#define NOT_NEEDED "alloc not needed due to job update"
#define UPDATED "alloc is being updated due to job update"
#define MIGRATED "alloc is being migrated"
#define TAINTED "alloc not needed as node is tainted"

/* It bounds a plan's memory. Only a system job with many groups on many nodes has more slots. */
enum { MOST_ACTIONS = 100000 };

static bool is_type(const Planner *planner, const char *type)
{
    return g_str_equal(js_string(planner->job, "Type"), type);
}

/* Whether its node is down. It is about to be lost, or is being given back, and an evaluation
 * follows either way. */
static bool is_in_transit(const Planner *planner, const RosterAlloc *alloc)
{
    const FleetNode *node = planner->hosts[alloc->node].node;
    return !node->is_ready && node->index > 0;
}

static bool may_stay(Planner *planner, const RosterAlloc *alloc)
{
    return roster_runs_the_same(planner->input->roster, alloc) &&
           planner_suits(planner, alloc->node) && !planner_is_crowded(planner, alloc->node);
}

static bool awaits_followup(const Planner *planner, const RosterAlloc *alloc)
{
    GHashTable *later = planner->input->later_evals;
    return later && alloc->details->followup_id &&
           g_hash_table_contains(later, alloc->details->followup_id);
}

/* Whether `time`, at which the allocation is to be replaced, has come. If not, makes sure that an
 * evaluation comes then. */
static bool is_due(Planner *planner, const RosterAlloc *alloc, int64_t time)
{
    if (time > planner->input->now && !awaits_followup(planner, alloc))
        planner_follow_up(planner, alloc, time);
    return time <= planner->input->now;
}

static const Json *reschedule_policy(const Planner *planner)
{
    return js_member(planner->group, "ReschedulePolicy");
}

static void reschedule(Planner *planner, const Slot *slot)
{
    const RosterAlloc *failed = slot->last;
    const AllocDetails *details = failed->details;
    const Json *policy = reschedule_policy(planner);
    g_autoptr(Json) earlier = details->tracker ? js_parse(details->tracker) : NULL;
    const int64_t delay =
        failed->is_forced ? 0 : reschedule_delay(policy, earlier, details->finished_at);
    if (delay < 0 || !is_due(planner, failed, details->finished_at + delay))
        return;

    Placement *placement = planner_place(planner, slot, true);
    if (placement) {
        const Reschedule event = {details->id.text, planner->hosts[failed->node].node->id, delay,
                                  planner->input->now};
        g_autoptr(Json) tracker = reschedule_tracker(policy, earlier, event);
        placement->tracker = g_string_chunk_insert(planner->plan->texts, js_text(tracker));
        planner_stop(planner, failed, NULL);
    }
}

/* A stop with `reschedule` puts a batch allocation's replacement off by the policy's delay. */
static bool is_put_off(const Planner *planner, const RosterAlloc *alloc)
{
    return alloc->is_to_migrate && alloc->is_to_reschedule && is_type(planner, "batch");
}

static void migrate(Planner *planner, const Slot *slot)
{
    planner_stop(planner, slot->last, slot->host ? TAINTED : MIGRATED);
    if (is_put_off(planner, slot->last))
        planner_follow_up(planner, slot->last,
                          planner->input->now +
                              MIN(js_int(reschedule_policy(planner), "Delay"), 24 * HOUR));
    else if (!slot->host || !slot->last->is_current)
        planner_place(planner, slot, true);
}

/* A system job gets another try on a node when it is run again, or the node comes back. */
static bool is_retried_on(const Planner *planner, const Host *host)
{
    const PlacementInput *input = planner->input;
    return input->is_rerun || (input->node_index && host->node->index >= input->node_index);
}

static void retry(Planner *planner, const Slot *slot)
{
    if (slot->last->is_forced)
        planner_place(planner, slot, true);
    else if (is_retried_on(planner, slot->host) && !planner_place(planner, slot, true))
        planner_owe_successor(planner, slot->last);
}

/* For a slot whose last allocation has finished, or is told to stop. */
static void refill(Planner *planner, const Slot *slot)
{
    const RosterAlloc *last = slot->last;
    const bool ended_itself = last->is_wanted;

    if (!last->is_current || last->end == ALLOC_LOST) {
        if (planner_place(planner, slot, true) && ended_itself && last->end == ALLOC_FAILED)
            planner_stop(planner, last, NULL);
    } else if (slot->host) {
        retry(planner, slot);
    } else if (!ended_itself) {
        if (!awaits_followup(planner, last))
            planner_place(planner, slot, !is_put_off(planner, last));
    } else if (last->end == ALLOC_FAILED) {
        reschedule(planner, slot);
    } else if (!is_type(planner, "batch")) {
        planner_place(planner, slot, true);
    }
}

/* Whether the slot counts against max_parallel: it is empty, or was filled for this version by an
 * allocation that is not yet known to be healthy. A node that lacks a system job holds up no other.
 */
static bool is_unsettled(const Slot *slot)
{
    const RosterAlloc *last = slot->last;
    if (!last || last->is_to_migrate)
        return !slot->host;
    return !roster_alloc_is_live(last) || (!last->predates_job && !last->is_healthy);
}

static int64_t replacements_allowed(const Planner *planner, const GArray *slots)
{
    int64_t allowed = js_int(js_member(planner->group, "Update"), "MaxParallel");
    if (allowed <= 0 || is_type(planner, "batch"))
        return INT64_MAX;
    for (guint i = 0; i < slots->len; i++)
        allowed -= is_unsettled(&g_array_index(slots, Slot, i));
    return allowed;
}

static void settle(Planner *planner, const Slot *slot, int64_t *replacements)
{
    const RosterAlloc *last = slot->last;
    if (!last) {
        planner_place(planner, slot, false);
    } else if (!roster_alloc_is_live(last)) {
        refill(planner, slot);
    } else if (last->is_to_migrate) {
        migrate(planner, slot);
    } else if (last->is_current || is_in_transit(planner, last)) {
        return;
    } else if (may_stay(planner, last)) {
        planner_refresh(planner, last);
    } else if (*replacements > 0) {
        /* It keeps running for as long as its replacement has no room. */
        --*replacements;
        if (planner_place(planner, slot, true))
            planner_stop(planner, last, UPDATED);
    } else {
        planner->plan->is_rolling = true;
    }
}

static bool is_newer(const RosterAlloc *one, const RosterAlloc *other)
{
    const AllocDetails *a = one->details, *b = other->details;
    return a->create_index != b->create_index ? a->create_index > b->create_index
                                              : strcmp(a->id.text, b->id.text) > 0;
}

/* Gives each slot its newest allocation, and stops those that are left without one. A system job
 * has a slot on each node that suits it. */
static GArray *assign_slots(Planner *planner, const GPtrArray *allocs)
{
    const bool is_system = is_type(planner, "system");
    const int64_t count = js_int(planner->group, "Count");
    const int size = is_system && count > 0 ? fleet_size(planner->input->fleet) : (int)count;
    GArray *slots = g_array_sized_new(FALSE, FALSE, sizeof(Slot), size);
    g_array_set_size(slots, size);
    for (int i = 0; i < size; i++)
        g_array_index(slots, Slot, i) =
            is_system ? (Slot){.host = &planner->hosts[i]} : (Slot){.number = i};

    for (guint i = 0; i < allocs->len; i++) {
        const RosterAlloc *alloc = allocs->pdata[i];
        const int place = is_system ? alloc->node : alloc->number;
        Slot *slot = place >= 0 && place < size ? &g_array_index(slots, Slot, place) : NULL;
        if (slot && is_system && is_in_transit(planner, alloc))
            continue;
        if (slot && !alloc->is_replaced && (!is_system || planner_suits(planner, place)) &&
            (!slot->last || is_newer(alloc, slot->last))) {
            const RosterAlloc *older = slot->last;
            slot->last = alloc;
            alloc = older;
        }
        if (alloc && roster_alloc_is_live(alloc))
            planner_stop(planner, alloc, NOT_NEEDED);
    }

    guint kept = 0;
    for (int i = 0; is_system && i < size; i++)
        if (planner_suits(planner, i))
            g_array_index(slots, Slot, kept++) = g_array_index(slots, Slot, i);
    return is_system ? g_array_set_size(slots, kept) : slots;
}

static void reconcile_group(Planner *planner, int position, const GPtrArray *allocs)
{
    planner_begin_group(planner, position, allocs);
    g_autoptr(GArray) slots = assign_slots(planner, allocs);
    int64_t replacements = replacements_allowed(planner, slots);
    for (guint i = 0; i < slots->len; i++)
        settle(planner, &g_array_index(slots, Slot, i), &replacements);
    if (slots->len == 0 && js_int(planner->group, "Count") > 0)
        planner_fail(planner);
    planner_end_group(planner);
}

static bool wants_allocations(const Json *job)
{
    return !js_bool(job, "Stop") &&
           (!js_member(job, "ParameterizedJob") || js_bool(job, "Dispatched"));
}

/* For each group that is to run, an array of its allocations. Stops those of any other group. */
static GPtrArray *sort_by_group(Planner *planner)
{
    GPtrArray *groups = g_ptr_array_new_with_free_func((GDestroyNotify)g_ptr_array_unref);
    JS_EACH_ITEM (js_member(planner->job, "TaskGroups"), group)
        if (wants_allocations(planner->job))
            g_ptr_array_add(groups, g_ptr_array_new());

    const GArray *allocs = roster_allocs(planner->input->roster);
    for (guint i = 0; i < allocs->len; i++) {
        RosterAlloc *alloc = &g_array_index(allocs, RosterAlloc, i);
        if (alloc->group >= 0 && (guint)alloc->group < groups->len)
            g_ptr_array_add(groups->pdata[alloc->group], alloc);
        else if (roster_alloc_is_live(alloc))
            planner_stop(planner, alloc, NOT_NEEDED);
    }
    return groups;
}

Plan *placement_plan(const PlacementInput *input, GRand *chance)
{
    Planner planner = planner_new(input, chance);
    g_autoptr(GPtrArray) groups = sort_by_group(&planner);
    for (guint i = 0; i < groups->len && !planner.plan->is_partial; i++) {
        planner.plan->is_partial = planner.plan->actions->len >= MOST_ACTIONS;
        if (!planner.plan->is_partial)
            reconcile_group(&planner, (int)i, groups->pdata[i]);
    }
    return planner_finish(&planner);
}
