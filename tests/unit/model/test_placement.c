#include "fixture.h"
#include "model/job/job.h"
#include "model/placement/placement.h"
#include "model/placement/reschedule.h"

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

/* A placement input, which the functions below keep as the database would. */
static Json *new_world(void)
{
    return json("{'EvalID':'e','Now':1,'Triggers':[],'Allocs':[],'Nodes':[],'OldJobs':{}}");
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
    const int version = (int)js_length(js_member(world, "OldJobs"));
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

static void set_version(const Json *world, Json *alloc)
{
    const int64_t version = js_int(js_member(world, "Job"), "Version");
    g_autofree char *copy = g_strdup_printf("%d", (int)version);
    js_set_int(alloc, "JobVersion", version);
    js_set_string(alloc, "JobCopy", copy);
}

/* Makes a plan, and applies it. */
static Json *evaluate(Json *world)
{
    JS_EACH_ITEM (js_member(world, "Nodes"), node)
        js_set(node.value, "Used", holdings(world, node.value, counts_as_used));
    g_autoptr(GRand) chance = g_rand_new_with_seed(js_length(js_member(world, "Allocs")));
    g_auto(PlacementInput) input = {0};
    cr_assert(placement_input_decode(world, &input, NULL));
    g_auto(Plan) made = placement_plan(&input, chance);
    Json *plan = plan_encode(&made);

    JS_EACH_MEMBER (js_member(plan, "Changes"), change)
        JS_EACH_MEMBER (change.value, member)
            js_set(find(world, change.name), member.name, js_copy(member.value));
    JS_EACH_ITEM (js_member(plan, "Refreshed"), id)
        set_version(world, find(world, js_as_string(id.value)));
    JS_EACH_ITEM (js_member(plan, "Placed"), item) {
        Json *alloc =
            js_append(js_member(world, "Allocs"), js_copy(js_member(item.value, "Document")));
        JS_EACH_MEMBER (item.value, member)
            js_set(alloc, member.name, js_copy(member.value));
        js_set_int(alloc, "CreateIndex", js_int(js_member(world, "Job"), "JobModifyIndex"));
        js_set(alloc, "FinishedAt", NULL);
        js_set_bool(alloc, "AwaitsFollowup", false);
        set_version(world, alloc);
    }
    return plan;
}

static size_t placed_by_evaluating(Json *world)
{
    g_autoptr(Json) plan = evaluate(world);
    return js_length(js_member(plan, "Placed"));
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

Test(placement, an_input_that_lacks_a_member_is_refused_by_name)
{
    g_autoptr(Json) world = new_world();
    add_node(world, 100, 100, 1);
    submit(world, (Spec){.count = 2, .cpu = 10});
    cr_assert_eq(placed_by_evaluating(world), 2);
    js_remove(alloc_at(world, 1), "MemoryMB");

    g_auto(PlacementInput) input = {0};
    g_autoptr(GError) error = NULL;
    cr_expect_not(placement_input_decode(world, &input, &error));
    EXPECT_ERROR(error, ERR_INTERNAL, "input is malformed: Allocs: item 1: MemoryMB is missing");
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
        g_autoptr(Json) alloc = json("{}");
        g_autoptr(GString) delays = g_string_new(NULL);
        for (int now = 0; now < 6; now++) {
            const int64_t delay = reschedule_delay(policy, alloc, now);
            g_string_append_printf(delays, "%d ", (int)delay);
            js_set(alloc, "RescheduleTracker", reschedule_tracker(policy, alloc, delay, now));
        }
        EXPECT_TEXT(delays->str, cases[i][1]);
        cr_expect_eq(reschedule_delay(policy, alloc, 1000), 5, "a long life starts it over");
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
            if (js_length(js_member(second, "Placed")) || js_length(js_member(second, "Changes")) ||
                js_length(js_member(second, "Refreshed")))
                cr_assert_fail("seed %u, step %d: %s", seed, step, js_text(second));
        }
    }
    cr_expect_gt(placed, 1000);
}
