"""A node that is out of contact for longer than its TTL, and returns."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from fake_node import add_node, ids, live, place, settle
from faults import frozen
from identities import identity, verify
from job_runs import (allocs_of, await_allocs, fetch, pids_of, register, set_flag, stop_job,
                      until_flag)
from job_specs import batch, group, job, sized, task
from polling import wait_until
from private_schema.nodes import (ask_to_start, count_blocked_node_calls, expire_heartbeat,
                                  make_nodes_steady, send_heartbeat)
from private_schema.scheduling import collect_finished
from replies import ok


def statuses(stack, alloc):
    now = fetch(stack, alloc)
    return now["ClientStatus"], now["DesiredStatus"]


def may_start(node, alloc):
    return ok(node.put(f"/start?alloc={alloc['ID']}")).json()["Granted"]


def come_back(stack, node):
    ok(node.put("/heartbeat"))
    wait_until(lambda: node.status() == "ready")
    settle(stack)


def open_evaluations(stack):
    return [each for each in ok(stack.get("/v1/evaluations")).json()
            if each["Status"] in ("pending", "blocked")]


def lose(stack, spec=None):
    """A node that is down, what it ran, another node, and the replacement there."""
    node = add_node(stack)
    [alloc] = place(stack, spec or sized())
    node.report("running", alloc)
    other = add_node(stack)
    node.fall_silent()
    [replacement] = live(stack)
    return node, alloc, other, replacement


def test_every_task_outlives_a_frozen_nginx(new_stack, new_agent):
    stack = new_stack(workers=1).start(env={"ALLOCD_HEARTBEAT_TTL": "3s"})
    agents = {each.id: each for each in (new_agent(stack=stack).start() for _ in range(2))}
    served = task(Identity={"File": True}, Identities=[identity("brief", 3, File=True)],
                  Services=[{"Name": "db", "Provider": "nomad"}])
    register(stack, job(group(served, Count=4)))
    register(stack, job(name="everywhere", Type="system"))
    register(stack, batch(task(until_flag()), name="once"))
    lasting = await_allocs(stack, *["running"] * 4)
    lasting += await_allocs(stack, "running", "running", name="everywhere")
    [once] = await_allocs(stack, "running", name="once")
    pids = [pids_of(each) for each in lasting]

    with frozen(*stack.pids("nginx")):
        wait_until(lambda: stack.sql("SELECT DISTINCT status FROM allocd.nodes") == [("down",)])
        set_flag(agents[once["NodeID"]], once)
        wait_until(lambda: not pids_of(once))
        brief = agents[lasting[0]["NodeID"]].path(lasting[0], "t/secrets/nomad_brief.jwt")
        stale = brief.read_text()

    def is_whole():
        unfinished = [each for each in ok(stack.get("/v1/allocations")).json()
                      if each["ClientStatus"] != "complete"]
        return (sorted(ids(unfinished)) == sorted(ids(lasting)) and not open_evaluations(stack)
                and len(ok(stack.get("/v1/service/db")).json()) == 4)
    wait_until(is_whole)
    assert {statuses(stack, each) for each in lasting} == {("running", "run")}
    assert [pids_of(each) for each in lasting] == pids
    assert statuses(stack, once) == ("complete", "run")
    assert [each["ID"] for each in allocs_of(stack, "once")
            if each["TaskStates"]["t"]["StartedAt"]] == [once["ID"]]
    token = agents[lasting[0]["NodeID"]].path(lasting[0], "t/secrets/nomad_token").read_text()
    ok(stack.get("/v1/service/db", token=token))
    wait_until(lambda: brief.read_text() != stale)
    verify(stack, brief.read_text(), verify_exp=False)


@pytest.mark.parametrize("kind", ["service", "batch", "system"])
def test_the_only_node_gets_back_what_it_lost(stack, kind):
    node = add_node(stack)
    [alloc] = place(stack, job(Type=kind))
    node.report("running", alloc)
    node.fall_silent()
    settle(stack)
    assert statuses(stack, alloc) == ("lost", "stop")
    assert node.get("/allocations").status == node.get(f"/batch?ids={alloc['ID']}").status == 409
    collect_finished(stack)

    come_back(stack, node)
    assert ids(allocs_of(stack)) == [alloc["ID"]] and not open_evaluations(stack)
    assert statuses(stack, alloc) == ("running", "run")
    assert "lost" not in json.dumps(fetch(stack, alloc))


def test_a_replacement_that_has_not_started_is_withdrawn(stack):
    node, alloc, other, replacement = lose(stack)
    come_back(stack, node)
    assert ids(live(stack)) == [alloc["ID"]] and not may_start(other, replacement)

    other.report("complete", replacement)
    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop"))
    [later] = live(stack)
    assert fetch(stack, later)["PreviousAllocation"] == alloc["ID"]


def test_a_replacement_that_may_start_ends_the_loss_for_good(stack):
    node, alloc, other, replacement = lose(stack)
    assert node.put(f"/start?alloc={replacement['ID']}").status == 403
    assert may_start(other, replacement)
    come_back(stack, node)
    assert ids(live(stack)) == [replacement["ID"]] and statuses(stack, alloc) == ("lost", "stop")
    assert may_start(other, replacement)


@pytest.mark.parametrize("first", ["return", "start"])
def test_of_a_return_and_a_start_at_once_only_the_first_counts(stack, first):
    node, alloc, other, replacement = lose(stack)
    earlier = stack.connect()
    with ThreadPoolExecutor() as pool, earlier:
        if first == "return":
            send_heartbeat(earlier, node.id)
            later = pool.submit(may_start, other, replacement)
        else:
            ask_to_start(earlier, other.id, replacement["ID"])
            later = pool.submit(come_back, stack, node)
        wait_until(lambda: count_blocked_node_calls(stack))
    earlier.close()
    assert not later.result()
    assert ids(live(stack)) == [(alloc if first == "return" else replacement)["ID"]]


def test_a_node_that_was_cut_off_too_waits_for_the_others(stack):
    node, alloc, other, replacement = lose(stack)
    expire_heartbeat(stack, other.id, after="7 s")
    assert not may_start(other, replacement)
    other.fall_silent()
    come_back(stack, other)
    assert ids(live(stack)) == [replacement["ID"]] and not may_start(other, replacement)
    make_nodes_steady(stack)
    assert may_start(other, replacement)


def test_a_chain_of_replacements_is_withdrawn_whole(stack):
    node, alloc, other, _ = lose(stack)
    add_node(stack)
    other.fall_silent()
    settle(stack)
    for each in node, other:
        come_back(stack, each)
        assert ids(live(stack)) == [alloc["ID"]]


def test_what_was_stopped_meanwhile_does_not_come_back(stack):
    node, alloc, _, _ = lose(stack)
    stop_job(stack)
    come_back(stack, node)
    assert live(stack) == [] and statuses(stack, alloc) == ("running", "stop")
