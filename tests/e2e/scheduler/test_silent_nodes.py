"""Finding silent nodes whatever else goes on, and losing and returning allocations in steps."""
from collections import Counter
from contextlib import closing

import pytest

from fake_node import add_node, ids, live, place, settle
from job_runs import allocs_of, register
from job_specs import sized
from polling import wait_until
from private_schema.counter import STEP_ROWS, lock_counter
from private_schema.nodes import (copy_node, expire_heartbeat, heartbeat_expiry, is_returning,
                                  is_settling, last_search, mark_nodes_down, never_expire_heartbeat,
                                  plant_outage, settling_by_hand, take_settling_step)
from replies import ok


def statuses(stack, node):
    return Counter((each["ClientStatus"], each["DesiredStatus"])
                   for each in allocs_of(stack) if each["NodeID"] == node.id)


def await_search(stack):
    before = last_search(stack)
    wait_until(lambda: last_search(stack) > before)


def make_contact(stack, node, how="heartbeat"):
    ok(node.put("/heartbeat") if how == "heartbeat" else node.register())
    never_expire_heartbeat(stack, node.id)
    wait_until(lambda: is_returning(stack, node.id) or node.status() == "ready")


def await_settled(stack):
    wait_until(lambda: not is_settling(stack))
    settle(stack)


def running_on_one_node(stack, count):
    node = add_node(stack, memory=100_000)
    allocs = place(stack, sized(count))
    node.report("running", *allocs)
    return node, allocs


def test_heartbeats_and_the_search_go_on_while_no_write_can(stack):
    healthy, silent, returning = (add_node(stack) for _ in range(3))
    returning.fall_silent()
    with closing(stack.connect()) as holder:
        lock_counter(holder)
        expire_heartbeat(stack, silent.id, after="-3 s")
        for node in healthy, returning:
            ok(node.put("/heartbeat"))
            never_expire_heartbeat(stack, node.id)
            await_search(stack)
    wait_until(lambda: [each.status() for each in (healthy, silent, returning)]
               == ["ready", "down", "ready"])


def test_an_outage_does_not_count_against_a_node_and_saves_none_that_was_silent_before(stack):
    healthy, silent = add_node(stack), add_node(stack)
    [(began,)] = stack.sql("SELECT now()")
    plant_outage(stack, {healthy.id: "12 s", silent.id: "-1 s"})
    wait_until(lambda: silent.status() == "down")
    assert (heartbeat_expiry(stack, healthy.id) - began).total_seconds() >= 12
    assert healthy.status() == "ready"


def test_many_silent_nodes_are_marked_in_small_writes(stack):
    node = add_node(stack)
    copy_node(stack, node.id, 450)

    def marked():
        return Counter(each["ModifyIndex"] for each in ok(stack.get("/v1/nodes")).json()
                       if each["Status"] == "down")
    wait_until(lambda: marked().total() == 450)
    assert max(marked().values()) <= STEP_ROWS and node.status() == "ready"


@pytest.mark.parametrize("how", ["heartbeat", "registration"])
def test_a_large_node_loses_and_gets_back_its_allocations_in_steps(stack, how):
    node, allocs = running_on_one_node(stack, 250)
    other = add_node(stack, memory=100_000)
    node.fall_silent()
    await_settled(stack)
    assert statuses(stack, node) == {("lost", "stop"): 250}
    replacements = live(stack)
    assert {each["NodeID"] for each in replacements} == {other.id} and len(replacements) == 250

    def may_start(alloc):
        return ok(other.put(f"/start?alloc={alloc['ID']}")).json()["Granted"]
    assert may_start(replacements[0])

    with settling_by_hand(stack):
        make_contact(stack, node, how)
        take_settling_step(stack)
        assert set(statuses(stack, node)) == {("lost", "stop"), ("running", "run")}
        assert node.status() == "down"
        for rest in "/changes", "/allocations", f"/records?ids={allocs[0]['ID']}":
            assert node.get(rest).status == 409
        waiting = [each for each in live(stack)[1:] if each["NodeID"] == other.id]
        assert not may_start(waiting[0])
    await_settled(stack)
    assert node.status() == "ready"
    assert ids(live(stack)) == ids(replacements[:1] + allocs[1:])
    [(largest,)] = stack.sql("""
        SELECT count(*) FROM (SELECT modify_index, client_status <> lag(client_status)
                                     OVER (PARTITION BY alloc_id ORDER BY modify_index) AS changed
                                FROM allocd.allocation_history WHERE node_id = %s) AS states
         WHERE changed GROUP BY modify_index ORDER BY 1 DESC LIMIT 1""", node.id)
    assert largest <= STEP_ROWS


def test_a_node_may_change_its_direction_between_any_two_steps(stack):
    node, allocs = running_on_one_node(stack, 400)
    with settling_by_hand(stack):
        node.fall_silent()
        take_settling_step(stack)
        lost = statuses(stack, node)["lost", "stop"]
        assert STEP_ROWS <= lost < 400

        make_contact(stack, node)
        take_settling_step(stack)
        assert 0 < statuses(stack, node)["lost", "stop"] < lost

        expire_heartbeat(stack, node.id, after="-3 s")
        wait_until(lambda: not is_returning(stack, node.id))
        while is_settling(stack):
            take_settling_step(stack)
        assert statuses(stack, node) == {("lost", "stop"): 400}
        make_contact(stack, node)
    await_settled(stack)
    assert node.status() == "ready" and statuses(stack, node) == {("running", "run"): 400}
    assert ids(live(stack)) == ids(allocs)


def test_a_job_that_changed_while_its_node_was_away_is_brought_up_to_date(stack):
    node, allocs = running_on_one_node(stack, 60)
    node.fall_silent()
    await_settled(stack)
    register(stack, sized(59))
    make_contact(stack, node)
    await_settled(stack)
    assert len(live(stack)) == 59 and set(ids(live(stack))) < set(ids(allocs))
    assert {each["JobVersion"] for each in live(stack)} == {1}


@pytest.mark.parametrize("how", ["heartbeat", "registration"])
def test_an_update_reaches_a_node_that_returns_before_it_has_lost_anything(stack, how):
    node, allocs = running_on_one_node(stack, 2)
    with settling_by_hand(stack):
        mark_nodes_down(stack)
        expire_heartbeat(stack, node.id, after="-3 s")
        assert {each["JobVersion"] for each in place(stack, sized(2) | {"Priority": 60})} == {0}
        make_contact(stack, node, how)
    await_settled(stack)
    assert [(each["ID"], each["JobVersion"]) for each in live(stack)] == [
        (each["ID"], 1) for each in allocs]
