"""Applying a plan in steps: what may happen between them, and what each may cost."""
from collections import Counter

import pytest

from alloc_records import new_id
from fake_node import add_node, ids, live, place, settle
from job_runs import allocs_of, fetch, register
from job_specs import sized
from polling import wait_until
from private_schema.allocs import delete_alloc
from private_schema.counter import STEP_ROWS
from private_schema.nodes import expire_heartbeat
from private_schema.planning import (counting_allocs_read, expire_leases,
                                     leases, make_evals_due, pausing_steps, queued_jobs,
                                     recorded_usage, refusing_allocs_of, skip_delay,
                                     wake_schedulers)
from replies import ok

STATIC_PORT = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]}


def evals_of(stack, name="web"):
    return sorted(ok(stack.get(f"/v1/job/{name}/evaluations")).json(),
                  key=lambda each: each["CreateIndex"])


def statuses(stack, name="web"):
    return [each["Status"] for each in evals_of(stack, name)]


def largest_write(records, index):
    return max(Counter(each[index] for each in records).values())


def add_large_node(stack):
    return add_node(stack, cpu=100_000, memory=100_000)


def test_a_large_job_is_placed_updated_and_stopped_in_steps(stack):
    add_large_node(stack)
    placed = place(stack, sized(450))
    assert len({each["Name"] for each in placed}) == 450
    assert largest_write(placed, "CreateIndex") <= STEP_ROWS

    updated = place(stack, {**sized(450), "Priority": 60})
    assert ids(updated) == ids(placed) and {each["JobVersion"] for each in updated} == {1}
    assert largest_write(updated, "ModifyIndex") <= STEP_ROWS

    ok(stack.delete("/v1/job/web"))
    assert live(stack) == []
    assert largest_write(allocs_of(stack), "ModifyIndex") <= STEP_ROWS
    assert statuses(stack) == ["complete"] * 3
    assert queued_jobs(stack) == []


def test_one_worker_serves_a_small_job_between_steps_and_reads_a_large_one_once(new_stack):
    stack = new_stack(workers=1)
    stack.start()
    node = add_large_node(stack)
    with counting_allocs_read(stack) as read:
        with pausing_steps(stack, "web") as held:
            register(stack, sized(700))
            held()
            register(stack, sized(name="small"))
        [small], large = live(stack, "small"), live(stack)
        assert small["CreateIndex"] < max(each["CreateIndex"] for each in large)
        assert read() == 0

        # A rolling update reads the job, and then only what each round has written.
        place(stack, sized(700, memory=20))
        before = read()
        for _ in range(5):
            node.report_health(*[each for each in live(stack) if each["JobVersion"] == 1])
        ok(stack.put(f"/v1/allocation/{large[-1]['ID']}/stop"))
        assert Counter(each["JobVersion"] for each in live(stack)) == {0: 693, 1: 7}
        assert before >= 700 and read() - before < 50


@pytest.mark.parametrize("members", [{"memory": 600}, {"cpu": 600}, STATIC_PORT])
def test_room_that_was_taken_since_the_plan_is_not_given_again(stack, members):
    add_node(stack)
    with pausing_steps(stack, "web") as held:
        register(stack, sized(**members))
        held()
        register(stack, sized(name="other", **members))
        wait_until(lambda: allocs_of(stack, "other"))
    assert live(stack) == []
    assert statuses(stack) == ["complete", "blocked"]


@pytest.mark.parametrize("change", ["expired", "down", "moved"])
def test_a_node_that_has_changed_since_the_plan_gets_nothing(stack, change):
    best, other = add_node(stack, memory=9000), add_node(stack)
    with pausing_steps(stack, "web") as held:
        register(stack, sized(2))
        held()
        if change == "expired":
            expire_heartbeat(stack, best.id)
        elif change == "down":
            best.fall_silent()
        else:
            best.description["NodePool"] = "other"
            ok(best.register())
    assert [each["NodeID"] for each in live(stack)] == [other.id] * 2
    assert len(allocs_of(stack)) == 2


def test_a_plan_for_a_job_that_has_changed_is_dropped(stack):
    add_node(stack)
    with pausing_steps(stack, "web") as held:
        register(stack, sized(3))
        held()
        register(stack, sized(1))
    settle(stack)
    assert [each["JobVersion"] for each in allocs_of(stack)] == [1]
    assert statuses(stack) == ["complete"] * 2


def test_reports_of_health_spoil_no_plan_and_an_end_is_planned_for_anew(stack):
    node = add_node(stack)
    healthy, done = place(stack, {**sized(2), "Type": "batch"})
    with pausing_steps(stack, "web") as held:
        ok(stack.delete("/v1/job/web"))
        held()
        node.report_health(healthy)
        node.report("complete", done)
    settle(stack)
    assert [fetch(stack, each)["DesiredStatus"] for each in (healthy, done)] == ["stop", "run"]


def test_what_ends_while_its_job_is_being_planned_is_replaced(stack):
    node = add_node(stack)
    first, second = place(stack, sized(2))
    with pausing_steps(stack, "web") as held:
        node.report("complete", first)
        held()
        node.report("complete", second)
    assert len(live(stack)) == 2


def test_health_that_is_reported_as_an_update_begins_lets_it_go_on(stack):
    node = add_node(stack)
    place(stack, sized(3))
    node.report_health(*place(stack, sized(3, memory=20))[:1])
    assert [each["JobVersion"] for each in live(stack)] == [1, 1, 0]
    node.report_health(live(stack)[1])
    node.report_health(live(stack)[2])
    assert [each["TriggeredBy"] for each in evals_of(stack)].count("rolling-update") == 2
    assert queued_jobs(stack) == []


def test_a_frozen_worker_loses_its_claim_and_places_nothing_twice(stack):
    add_node(stack)
    with pausing_steps(stack, "web") as held:
        register(stack, sized(3))
        held()
        frozen = leases(stack)

        def is_taken_over():
            expire_leases(stack, frozen)
            skip_delay(stack, "web")
            return len(held()) == 2

        wait_until(is_taken_over)
    settle(stack)
    assert len(allocs_of(stack)) == 3
    assert statuses(stack) == ["complete"]


def test_an_evaluation_that_keeps_failing_holds_up_no_other_and_is_followed_up(stack):
    add_node(stack)
    with refusing_allocs_of(stack, "web"):
        register(stack, sized())
        register(stack, sized(name="other"))
        wait_until(lambda: allocs_of(stack, "other"))
        wait_until(lambda: skip_delay(stack, "web") or statuses(stack) == ["failed", "pending"])
    failed, follow_up = evals_of(stack)
    assert failed["StatusDescription"].startswith("failed 3 times: ")
    assert 'violates check constraint "planted"' in failed["StatusDescription"]
    assert (follow_up["TriggeredBy"], follow_up["PreviousEval"]) == ("failed-follow-up",
                                                                     failed["ID"])
    make_evals_due(stack)
    assert len(live(stack)) == 1


def test_lost_connections_use_up_no_tries(stack):
    add_node(stack)
    with pausing_steps(stack, "web") as held:
        register(stack, sized())
        for _ in range(4):
            [backend] = held()
            stack.sql("SELECT pg_terminate_backend(%s, 30000)", backend)
            wait_until(lambda: wake_schedulers(stack) or stack.sql(
                "SELECT FROM pg_locks WHERE locktype = 'advisory' AND objid = 8 AND NOT granted"))
    assert len(live(stack)) == 1
    assert statuses(stack) == ["complete"]


def test_freed_room_goes_to_the_blocked_job_of_highest_priority_and_rewrites_no_other(stack):
    node = add_node(stack)
    [first] = place(stack, sized(memory=600, name="first"))
    for name, memory, priority in ("low", 600, 10), ("huge", 9000, 90), ("high", 600, 50):
        place(stack, {**sized(memory=memory, name=name), "Priority": priority})
    before = evals_of(stack, "low") + evals_of(stack, "huge")

    ok(stack.delete("/v1/job/first"))
    settle(stack)
    with pausing_steps(stack, "high") as held:
        node.report("complete", first)
        held()
    assert len(live(stack, "high")) == 1
    assert evals_of(stack, "low") + evals_of(stack, "huge") == before


def test_a_ready_node_reaches_every_system_job_in_steps(stack):
    names = [f"system-{number}" for number in range(60)]
    for name in names:
        register(stack, {**sized(name=name), "Type": "system"})
    settle(stack)
    add_node(stack, cpu=10_000, memory=10_000)
    settle(stack)
    assert sorted(each["JobID"] for each in stack.get("/v1/allocations").json()) == sorted(names)
    asked = [each for each in stack.get("/v1/evaluations").json()
             if each["TriggeredBy"] == "node-update"]
    assert len(asked) == 60 and largest_write(asked, "CreateIndex") < 60


def test_usage_follows_ends_losses_returns_and_deletions(stack):
    node = add_node(stack)
    spec = sized(120, cpu=1, memory=10, Networks=[{"DynamicPorts": [{"Label": "http"}]}])
    node.description["NodeResources"].update(Memory={"MemoryMB": 1200}, MaxDynamicPort=20119)
    ok(node.register())
    allocs = place(stack, {**spec, "Type": "batch"})
    ports = list(range(20000, 20120))
    assert recorded_usage(stack) == {node.id: (120, 1200, ports)}

    node.report("complete", allocs[0])
    ports.remove(fetch(stack, allocs[0])["AllocatedResources"]["Shared"]["Ports"][0]["Value"])
    assert recorded_usage(stack) == {node.id: (119, 1190, ports)}

    node.fall_silent()
    wait_until(lambda: recorded_usage(stack) == {node.id: (0, 0, [])})
    ok(node.put("/heartbeat"))
    wait_until(lambda: node.status() == "ready")
    assert recorded_usage(stack) == {node.id: (119, 1190, ports)}

    settle(stack)
    delete_alloc(stack, allocs[1]["ID"])
    assert len(live(stack)) == 119
    assert recorded_usage(stack)[node.id][:2] == (119, 1190)


def test_a_second_blocked_evaluation_from_a_caller_fails_no_plan(stack):
    add_node(stack, memory=10)
    alloc, = place(stack, sized(2))
    ok(stack.put("/v1/allocations/desired-transition", {
        "Allocs": {alloc["ID"]: {}},
        "Evals": [{"ID": new_id(), "JobID": "web", "Status": "blocked"}]}))
    place(stack, sized(3))
    assert statuses(stack) == ["complete", "blocked", "blocked", "complete"]
    add_node(stack)
    assert len(live(stack)) == 3 and set(statuses(stack)) == {"complete"}
