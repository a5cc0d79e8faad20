"""An agent deletes an allocation's files only when the server says that it may."""
import shutil
import signal
import uuid

import pytest

from durations import SECOND
from fake_node import add_node, live, place, settle
from job_runs import (allocs_of, await_allocs, await_event, await_output, await_status, events,
                      fetch, pids_of, register, run, stop_job)
from job_specs import batch, group, job, sized, task
from polling import wait_until
from private_schema.nodes import (count_removals, expire_heartbeat, forget_jobs_and_allocs,
                                  forget_nodes, make_nodes_steady,
                                  outlast_nodes_and_collected_allocs)
from replies import ok
from streams import of_alloc

MIGRATE = {"Migrate": True}
EAGER = ("--gc-max-allocs", 0, "--gc-disk-percent", 0)
COUNTER = task("echo x >> ../alloc/data/runs; wc -l < ../alloc/data/runs; exec sleep 600")


def counting_on(agent):
    return job(group(COUNTER, EphemeralDisk=MIGRATE), Constraints=[
        {"LTarget": "${node.unique.id}", "Operand": "=", "RTarget": agent.id}])


def start_counting(stack, agent):
    alloc = run(stack, counting_on(agent))
    await_output(agent, alloc, "1")
    return alloc


def await_collection(stack, agent):
    """Returns once an agent with EAGER has collected all that it may."""
    spec = batch(task("true"), name=str(uuid.uuid4()))
    spec["Constraints"] = counting_on(agent)["Constraints"]
    finished = run(stack, spec, "complete")
    wait_until(lambda: not agent.path(finished).exists())


def is_collectable(node, alloc):
    return ok(node.get(f"/collectable?ids={alloc['ID']}")).json()[alloc["ID"]]


def source_for(node, alloc):
    return ok(node.get(f"/predecessor?alloc={alloc['ID']}")).json().get("AllocID")


def replace(stack, alloc):
    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop"))
    [successor] = live(stack)
    return successor


def test_what_the_server_does_not_know_is_ended_and_its_files_are_kept(stack, new_agent):
    agent = new_agent(*EAGER).start()
    alloc = start_counting(stack, agent)
    forget_jobs_and_allocs(stack)
    wait_until(lambda: f'path="{agent.path(alloc)}"' in agent.log() and not pids_of(alloc))

    assert agent.stop() == 0
    forget_nodes(stack)
    await_collection(stack, agent.start())
    ok(stack.put("/v1/client/gc"))
    assert agent.path(alloc, "alloc/data/runs").read_text() == "x\n"
    assert agent.log().count(f'path="{agent.path(alloc)}"') == 2

    shutil.rmtree(agent.path(alloc))
    wait_until(lambda: not (agent.directory / "state" / alloc["ID"]).exists())


def test_a_purge_reaches_an_agent_that_was_away_for_longer_than_any_record_lasts(stack, agent):
    alloc = start_counting(stack, agent)
    assert agent.stop() == 0
    stop_job(stack, "?purge=true")
    outlast_nodes_and_collected_allocs(stack)
    agent.start()
    wait_until(lambda: not (agent.directory / "state" / alloc["ID"]).exists())
    assert not agent.path(alloc).exists() and not pids_of(alloc)

    assert agent.stop() == 0
    agent.start()
    wait_until(lambda: count_removals(stack) == 0)


def test_an_inventory_speaks_only_for_its_node_and_its_range(stack):
    node = add_node(stack)
    allocs = place(stack, sized(3))
    low, middle, high = sorted(each["ID"] for each in allocs)
    other = add_node(stack)
    node.report("complete", *allocs)
    stop_job(stack, "?purge=true")

    def removed(asker, first, last, *held):
        path = f"/inventory?first={first}&last={last}&ids={','.join(held)}"
        return sorted(ok(asker.put(path)).json()["Removed"])
    assert removed(other, low, high, low) == []
    assert removed(node, low, middle, low, *(str(uuid.uuid4()) for _ in range(499))) == [low]
    assert removed(node, low, high, low, middle, high) == [low, high]
    assert node.put("/inventory").status == 400


def test_data_outlasts_every_collection_until_a_successor_has_it(stack, new_agent):
    old, absent, new = (new_agent(*EAGER).start() for _ in range(3))
    previous = start_counting(stack, old)
    assert absent.stop() == new.stop() == 0
    for target in absent, new:
        register(stack, counting_on(target))
        for each in live(stack):
            if each["NodeID"] != target.id:
                replace(stack, each)
    await_status(stack, previous, "complete")

    await_collection(stack, old)
    assert stack.put(of_alloc(previous, "gc")).status == 409
    ok(stack.put(f"/v1/client/gc?node_id={old.id}"))
    ok(stack.put("/v1/system/gc"))

    [successor] = live(stack)
    assert await_output(new.start(), successor, "\n") == "2\n"
    wait_until(lambda: not old.path(previous).exists())


def test_a_fetch_is_tried_again_until_the_old_node_answers_or_is_down(stack, new_agent):
    agents = [new_agent().start() for _ in range(2)]
    start_counting(stack, agents[0])
    for returns, output in (True, "2\n"), (False, "1\n"):
        old, new = agents
        [previous] = live(stack)
        assert new.stop() == 0
        register(stack, counting_on(new))
        if live(stack)[0]["ID"] == previous["ID"]:
            replace(stack, previous)
        await_status(stack, previous, "complete")
        old.stop(signal.SIGKILL)
        new.start()
        [successor] = live(stack)
        await_event(stack, successor, "Migration Delayed")
        if returns:
            old.start()
        else:
            make_nodes_steady(stack)
            expire_heartbeat(stack, old.id)
        assert await_output(new, successor, "\n") == output
        assert ("Migration Failed" in events(await_event(stack, successor, "Started"))) != returns
        agents.reverse()


@pytest.mark.parametrize("disk", [MIGRATE, {"Sticky": True}, {}])
def test_data_is_kept_for_a_successor_that_is_not_placed_yet(stack, disk):
    node = add_node(stack)
    later = {"Delay": 3600 * SECOND, "DelayFunction": "constant", "Unlimited": True}
    [alloc] = place(stack, sized(EphemeralDisk=disk, ReschedulePolicy=later))
    assert not is_collectable(node, alloc)
    node.report("failed", alloc)
    settle(stack)
    assert is_collectable(node, alloc) == (not disk)
    stop_job(stack)
    assert is_collectable(node, alloc)


def test_data_goes_when_its_slot_is_done_or_gone(stack):
    node = add_node(stack)
    [done] = place(stack, job(group(EphemeralDisk=MIGRATE), name="once", Type="batch"))
    _, spare = place(stack, sized(2, EphemeralDisk=MIGRATE))
    place(stack, sized(1, EphemeralDisk=MIGRATE))
    node.report("complete", done, spare)
    assert is_collectable(node, done) and is_collectable(node, spare)


@pytest.mark.parametrize("got_it", [False, True])
def test_data_comes_from_the_last_allocation_that_had_it(stack, got_it):
    node = add_node(stack)
    [first] = place(stack, sized(EphemeralDisk={"Sticky": True}))
    second = replace(stack, first)
    assert source_for(node, second) is None
    node.report("complete", first)
    ok(node.put(f"/start?alloc={second['ID']}"))
    third = replace(stack, second)
    assert source_for(node, third) is None

    node.report("complete", second, Prepared=got_it)
    ok(stack.put("/v1/system/gc"))
    source = second if got_it else first
    assert source_for(node, third) == source["ID"]
    assert {each["ID"] for each in allocs_of(stack)} == {source["ID"], third["ID"]}
    node.report("pending", third, Prepared=True)
    ok(stack.put("/v1/system/gc"))
    assert [each["ID"] for each in await_allocs(stack, "pending")] == [fetch(stack, third)["ID"]]
