#include "model/placement/planner.h"

#include "model/placement/suitability.h"

/* A blocked group lists the nodes that could serve it if they are at most this many. */
enum { MOST_NODES_WANTED = 64 };

static int host_count(const Planner *planner)
{
    return fleet_size(planner->input->fleet);
}

Planner planner_new(const PlacementInput *input, GRand *chance)
{
    const int count = fleet_size(input->fleet);
    const Planner planner = {.input = input,
                             .job = roster_job(input->roster),
                             .chance = chance,
                             .plan = plan_new(roster_job(input->roster)),
                             .hosts = g_new0(Host, count),
                             .plan_nodes = g_new0(PlanNode *, count)};
    for (int i = 0; i < count; i++) {
        Host *host = &planner.hosts[i];
        *host = host_of_node(input->fleet, i);
        host->is_silent =
            input->silent_nodes && g_hash_table_contains(input->silent_nodes, host->node->id);
    }

    const GArray *allocs = roster_allocs(input->roster);
    for (guint i = 0; i < allocs->len; i++) {
        const RosterAlloc *alloc = &g_array_index(allocs, RosterAlloc, i);
        planner.hosts[alloc->node].present.of_job += alloc->end == ALLOC_UNFINISHED;
        planner.hosts[alloc->node].staying.of_job += roster_alloc_is_staying(alloc);
    }
    return planner;
}

Plan *planner_finish(Planner *planner)
{
    for (int i = 0; i < host_count(planner); i++)
        host_clear(&planner->hosts[i]);
    g_free(planner->hosts);
    g_free(planner->plan_nodes);
    g_free(planner->unsuitable_for_job);
    plan_arrange(planner->plan);
    return planner->plan;
}

void planner_begin_group(Planner *planner, int position, const GPtrArray *allocs)
{
    planner->group_position = position;
    planner->group = js_item(js_member(planner->job, "TaskGroups"), position);
    planner->needs = needs_of_group(planner->job, planner->group);
    planner->shortfall = (Shortfall){.hosts = g_ptr_array_new()};

    for (int i = 0; i < host_count(planner); i++)
        planner->hosts[i].present.of_group = planner->hosts[i].staying.of_group = 0;
    for (guint i = 0; i < allocs->len; i++) {
        const RosterAlloc *alloc = allocs->pdata[i];
        planner->hosts[alloc->node].present.of_group += alloc->end == ALLOC_UNFINISHED;
        planner->hosts[alloc->node].staying.of_group += roster_alloc_is_staying(alloc);
    }
}

static const char *const *unsuitable(Planner *planner)
{
    const Fleet *fleet = planner->input->fleet;
    const size_t items = fleet_size(fleet) + 1;
    if (!planner->unsuitable_for_job) {
        planner->unsuitable_for_job = g_new0(const char *, items);
        suitability_for_job(fleet, planner->job, planner->unsuitable_for_job, planner->plan->texts);
    }
    if (!planner->unsuitable) {
        planner->unsuitable = g_memdup2(planner->unsuitable_for_job, items * sizeof(char *));
        suitability_for_group(fleet, planner->group, planner->unsuitable, planner->plan->texts);
    }
    return planner->unsuitable;
}

static Ranking *ranking(Planner *planner)
{
    if (!planner->ranking)
        planner->ranking = ranking_new(planner->hosts, unsuitable(planner), host_count(planner),
                                       &planner->needs, js_string(planner->job, "NodePool"));
    return planner->ranking;
}

bool planner_suits(Planner *planner, int node)
{
    return !unsuitable(planner)[node];
}

bool planner_is_crowded(const Planner *planner, int node)
{
    const Tally *staying = &planner->hosts[node].staying;
    return (planner->needs.distinct_in_job && staying->of_job > 1) ||
           (planner->needs.distinct_in_group && staying->of_group > 1);
}

/* All that is done about one allocation comes in a row, and goes in one action. NULL stands for an
 * empty slot. */
static Action *action_for(Planner *planner, const RosterAlloc *alloc)
{
    GArray *actions = planner->plan->actions;
    Action *latest = actions->len ? &g_array_index(actions, Action, actions->len - 1) : NULL;
    if (alloc && latest && g_str_equal(latest->alloc.text, alloc->details->id.text))
        return latest;

    Action action = {0};
    if (alloc)
        action = (Action){.alloc = alloc->details->id,
                          .standing = alloc->details->standing,
                          .node_number = alloc->node};
    g_array_append_val(actions, action);
    return &g_array_index(actions, Action, actions->len - 1);
}

void planner_stop(Planner *planner, const RosterAlloc *alloc, const char *why)
{
    if (roster_alloc_is_staying(alloc)) {
        tally_add(&planner->hosts[alloc->node].staying, -1);
        if (planner->ranking)
            ranking_update(planner->ranking, &planner->hosts[alloc->node]);
    }
    Action *action = action_for(planner, alloc);
    action->stops = true;
    action->why = why;
}

void planner_refresh(Planner *planner, const RosterAlloc *alloc)
{
    action_for(planner, alloc)->old_copy = alloc->details->job_copy;
}

void planner_owe_successor(Planner *planner, const RosterAlloc *alloc)
{
    action_for(planner, alloc)->owes_successor = true;
}

void planner_follow_up(Planner *planner, const RosterAlloc *alloc, int64_t time)
{
    action_for(planner, alloc)->followup_at = time;
}

/* Only a group's first failure needs metrics. */
static void record_failure(Planner *planner, Host *only)
{
    if (planner->shortfall.failures++ == 0)
        js_set(planner->plan->failed, js_string(planner->group, "Name"),
               ranking_metrics(ranking(planner), only));
    if (only)
        g_ptr_array_add(planner->shortfall.hosts, only);
}

void planner_fail(Planner *planner)
{
    record_failure(planner, NULL);
}

static HostPreference preference_for(const Planner *planner, const Slot *slot,
                                     const RosterAlloc *last)
{
    if (!last)
        return (HostPreference){.only = slot->host};
    Host *last_host = &planner->hosts[last->node];
    const Json *disk = js_member(planner->group, "EphemeralDisk");
    const bool failed = last->end == ALLOC_FAILED;
    const bool sticky = js_bool(disk, "Sticky") || js_bool(disk, "Migrate");
    return (HostPreference){.only = slot->host,
                            .preferred = sticky && !failed ? last_host : NULL,
                            .avoided = failed ? last_host : NULL};
}

static void account(Planner *planner, Host *host, Usage usage, bool staying, int sign)
{
    Ranking *ranked = ranking(planner);
    host_charge(host, &usage, sign);
    tally_add(&host->present, sign);
    tally_add(&host->staying, staying ? sign : 0);
    ranking_update(ranked, host);
}

static void account_for(Planner *planner, const RosterAlloc *alloc, int sign)
{
    const AllocDetails *held = alloc->details;
    account(planner, &planner->hosts[alloc->node],
            (Usage){held->cpu, held->memory_mb, held->ports, held->port_count},
            roster_alloc_is_staying(alloc), sign);
}

static const PlanNode *plan_node(Planner *planner, const Host *host)
{
    PlanNode **known = &planner->plan_nodes[host->number];
    if (!*known) {
        GStringChunk *texts = planner->plan->texts;
        *known = g_new(PlanNode, 1);
        **known = (PlanNode){g_string_chunk_insert(texts, host->node->id),
                             g_string_chunk_insert(texts, host->node->name),
                             g_string_chunk_insert(texts, host->node->address), host->node->index};
        g_ptr_array_add(planner->plan->nodes, *known);
    }
    return *known;
}

static Placement *place_on(Planner *planner, Host *host, const Slot *slot)
{
    Plan *plan = planner->plan;
    Placement *placement = g_new(Placement, 1);
    *placement =
        (Placement){.node = plan_node(planner, host),
                    .group = planner->group_position,
                    .number = slot->number,
                    .first_port = plan->ports->len,
                    .metrics = ranking_metrics_text(ranking(planner), slot->host, plan->texts)};
    needs_pick_ports(&planner->needs, host, planner->chance, plan->ports);
    const int port_count = (int)(plan->ports->len - placement->first_port);
    const int *ports = port_count ? &g_array_index(plan->ports, int, placement->first_port) : NULL;
    account(planner, host, (Usage){planner->needs.cpu, planner->needs.memory_mb, ports, port_count},
            true, 1);

    Action *action = action_for(planner, slot->last);
    action->placement = placement;
    action->node_number = host->number;
    return placement;
}

static void share(Plan *plan, Placement *placement, const AllocDetails *held)
{
    placement->shared_cpu = held->cpu;
    placement->shared_memory_mb = held->memory_mb;
    placement->first_shared_port = plan->ports->len;
    placement->shared_port_count = held->port_count;
    g_array_append_vals(plan->ports, held->ports, held->port_count);
}

/* `holder` may be NULL. */
static void fall_short(Planner *planner, const Slot *slot, const RosterAlloc *holder)
{
    Shortfall *shortfall = &planner->shortfall;
    record_failure(planner, slot->host);
    shortfall->queued++;
    if (holder) {
        shortfall->may_share = true;
        shortfall->shared_cpu = MAX(shortfall->shared_cpu, holder->details->cpu);
        shortfall->shared_memory_mb = MAX(shortfall->shared_memory_mb, holder->details->memory_mb);
    }
}

Placement *planner_place(Planner *planner, const Slot *slot, bool linked)
{
    /* What the slot's last allocation holds counts as free for this choice alone. */
    const RosterAlloc *last = linked ? slot->last : NULL;
    const RosterAlloc *holder = last && last->end == ALLOC_UNFINISHED ? last : NULL;
    if (holder)
        account_for(planner, holder, -1);

    Host *host = ranking_choose(ranking(planner), preference_for(planner, slot, last));
    Placement *placement = host ? place_on(planner, host, slot) : NULL;
    if (placement) {
        placement->is_successor = last != NULL;
        if (holder && holder->node == host->number)
            share(planner->plan, placement, holder->details);
    } else {
        fall_short(planner, slot, holder);
    }

    if (holder)
        account_for(planner, holder, 1);
    return placement;
}

/* The ids of the nodes where room would help; NULL if they are many. */
static Json *nodes_wanted(Planner *planner)
{
    GPtrArray *hosts = planner->shortfall.hosts;
    if (hosts->len == 0)
        for (int i = 0; i < host_count(planner); i++)
            if (planner_suits(planner, i))
                g_ptr_array_add(hosts, &planner->hosts[i]);

    Json *ids = hosts->len <= MOST_NODES_WANTED ? json_object_new_array() : NULL;
    for (guint i = 0; i < hosts->len; i++) {
        const Host *host = hosts->pdata[i];
        planner->plan->awaits_heartbeat |= host->is_silent;
        if (ids)
            js_append(ids, json_object_new_string(host->node->id));
    }
    return ids;
}

static void record_want(Planner *planner)
{
    const Needs *needs = &planner->needs;
    const Shortfall *shortfall = &planner->shortfall;
    Json *want = js_append(planner->plan->wants, json_object_new_object());
    js_set_int(want, "CPU", needs->cpu - shortfall->shared_cpu);
    js_set_int(want, "MemoryMB", needs->memory_mb - shortfall->shared_memory_mb);
    js_set(want, "NodeIDs", nodes_wanted(planner));

    Json *ports = js_set(want, "Ports", json_object_new_array());
    for (guint i = 0; !shortfall->may_share && i < needs->static_ports->len; i++) {
        const StaticPort *port = &g_array_index(needs->static_ports, StaticPort, i);
        if (!port->is_shared)
            js_append(ports, json_object_new_int(port->number));
    }
}

void planner_end_group(Planner *planner)
{
    const char *name = js_string(planner->group, "Name");
    js_set_int(planner->plan->queued, name, planner->shortfall.queued);
    if (planner->shortfall.failures) {
        js_set_int(js_member(planner->plan->failed, name), "CoalescedFailures",
                   planner->shortfall.failures - 1);
        record_want(planner);
    }
    g_clear_pointer(&planner->ranking, ranking_free);
    g_clear_pointer(&planner->unsuitable, g_free);
    g_ptr_array_unref(planner->shortfall.hosts);
    needs_clear(&planner->needs);
}
