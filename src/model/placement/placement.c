/* Compares each slot of each task group with what the job asks for, and plans the difference. */
#include "model/placement/placement.h"

#include "base/clock.h"
#include "model/job/job.h"
#include "model/placement/planner.h"
#include "model/placement/reschedule.h"

#define NOT_NEEDED "alloc not needed due to job update"
#define UPDATED "alloc is being updated due to job update"
#define MIGRATED "alloc is being migrated"
#define TAINTED "alloc not needed as node is tainted"

static bool is_type(const Planner *planner, const char *type)
{
    return g_str_equal(js_string(planner->input->job, "Type"), type);
}

static bool is_current(const Planner *planner, const InputAlloc *alloc)
{
    return alloc->job_version == js_int(planner->input->job, "Version");
}

static bool is_asked_to(const InputAlloc *alloc, const char *transition)
{
    return js_bool(js_member(alloc->document, "DesiredTransition"), transition);
}

static bool agree(const Json *one, const Json *other, const char *member)
{
    return json_object_equal(js_member(one, member), js_member(other, member));
}

/* Whether an allocation of an older version runs just what the current one would. */
static bool runs_the_same(const Planner *planner, const InputAlloc *alloc)
{
    static const char *const members[] = {"Tasks",         "Networks", "Services",
                                          "EphemeralDisk", "Meta",     "Consul"};
    const Json *old_job =
        alloc->job_copy ? js_member(planner->input->old_jobs, alloc->job_copy) : NULL;
    const Json *old_group = job_group(old_job, js_string(alloc->document, "TaskGroup"));
    for (size_t i = 0; i < G_N_ELEMENTS(members); i++)
        if (!agree(old_group, planner->group, members[i]))
            return false;

    const Host *host = fleet_host(planner->fleet, js_string(alloc->document, "NodeID"));
    return agree(old_job, planner->input->job, "Meta") && host && !host->unsuitable &&
           !fleet_is_crowded(planner->fleet, host);
}

/* Whether `time`, at which the allocation is to be replaced, has come. If not, makes sure that an
 * evaluation comes then. */
static bool is_due(Planner *planner, const Json *alloc, int64_t time)
{
    if (time > planner->input->now && !*js_string(alloc, "FollowupEvalID"))
        planner_follow_up(planner, alloc, time);
    return time <= planner->input->now;
}

static const Json *reschedule_policy(const Planner *planner)
{
    return js_member(planner->group, "ReschedulePolicy");
}

static void reschedule(Planner *planner, const Slot *slot)
{
    const Json *failed = slot->last->document;
    const int64_t failed_at = slot->last->finished_at;
    const int64_t delay = is_asked_to(slot->last, "ForceReschedule")
                              ? 0
                              : reschedule_delay(reschedule_policy(planner), failed, failed_at);
    if (delay < 0 || !is_due(planner, failed, failed_at + delay))
        return;

    Json *alloc = planner_place(planner, slot, true);
    if (alloc) {
        js_set(alloc, "RescheduleTracker",
               reschedule_tracker(reschedule_policy(planner), failed, delay, planner->input->now));
        planner_stop(planner, failed, NULL);
    }
}

/* A stop with `reschedule` puts a batch allocation's replacement off by the policy's delay. */
static bool is_put_off(const Planner *planner, const InputAlloc *alloc)
{
    return is_type(planner, "batch") && is_asked_to(alloc, "Migrate") &&
           is_asked_to(alloc, "Reschedule");
}

static void migrate(Planner *planner, const Slot *slot)
{
    planner_stop(planner, slot->last->document, slot->host ? TAINTED : MIGRATED);
    if (is_put_off(planner, slot->last))
        planner_follow_up(planner, slot->last->document,
                          planner->input->now +
                              MIN(js_int(reschedule_policy(planner), "Delay"), 24 * HOUR));
    else if (!slot->host || !is_current(planner, slot->last))
        planner_place(planner, slot, true);
}

/* A system job gets another try on a node when it is run again, or the node comes back. */
static bool is_retried_on(const Planner *planner, const Host *host)
{
    for (guint i = 0; i < planner->input->triggers->len; i++) {
        const EvalTrigger *trigger = &g_array_index(planner->input->triggers, EvalTrigger, i);
        if (!g_strcmp0(trigger->triggered_by, "job-register") ||
            !g_strcmp0(trigger->node_id, host->id))
            return true;
    }
    return false;
}

static void retry(Planner *planner, const Slot *slot)
{
    if (is_asked_to(slot->last, "ForceReschedule"))
        planner_place(planner, slot, true);
    else if (is_retried_on(planner, slot->host) && !planner_place(planner, slot, true))
        planner_owe_successor(planner, slot->last->document);
}

/* For a slot whose last allocation has finished, or is told to stop. */
static void refill(Planner *planner, const Slot *slot)
{
    const InputAlloc *last = slot->last;
    const char *status = js_string(last->document, "ClientStatus");
    const bool ended_itself = g_str_equal(js_string(last->document, "DesiredStatus"), "run");

    if (!is_current(planner, last) || g_str_equal(status, "lost")) {
        if (planner_place(planner, slot, true) && ended_itself && g_str_equal(status, "failed"))
            planner_stop(planner, last->document, NULL);
    } else if (slot->host) {
        retry(planner, slot);
    } else if (!ended_itself) {
        if (!last->awaits_followup)
            planner_place(planner, slot, !is_put_off(planner, last));
    } else if (g_str_equal(status, "failed")) {
        reschedule(planner, slot);
    } else if (!is_type(planner, "batch")) {
        planner_place(planner, slot, true);
    }
}

/* Whether the slot counts against max_parallel: it is empty, or was filled for this version by an
 * allocation that is not yet known to be healthy. A node that lacks a system job holds up no other.
 */
static bool is_unsettled(const Planner *planner, const Slot *slot)
{
    const InputAlloc *last = slot->last;
    if (!last || is_asked_to(last, "Migrate"))
        return !slot->host;
    if (js_int(last->document, "CreateIndex") < js_int(planner->input->job, "JobModifyIndex"))
        return !alloc_is_live(last->document);
    return !alloc_is_live(last->document) ||
           !js_bool(js_member(last->document, "DeploymentStatus"), "Healthy");
}

static int64_t replacements_allowed(const Planner *planner, const GArray *slots)
{
    int64_t allowed = js_int(js_member(planner->group, "Update"), "MaxParallel");
    if (allowed <= 0 || is_type(planner, "batch"))
        return INT64_MAX;
    for (guint i = 0; i < slots->len; i++)
        allowed -= is_unsettled(planner, &g_array_index(slots, Slot, i));
    return allowed;
}

static void settle(Planner *planner, const Slot *slot, int64_t *replacements)
{
    const InputAlloc *last = slot->last;
    if (!last) {
        planner_place(planner, slot, false);
    } else if (!alloc_is_live(last->document)) {
        refill(planner, slot);
    } else if (is_asked_to(last, "Migrate")) {
        migrate(planner, slot);
    } else if (is_current(planner, last)) {
        return;
    } else if (runs_the_same(planner, last)) {
        planner_refresh(planner, last->document);
    } else if (*replacements > 0) {
        /* It keeps running for as long as its replacement has no room. */
        --*replacements;
        if (planner_place(planner, slot, true))
            planner_stop(planner, last->document, UPDATED);
    }
}

static GArray *empty_slots(const Planner *planner, GHashTable *by_node)
{
    GArray *slots = g_array_new(FALSE, FALSE, sizeof(Slot));
    const GPtrArray *hosts = fleet_hosts(planner->fleet);
    const int64_t count = js_int(planner->group, "Count");

    for (int64_t number = 0; !is_type(planner, "system") && number < count; number++)
        g_array_append_vals(slots, &(Slot){.number = number}, 1);
    for (guint i = 0; is_type(planner, "system") && count > 0 && i < hosts->len; i++) {
        Host *host = hosts->pdata[i];
        if (!host->unsuitable) {
            g_array_append_vals(slots, &(Slot){.host = host}, 1);
            g_hash_table_insert(by_node, (char *)host->id, GUINT_TO_POINTER(slots->len));
        }
    }
    return slots;
}

/* Gives each slot its newest allocation, and stops those that are left without one. */
static GArray *assign_slots(Planner *planner, const GPtrArray *allocs)
{
    g_autoptr(GHashTable) by_node = g_hash_table_new(g_str_hash, g_str_equal);
    GArray *slots = empty_slots(planner, by_node);

    for (guint i = allocs ? allocs->len : 0; i-- > 0;) {
        const InputAlloc *candidate = allocs->pdata[i];
        const Json *alloc = candidate->document;
        const int64_t place =
            is_type(planner, "system")
                ? GPOINTER_TO_INT(g_hash_table_lookup(by_node, js_string(alloc, "NodeID"))) - 1
                : alloc_number(alloc);
        Slot *slot = place >= 0 && place < slots->len ? &g_array_index(slots, Slot, place) : NULL;
        if (slot && !slot->last && !*js_string(alloc, "NextAllocation"))
            slot->last = candidate;
        else if (alloc_is_live(alloc))
            planner_stop(planner, alloc, NOT_NEEDED);
    }
    return slots;
}

static void reconcile_group(Planner *planner, const Json *group, const GPtrArray *allocs)
{
    planner->group = group;
    fleet_turn_to(planner->fleet, group);
    js_set_int(planner->plan.queued, js_string(group, "Name"), 0);

    g_autoptr(GArray) slots = assign_slots(planner, allocs);
    int64_t replacements = replacements_allowed(planner, slots);
    for (guint i = 0; i < slots->len; i++)
        settle(planner, &g_array_index(slots, Slot, i), &replacements);
    if (slots->len == 0 && js_int(group, "Count") > 0)
        planner_fail(planner);
}

static bool wants_allocations(const Json *job)
{
    return !js_bool(job, "Stop") &&
           (!js_member(job, "ParameterizedJob") || js_bool(job, "Dispatched"));
}

/* The job's allocations by the name of their group. Stops those whose group is not to run. */
static GHashTable *sort_by_group(Planner *planner)
{
    GHashTable *groups =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, (GDestroyNotify)g_ptr_array_unref);
    JS_EACH_ITEM (js_member(planner->input->job, "TaskGroups"), group)
        if (wants_allocations(planner->input->job))
            g_hash_table_insert(groups, (char *)js_string(group.value, "Name"), g_ptr_array_new());

    for (guint i = 0; i < planner->input->allocs->len; i++) {
        InputAlloc *alloc = &g_array_index(planner->input->allocs, InputAlloc, i);
        GPtrArray *allocs = g_hash_table_lookup(groups, js_string(alloc->document, "TaskGroup"));
        if (allocs)
            g_ptr_array_add(allocs, alloc);
        else if (alloc_is_live(alloc->document))
            planner_stop(planner, alloc->document, NOT_NEEDED);
    }
    return groups;
}

Plan placement_plan(const PlacementInput *input, GRand *chance)
{
    const Json *job = input->job;
    g_autoptr(Fleet) fleet = fleet_new(input);
    Planner planner = {.input = input, .fleet = fleet, .chance = chance, .plan = plan_empty()};

    g_autoptr(GHashTable) groups = sort_by_group(&planner);
    JS_EACH_ITEM (js_member(job, "TaskGroups"), group)
        if (wants_allocations(job))
            reconcile_group(&planner, group.value,
                            g_hash_table_lookup(groups, js_string(group.value, "Name")));
    return planner.plan;
}
