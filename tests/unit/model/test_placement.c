#include "base/clock.h"
#include "fixture.h"
#include "model/job/job.h"
#include "model/placement/placement.h"
#include "model/placement/reschedule.h"
#include "model/placement/step.h"

SUITE(placement);

enum { FIRST_PORT = 20000 };

/* JSON, with ' for ". */
G_GNUC_PRINTF(1, 2) static Json *json(const char *format, ...)
{
    va_list rest;
    va_start(rest, format);
    g_autofree char *text = g_strdup_vprintf(format, rest);
    va_end(rest);
    return js_parse(g_strdelimit(text, "'", '"'));
}

/* A job, its allocations and the nodes, which the functions below keep as the database would. */
static Json *new_world(void)
{
    return json("{'Allocs':[],'Nodes':[],'OldJobs':{}}");
}

static void add_node(Json *world, int cpu, int memory, int ports)
{
    Json *nodes = js_member(world, "Nodes");
    js_append(nodes, json("{'ID':'n%zu','Datacenter':'dc1','NodePool':'default','NodeResources':"
                          "{'Cpu':{'CpuShares':%d},'Memory':{'MemoryMB':%d},"
                          "'MinDynamicPort':%d,'MaxDynamicPort':%d}}",
                          js_length(nodes), cpu, memory, FIRST_PORT, FIRST_PORT + ports - 1));
}

typedef struct {
    bool system, distinct;
    int count, cpu, memory, dynamic_ports, static_port, max_parallel;
} Spec;

static void submit(Json *world, Spec spec)
{
    const int version = (int)js_length(js_member(world, "OldJobs")) + 1;
    Json *job = json("{'ID':'j','Type':'%s','Version':%d,'JobModifyIndex':%d,'Datacenters':['*'],"
                     "'NodePool':'default','TaskGroups':[{'Name':'g','Count':%d,"
                     "'Constraints':[{'Operand':'distinct_hosts','RTarget':'%s'}],"
                     "'Update':{'MaxParallel':%d},'ReschedulePolicy':{'Unlimited':true},"
                     "'Networks':[{'DynamicPorts':[],'ReservedPorts':[]}],"
                     "'Tasks':[{'Name':'t','Resources':{'CPU':%d,'MemoryMB':%d}}]}]}",
                     spec.system ? "system" : "service", version, version, spec.count,
                     spec.distinct ? "true" : "false", spec.max_parallel, spec.cpu, spec.memory);
    const Json *network = js_item(js_member(job_group(job, "g"), "Networks"), 0);
    for (int i = 0; i < spec.dynamic_ports; i++)
        js_append(js_member(network, "DynamicPorts"), json("{'Label':'p%d'}", i));
    if (spec.static_port)
        js_append(js_member(network, "ReservedPorts"), json("{'Value':%d}", spec.static_port));

    g_autofree char *copy = g_strdup_printf("%d", version);
    js_set(js_member(world, "OldJobs"), copy, js_copy(job));
    js_set(world, "Job", job);
}

static Json *find(const Json *world, const char *id)
{
    JS_EACH_ITEM (js_member(world, "Allocs"), alloc)
        if (g_str_equal(js_string(alloc.value, "ID"), id))
            return alloc.value;
    return NULL;
}

static bool is_unfinished(const Json *alloc)
{
    return alloc && !status_has_finished(js_string(alloc, "ClientStatus"));
}

static bool may_be_running(const Json *world, const Json *alloc)
{
    const Json *previous = find(world, js_string(alloc, "PreviousAllocation"));
    return is_unfinished(alloc) &&
           !(is_unfinished(previous) &&
             g_str_equal(js_string(previous, "NodeID"), js_string(alloc, "NodeID")));
}

static bool counts_as_used(G_GNUC_UNUSED const Json *world, const Json *alloc)
{
    return is_unfinished(alloc);
}

static bool is_to_run(G_GNUC_UNUSED const Json *world, const Json *alloc)
{
    return alloc_is_live(alloc);
}

typedef bool Selector(const Json *world, const Json *alloc);

static Json *holdings(const Json *world, const Json *node, Selector *selects)
{
    Json *used = json("{'CPU':0,'MemoryMB':0,'Ports':[]}");
    JS_EACH_ITEM (js_member(world, "Allocs"), alloc) {
        if (!g_str_equal(js_string(alloc.value, "NodeID"), js_string(node, "ID")) ||
            !selects(world, alloc.value))
            continue;
        js_set_int(used, "CPU", js_int(used, "CPU") + js_int(alloc.value, "CPU"));
        js_set_int(used, "MemoryMB", js_int(used, "MemoryMB") + js_int(alloc.value, "MemoryMB"));
        JS_EACH_ITEM (js_member(alloc.value, "Ports"), port)
            js_append(js_member(used, "Ports"), js_copy(port.value));
    }
    return used;
}

static GArray *ports_of(const Json *holder)
{
    GArray *ports = g_array_new(FALSE, FALSE, sizeof(int));
    JS_EACH_ITEM (js_member(holder, "Ports"), port)
        g_array_append_vals(ports, &(int){json_object_get_int(port.value)}, 1);
    return ports;
}

static Fleet *fleet_of(const Json *world)
{
    Fleet *fleet = fleet_new();
    JS_EACH_ITEM (js_member(world, "Nodes"), item) {
        FleetNode *node = fleet_node(fleet, fleet_number(fleet, js_string(item.value, "ID")));
        const Json *has = js_member(item.value, "NodeResources");
        g_autoptr(Json) used = holdings(world, item.value, counts_as_used);
        fleet_node_describe(node, item.value);
        node->index = 1;
        node->is_ready = !js_bool(item.value, "IsDown");
        fleet_node_set_room(node, js_int(js_member(has, "Cpu"), "CpuShares") - js_int(used, "CPU"),
                            js_int(js_member(has, "Memory"), "MemoryMB") - js_int(used, "MemoryMB"),
                            ports_of(used));
    }
    return fleet;
}

static void enrol(Roster *roster, Fleet *fleet, const Json *alloc)
{
    const int64_t version = js_int(roster_job(roster), "Version");
    const bool has_failed = g_str_equal(js_string(alloc, "ClientStatus"), "failed");
    AllocDetails details = {.create_index = js_int(alloc, "CreateIndex"),
                            .job_copy = js_int(alloc, "JobVersion"),
                            .finished_at = js_int(alloc, "FinishedAt"),
                            .cpu = js_int(alloc, "CPU"),
                            .memory_mb = js_int(alloc, "MemoryMB"),
                            .ports = (int *)(void *)g_array_free(ports_of(alloc), FALSE),
                            .port_count = (int)js_length(js_member(alloc, "Ports"))};
    g_strlcpy(details.id.text, js_string(alloc, "ID"), sizeof details.id.text);
    roster_put(roster,
               (RosterAlloc){
                   .details = &details,
                   .node = fleet_number(fleet, js_string(alloc, "NodeID")),
                   .number = (int)alloc_number(alloc),
                   .end = is_unfinished(alloc) ? ALLOC_UNFINISHED
                          : has_failed         ? ALLOC_FAILED
                                               : ALLOC_COMPLETE,
                   .is_wanted = g_str_equal(js_string(alloc, "DesiredStatus"), "run"),
                   .is_replaced = js_has(alloc, "NextAllocation"),
                   .is_healthy = js_bool(js_member(alloc, "DeploymentStatus"), "Healthy"),
                   .is_current = details.job_copy == version,
                   .predates_job = js_int(alloc, "PlacedInVersion") < version,
                   .is_to_migrate = js_bool(js_member(alloc, "DesiredTransition"), "Migrate"),
                   .is_forced = js_bool(js_member(alloc, "DesiredTransition"), "ForceReschedule"),
               });
}

static Plan *plan_for(const Json *world)
{
    g_autoptr(Fleet) fleet = fleet_of(world);
    g_autoptr(Roster) roster = roster_new(json_object_get(js_member(world, "Job")));
    JS_EACH_ITEM (js_member(world, "Allocs"), alloc)
        enrol(roster, fleet, alloc.value);
    for (int64_t copy = 0; (copy = roster_copy_to_compare(roster));)
        roster_compare(roster, copy, js_member(js_member(world, "OldJobs"), DB_INT(copy)));

    g_autoptr(GHashTable) silent = g_hash_table_new(g_str_hash, g_str_equal);
    JS_EACH_ITEM (js_member(world, "Nodes"), node)
        if (js_bool(node.value, "IsSilent"))
            g_hash_table_add(silent, (char *)js_string(node.value, "ID"));
    g_autoptr(GRand) chance = g_rand_new_with_seed(js_length(js_member(world, "Allocs")));
    return placement_plan(&(PlacementInput){roster, fleet, .now = 1, .silent_nodes = silent},
                          chance);
}

static void merge(Json *into, const Json *members)
{
    JS_EACH_MEMBER (members, member)
        js_set(into, member.name, js_copy(member.value));
}

static void apply(Json *world, const Json *action)
{
    const int64_t version = js_int(js_member(world, "Job"), "Version");
    Json *allocs = js_member(world, "Allocs");
    Json *changed = js_has(action, "AllocID") ? find(world, js_string(action, "AllocID")) : NULL;
    merge(changed, js_member(action, "Changes"));
    if (js_has(action, "OldCopy"))
        js_set_int(changed, "JobVersion", version);
    if (!js_has(action, "Document"))
        return;

    Json *placed = js_append(allocs, js_copy(js_member(action, "Document")));
    merge(placed, action);
    js_set_int(placed, "CreateIndex", (int64_t)js_length(allocs));
    js_set_int(placed, "JobVersion", version);
    js_set_int(placed, "PlacedInVersion", version);
}

static Json *next_step(const Plan *plan, guint *next, guint most_rows, size_t most_bytes)
{
    g_autofree char *text = step_encode(plan, next, &(StepOptions){"e", 0, most_rows, most_bytes});
    return js_parse(text);
}

/* Makes a plan and applies it. Gives its outcome, with all its Actions. */
static Json *evaluate(Json *world)
{
    g_autoptr(Plan) plan = plan_for(world);
    Json *outcome = step_outcome(plan);
    Json *actions = js_set(outcome, "Actions", json_object_new_array());
    for (guint next = 0; next < plan->actions->len;) {
        g_autoptr(Json) step = next_step(plan, &next, 3, SIZE_MAX);
        JS_EACH_ITEM (js_member(step, "Actions"), action)
            apply(world, js_append(actions, json_object_get(action.value)));
    }
    return outcome;
}

static size_t placed_by_evaluating(Json *world)
{
    const size_t before = js_length(js_member(world, "Allocs"));
    json_object_put(evaluate(world));
    return js_length(js_member(world, "Allocs")) - before;
}

static Json *node_at(const Json *world, size_t position)
{
    return js_item(js_member(world, "Nodes"), position);
}

static Json *alloc_at(const Json *world, size_t position)
{
    return js_item(js_member(world, "Allocs"), position);
}

static void ask_to_migrate(Json *alloc)
{
    js_set(alloc, "DesiredTransition", json("{'Migrate':true}"));
}

Test(placement, a_successor_may_take_the_only_dynamic_port)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.count = 1, .cpu = 100, .memory = 100, .dynamic_ports = 1});
    cr_assert_eq(placed_by_evaluating(world), 1);
    ask_to_migrate(alloc_at(world, 0));
    cr_assert_eq(placed_by_evaluating(world), 1);
    EXPECT_TEXT(js_text(js_member(alloc_at(world, 1), "Ports")), "[20000]");
}

Test(placement, a_large_plan_is_spread_evenly_and_its_steps_go_node_by_node)
{
    g_autoptr(Json) world = new_world();
    for (int i = 0; i < 1000; i++)
        add_node(world, 1000, 1000 + i, 100);
    submit(world, (Spec){.count = 50000, .cpu = 10, .memory = 10, .dynamic_ports = 2});
    g_autoptr(Plan) plan = plan_for(world);
    cr_assert_eq(plan->actions->len, 50000);
    for (guint i = 0; i < plan->actions->len; i++)
        if (g_array_index(plan->actions, Action, i).node_number != (int)i / 50)
            cr_assert_fail("action %u is out of place", i);
}

Test(placement, a_step_is_bounded_in_rows_and_in_bytes)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 1000, 1000, 1);
    submit(world, (Spec){.count = 20, .cpu = 10});
    g_autoptr(Plan) first = plan_for(world);
    guint next = 0;
    json_object_put(next_step(first, &next, 8, SIZE_MAX));
    cr_expect_eq(next, 8);
    json_object_put(next_step(first, &next, 8, 1));
    cr_expect_eq(next, 9);

    cr_assert_eq(placed_by_evaluating(world), 20);
    submit(world, (Spec){.count = 20, .cpu = 20});
    g_autoptr(Plan) update = plan_for(world);
    next = 0;
    json_object_put(next_step(update, &next, 8, SIZE_MAX));
    cr_expect_eq(next, 4, "a replacement writes two rows");
}

Test(placement, failures_close_in_time_share_a_follow_up_that_comes_after_all_of_them)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 1000, 1000, 1);
    submit(world, (Spec){.count = 30, .cpu = 10});
    cr_assert_eq(placed_by_evaluating(world), 30);
    JS_EACH_ITEM (js_member(world, "Allocs"), alloc) {
        js_set_string(alloc.value, "ClientStatus", "failed");
        js_set_int(alloc.value, "FinishedAt", (int64_t)(alloc.position + 1) * 100 * MILLISECOND);
    }
    g_autoptr(Plan) plan = plan_for(world);
    cr_expect_eq(plan->followups->len, 3);
    cr_assert_eq(plan->actions->len, 30);
    for (guint i = 0; i < plan->actions->len; i++) {
        const Action *action = &g_array_index(plan->actions, Action, i);
        const int64_t lateness =
            g_array_index(plan->followups, Followup, action->followup).time - action->followup_at;
        cr_expect(lateness >= 0 && lateness <= SECOND);
    }
}

Test(placement, a_failure_is_replaced_on_the_best_other_node_or_else_on_its_own)
{
    for (int nodes = 1; nodes <= 7; nodes++) {
        g_autoptr(Json) world = new_world();
        for (int i = 0; i < nodes; i++)
            add_node(world, 100, 100 + i, 1);
        submit(world, (Spec){.count = 1, .cpu = 10});
        cr_assert_eq(placed_by_evaluating(world), 1);
        js_set_string(alloc_at(world, 0), "ClientStatus", "failed");
        cr_assert_eq(placed_by_evaluating(world), 1);
        EXPECT_TEXT(js_string(alloc_at(world, 1), "NodeID"),
                    js_string(node_at(world, MAX(nodes - 2, 0)), "ID"));
    }
}

Test(placement, a_node_that_is_silent_or_down_keeps_what_it_has_and_gets_nothing)
{
    static const char *const troubles[] = {"IsSilent", "IsDown"};
    for (size_t i = 0; i < G_N_ELEMENTS(troubles); i++) {
        g_autoptr(Json) world = new_world();
        add_node(world, 100, 100, 1);
        submit(world, (Spec){.system = true, .count = 1, .cpu = 10});
        cr_assert_eq(placed_by_evaluating(world), 1);
        js_set_bool(node_at(world, 0), troubles[i], true);
        submit(world, (Spec){.system = true, .count = 1, .cpu = 20});
        g_autoptr(Json) outcome = evaluate(world);
        EXPECT_TEXT(js_text(js_member(outcome, "Actions")), "[]");
        cr_expect_eq(js_bool(outcome, "AwaitsHeartbeat"), i == 0);
    }
}

Test(placement, a_blocked_replacement_wants_only_what_it_cannot_take_over)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.count = 2, .cpu = 60, .memory = 10, .static_port = 80});
    g_autoptr(Json) first = evaluate(world);
    EXPECT_TEXT(js_text(js_member(first, "Wants")),
                "[{\"CPU\":60,\"MemoryMB\":10,\"NodeIDs\":[\"n0\"],\"Ports\":[80]}]");
    submit(world, (Spec){.count = 1, .cpu = 110, .memory = 10, .static_port = 80});
    g_autoptr(Json) second = evaluate(world);
    EXPECT_TEXT(js_text(js_member(second, "Wants")),
                "[{\"CPU\":50,\"MemoryMB\":0,\"NodeIDs\":[\"n0\"],\"Ports\":[]}]");
}

Test(placement, a_full_node_does_not_hold_up_the_update_of_a_system_job)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 1, 1, 1);
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.system = true, .count = 1, .cpu = 10, .max_parallel = 1});
    cr_assert_eq(placed_by_evaluating(world), 1);
    submit(world, (Spec){.system = true, .count = 1, .cpu = 20, .max_parallel = 1});
    cr_expect_eq(placed_by_evaluating(world), 1);
}

Test(placement, adding_distinct_hosts_moves_those_that_share_a_node)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.count = 2, .cpu = 10});
    cr_assert_eq(placed_by_evaluating(world), 2);
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.count = 2, .cpu = 10, .distinct = true});
    cr_assert_eq(placed_by_evaluating(world), 1);
    EXPECT_TEXT(js_string(alloc_at(world, 2), "NodeID"), "n1");
}

Test(placement, all_that_find_no_room_are_counted)
{
    g_autoptr(Json) world = new_world();
    for (int i = 0; i < 100; i++)
        add_node(world, 10, 10, 1);
    submit(world, (Spec){.count = 50000, .cpu = 10});
    g_autoptr(Json) plan = evaluate(world);
    const Json *why = js_member(js_member(plan, "Failed"), "g");
    EXPECT_TEXT(js_text(js_member(plan, "Queued")), "{\"g\":49900}");
    EXPECT_TEXT(js_text(js_member(why, "DimensionExhausted")), "{\"cpu\":100}");
    cr_expect_eq(js_int(why, "CoalescedFailures"), 49899);
}

Test(placement, the_delay_before_a_reschedule_follows_its_function)
{
    static const char *const cases[][2] = {{"constant", "5 5 5 5 5 5 "},
                                           {"exponential", "5 10 20 30 30 30 "},
                                           {"fibonacci", "5 5 10 15 25 30 "}};
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Json) policy =
            json("{'Unlimited':true,'Delay':5,'MaxDelay':30,'DelayFunction':'%s'}", cases[i][0]);
        g_autoptr(Json) tracker = NULL;
        g_autoptr(GString) delays = g_string_new(NULL);
        for (int now = 0; now < 6; now++) {
            const int64_t delay = reschedule_delay(policy, tracker, now);
            g_string_append_printf(delays, "%d ", (int)delay);
            g_autoptr(Json) earlier = tracker;
            tracker = reschedule_tracker(policy, earlier, (Reschedule){"a", "n", delay, now});
        }
        EXPECT_TEXT(delays->str, cases[i][1]);
        cr_expect_eq(reschedule_delay(policy, tracker, 1000), 5, "a long life starts it over");
    }
}

static void expect_room(const Json *world, Selector *selects, guint32 seed)
{
    JS_EACH_ITEM (js_member(world, "Nodes"), node) {
        const Json *has = js_member(node.value, "NodeResources");
        g_autoptr(Json) used = holdings(world, node.value, selects);
        g_autoptr(GHashTable) ports = g_hash_table_new(NULL, NULL);
        bool fits = js_int(used, "CPU") <= js_int(js_member(has, "Cpu"), "CpuShares") &&
                    js_int(used, "MemoryMB") <= js_int(js_member(has, "Memory"), "MemoryMB");
        JS_EACH_ITEM (js_member(used, "Ports"), port)
            fits &= g_hash_table_add(ports, GINT_TO_POINTER(json_object_get_int(port.value)));
        if (!fits)
            cr_assert_fail("seed %u: %s", seed, js_text(used));
    }
}

static Spec random_spec(GRand *chance, bool system)
{
    Spec spec = {.system = system, .count = 1};
    if (!system)
        spec.count = g_rand_int_range(chance, 0, 8);
    spec.distinct = g_rand_int_range(chance, 0, 4) == 0;
    spec.cpu = 10 * g_rand_int_range(chance, 1, 5);
    spec.memory = 10 * g_rand_int_range(chance, 1, 5);
    spec.dynamic_ports = g_rand_int_range(chance, 0, 3);
    spec.static_port = g_rand_int_range(chance, 0, 4) ? 0 : FIRST_PORT + 1;
    spec.max_parallel = g_rand_int_range(chance, 0, 3);
    return spec;
}

/* What nodes and operators do between two evaluations. */
static void disturb(Json *world, GRand *chance)
{
    JS_EACH_ITEM (js_member(world, "Allocs"), alloc) {
        const int roll = g_rand_int_range(chance, 0, 10);
        if (!may_be_running(world, alloc.value))
            continue;
        if (!alloc_is_live(alloc.value) && roll < 6)
            js_set_string(alloc.value, "ClientStatus", "complete");
        else if (roll == 0)
            js_set_string(alloc.value, "ClientStatus", "failed");
        else if (roll == 1)
            ask_to_migrate(alloc.value);
        else if (roll < 8)
            js_set(alloc.value, "DeploymentStatus", json("{'Healthy':true}"));
    }
}

Test(placement, no_history_overcommits_a_node_and_a_second_plan_is_empty)
{
    size_t placed = 0;
    for (guint32 seed = 0; seed < 200; seed++) {
        g_autoptr(GRand) chance = g_rand_new_with_seed(seed);
        g_autoptr(Json) world = new_world();
        for (guint32 i = 0; i <= seed % 3; i++) {
            const int cpu = g_rand_int_range(chance, 20, 150);
            const int memory = g_rand_int_range(chance, 20, 150);
            add_node(world, cpu, memory, g_rand_int_range(chance, 1, 8));
        }
        for (int step = 0; step < 12; step++) {
            if (step % 3 == 0)
                submit(world, random_spec(chance, seed % 5 == 0));
            disturb(world, chance);
            placed += placed_by_evaluating(world);
            expect_room(world, may_be_running, seed);
            expect_room(world, is_to_run, seed);

            g_autoptr(Json) second = evaluate(world);
            if (js_length(js_member(second, "Actions")))
                cr_assert_fail("seed %u, step %d: %s", seed, step, js_text(second));
        }
    }
    cr_expect_gt(placed, 1000);
}
