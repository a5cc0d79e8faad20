"""Where allocations go, and when they are replaced."""
import os
import signal
from collections import Counter
from contextlib import closing

import pytest

from durations import SECOND
from fake_node import add_node, ids, live, place, settle
from job_runs import allocs_of, fetch, register
from job_specs import group, job, sized, task
from polling import wait_until
from private_schema.allocs import stall_after_alloc_inserts
from private_schema.planning import expire_leases, leases
from replies import ok


def blocked(stack):
    settle(stack)
    return ok(stack.get("/v1/evaluations?status=blocked")).json()


def nodes_of(allocs):
    return sorted(each["NodeID"] for each in allocs)


def versions(stack):
    return [each["JobVersion"] for each in live(stack)]


def retrying(attempts):
    return {"Attempts": attempts, "Unlimited": False, "Delay": SECOND, "Interval": 3600 * SECOND,
            "DelayFunction": "constant"}


def test_a_group_is_spread_over_the_nodes(stack):
    one, two = add_node(stack), add_node(stack, memory=9000)
    allocs = place(stack, sized(4))
    assert [each["Name"] for each in allocs] == [f"web.g[{number}]" for number in range(4)]
    assert Counter(nodes_of(allocs)) == {one.id: 2, two.id: 2}


@pytest.mark.parametrize("asked, offered", [
    ({"Datacenters": ["east-*"]}, {"Datacenter": "east-1"}),
    ({"NodePool": "gpu"}, {"NodePool": "gpu"}),
    ({"Constraints": [{"LTarget": "${meta.rack}", "Operand": "=", "RTarget": "r1"}]},
     {"Meta": {"rack": "r1"}}),
])
def test_a_job_waits_for_a_node_that_suits_it(stack, asked, offered):
    add_node(stack)
    assert place(stack, job(**asked)) == []
    node = add_node(stack, **offered)
    assert nodes_of(live(stack)) == [node.id]
    assert blocked(stack) == []


@pytest.mark.parametrize("members, why", [
    ({"cpu": 600}, "cpu"),
    ({"memory": 600}, "memory"),
    ({"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]},
     "network: reserved port collision http=80"),
    ({"Networks": [{"DynamicPorts": [{"Label": "http"}]}]},
     "network: dynamic port selection failed"),
])
def test_what_does_not_fit_says_why_and_is_placed_when_room_appears(stack, members, why):
    node = add_node(stack, ports=1)
    [first] = place(stack, sized(name="first", **members))
    asked = register(stack, sized(**members))["EvalID"]
    [waiting] = blocked(stack)
    evaluation = ok(stack.get(f"/v1/evaluation/{asked}")).json()
    assert (evaluation["Status"], evaluation["BlockedEval"]) == ("complete", waiting["ID"])
    assert evaluation["FailedTGAllocs"]["g"]["DimensionExhausted"] == {why: 1}
    assert stack.get("/v1/job/web/summary").json()["Summary"]["g"]["Queued"] == 1
    assert stack.get("/v1/job/web").json()["Status"] == "pending"

    ok(stack.delete("/v1/job/first"))
    assert live(stack) == [], "the room is taken until the node says that it is free"
    node.report("complete", first)
    assert len(live(stack)) == 1
    assert blocked(stack) == []


def test_stopping_a_job_ends_its_wait_for_room(stack):
    register(stack, job())
    assert len(blocked(stack)) == 1
    ok(stack.delete("/v1/job/web"))
    assert blocked(stack) == []
    add_node(stack)
    assert live(stack) == []


def test_a_stopped_allocation_is_replaced_even_on_a_full_node(stack):
    add_node(stack, ports=1)
    [old] = place(stack, sized(memory=1000, Networks=[{"DynamicPorts": [{"Label": "http"}]}]))
    ok(stack.put(f"/v1/allocation/{old['ID']}/stop"))
    [new] = live(stack)
    assert fetch(stack, new)["PreviousAllocation"] == old["ID"]
    old = fetch(stack, old)
    assert (old["DesiredStatus"], old["NextAllocation"]) == ("stop", new["ID"])


def test_a_changed_job_is_replaced_max_parallel_at_a_time(stack):
    node = add_node(stack)
    node.report_health(*place(stack, sized(5, Update={"MaxParallel": 2})))
    allocs = place(stack, sized(5, memory=20, Update={"MaxParallel": 2}))
    assert versions(stack) == [1, 1, 0, 0, 0]
    node.report("running", *allocs[:2])
    assert versions(stack) == [1, 1, 0, 0, 0]
    node.report_health(allocs[0])
    assert versions(stack) == [1, 1, 1, 0, 0]
    node.report_health(*live(stack)[1:3])
    assert versions(stack) == [1] * 5


def test_an_unhealthy_version_goes_no_further_until_it_is_mended(stack):
    node = add_node(stack)
    node.report_health(*place(stack, sized(2)))
    node.report_health(place(stack, sized(2, memory=20))[0], healthy=False)
    register(stack, sized(2, memory=20))
    assert versions(stack) == [1, 0]
    node.report_health(place(stack, sized(2, memory=30))[0])
    assert versions(stack) == [2, 2]


def test_a_new_count_leaves_the_other_allocations_running(stack):
    add_node(stack)
    before = ids(place(stack, sized(2)))
    assert ids(place(stack, sized(3)))[:2] == before
    assert ids(place(stack, sized(1))) == before[:1]
    assert versions(stack) == [2]


def test_a_failure_is_rescheduled_elsewhere_after_the_delay_until_attempts_run_out(stack):
    nodes = {node.id: node for node in [add_node(stack), add_node(stack, memory=9000)]}
    [first] = place(stack, sized(ReschedulePolicy=retrying(1)))
    nodes[first["NodeID"]].report("failed", first)
    [second] = wait_until(lambda: live(stack))
    assert second["NodeID"] != first["NodeID"]
    [event] = fetch(stack, second)["RescheduleTracker"]["Events"]
    assert (event["PrevAllocID"], event["Delay"]) == (first["ID"], SECOND)
    assert second["CreateTime"] >= first["CreateTime"] + SECOND

    nodes[second["NodeID"]].report("failed", second)
    assert live(stack) == []
    assert stack.get("/v1/evaluations?status=pending").json() == []
    assert stack.get("/v1/job/web").json()["Status"] == "dead"


def test_a_forced_reschedule_overrides_the_policy(stack):
    node = add_node(stack)
    [alloc] = place(stack, sized(ReschedulePolicy=retrying(0)))
    node.report("failed", alloc)
    assert live(stack) == []
    ok(stack.put("/v1/allocations/desired-transition",
                 {"Allocs": {alloc["ID"]: {"ForceReschedule": True}}}))
    assert len(place(stack, sized(ReschedulePolicy=retrying(0)))) == 1


@pytest.mark.parametrize("kind, replacements", [("batch", 0), ("service", 1)])
def test_only_a_batch_job_may_be_done(stack, kind, replacements):
    node = add_node(stack)
    node.report("complete", *place(stack, job(Type=kind)))
    assert len(live(stack)) == replacements
    assert len(place(stack, job(Type=kind))) == replacements


def test_a_system_job_runs_on_each_node_that_suits_it(stack):
    first = add_node(stack)
    place(stack, job(Type="system"))
    second = add_node(stack)
    add_node(stack, NodePool="other")
    assert nodes_of(live(stack)) == sorted([first.id, second.id])


def test_a_system_job_that_is_run_again_waits_for_room(stack):
    node = add_node(stack)
    system = {**sized(memory=600), "Type": "system"}
    node.report("failed", *place(stack, system))
    [other] = place(stack, sized(memory=600, name="other"))
    assert place(stack, system) == []
    ok(stack.delete("/v1/job/other"))
    settle(stack)
    node.report("complete", other)
    assert len(live(stack)) == 1


def test_what_a_lost_node_ran_is_replaced_and_stays_lost_once_that_has_started(stack):
    node = add_node(stack)
    [alloc] = place(stack, sized(ReschedulePolicy=retrying(0)))
    place(stack, job(name="everywhere", Type="system"))
    node.serve(alloc, "db")
    other = add_node(stack)
    node.fall_silent()
    assert nodes_of(live(stack)) == nodes_of(live(stack, "everywhere")) == [other.id]
    assert stack.get("/v1/service/db").json() == []

    other.report("running", *live(stack))
    ok(node.put("/heartbeat"))
    node.serve(alloc, "db")
    lost = fetch(stack, alloc)
    assert (node.status(), lost["ClientStatus"], lost["DesiredStatus"]) == ("ready", "lost", "stop")
    assert stack.get("/v1/service/db").json() == []
    assert nodes_of(live(stack, "everywhere")) == sorted([node.id, other.id])


def test_more_than_one_step_holds_is_placed_once_each(stack):
    add_node(stack, memory=2600)
    assert len({each["Name"] for each in place(stack, sized(270))}) == 260
    assert len(allocs_of(stack)) == 260
    assert [each["QueuedAllocations"] for each in blocked(stack)] == [{"g": 10}]


def test_workers_killed_while_storing_a_plan_lose_nothing_and_double_nothing(fresh_stack):
    stack, names = fresh_stack, ["a", "b", "c"]
    for name in names:
        register(stack, job(group(task(), Count=20), name=name))
    settle(stack)

    stall_after_alloc_inserts(stack, lock=7)
    with closing(stack.connect()) as holder:
        holder.cursor().execute("SELECT pg_advisory_lock(7)")
        add_node(stack)
        wait_until(lambda: stack.sql("SELECT 1 FROM pg_locks WHERE objid = 7 AND NOT granted"))
        held = leases(stack)
        for pid in stack.pids("worker"):
            os.kill(pid, signal.SIGKILL)

    def is_answered():
        expire_leases(stack, held)
        reply = stack.get("/v1/evaluations")
        return reply.status == 200 and {each["Status"] for each in reply.json()} == {"complete"}

    wait_until(is_answered)
    for name in names:
        assert sorted(each["Name"] for each in allocs_of(stack, name)) == sorted(
            f"{name}.g[{number}]" for number in range(20))
