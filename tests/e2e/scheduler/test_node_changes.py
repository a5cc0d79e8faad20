"""A node with many allocations: it is told only what has changed, and its reports go in steps."""
import uuid
from collections import Counter

import pytest

from blocking_queries import park, still_waiting
from fake_node import add_node, ids, place, settle
from job_runs import allocs_of, fetch
from job_specs import job, sized
from private_schema.allocs import delete_alloc
from private_schema.counter import STEP_ROWS, allocs_index, make_index_gap
from replies import ok

EVERY_ID = f"first={uuid.UUID(int=0)}&last={uuid.UUID(int=2 ** 128 - 1)}"


def changes(node, index):
    return ok(node.get(f"/changes?index={index}&wait=1ms"))


def test_the_watch_gives_only_what_the_server_has_changed(stack):
    node, (first, second) = add_node(stack), place(stack, sized(2))
    whole = changes(node, 0)
    assert whole.json()["Whole"] and whole.json()["Allocs"] == node.get("/allocations").json()

    waiter = park(stack, node.path("/changes"), token=node.secret)
    node.report("running", first, second)
    assert still_waiting(stack, waiter)
    [later] = place(stack, job(name="later"))
    placed = waiter.answer()
    assert placed.json() == {**whole.json(), "Whole": False,
                             "Allocs": {later["ID"]: fetch(stack, later)["AllocModifyIndex"]}}
    assert changes(node, placed.index).json()["Allocs"] == {}

    waiter = park(stack, node.path("/changes"), token=node.secret, index=placed.index)
    ok(stack.put(f"/v1/allocation/{first['ID']}/stop"))
    seen = waiter.answer().json()["Allocs"]
    assert first["ID"] in seen and second["ID"] not in seen


def test_the_watch_gives_removals_or_else_the_whole_list(stack):
    node, (kept, removed) = add_node(stack), place(stack, sized(2))
    node.report("complete", removed)
    settle(stack)
    waiter = park(stack, node.path("/changes"), token=node.secret)
    delete_alloc(stack, removed["ID"])
    told = waiter.answer()
    assert (told.json()["Removed"], told.json()["Whole"]) == ([removed["ID"]], False)

    assert ok(node.put(f"/inventory?{EVERY_ID}&ids={kept['ID']}")).json() == {
        "Removed": [], "More": False}
    assert not changes(node, told.index).json()["Whole"]
    missed = changes(node, waiter.index).json()
    assert missed["Whole"] and kept["ID"] in missed["Allocs"]


def test_the_watch_tells_when_writes_may_have_been_lost(stack):
    node, [alloc] = add_node(stack), place(stack, job())
    before = changes(node, 0)
    make_index_gap(stack)
    after = changes(node, before.index).json()
    assert after["Epoch"] != before.json()["Epoch"]
    assert after["Whole"] and list(after["Allocs"]) == [alloc["ID"]]


def test_records_bring_each_job_once_and_none_that_is_held(stack):
    node = add_node(stack)
    allocs = place(stack, sized(2)) + place(stack, job(name="other"))
    path = "/records?ids=" + ",".join([str(uuid.uuid4())] + ids(allocs))
    answer = ok(node.get(path)).json()
    keys = [each.pop("JobKey") for each in answer["Allocs"]]
    assert len(answer["Jobs"]) == 2
    assert [{**record, "Job": answer["Jobs"][key]} for record, key in zip(answer["Allocs"], keys)] \
        == [fetch(stack, each) for each in allocs]
    assert list(ok(node.get(f"{path}&have={keys[0]}")).json()["Jobs"]) == [keys[2]]

    for held in "x", ",".join(["ab"] * 51):
        reply = node.get(f"{path}&have={held}")
        assert reply.status == 400 and "up to 50" in reply.text
    assert add_node(stack).get(path).status == 403


def test_a_large_report_is_stored_in_steps_and_refused_whole(stack):
    other, [foreign] = add_node(stack, memory=10), place(stack, sized(name="other"))
    node = add_node(stack, memory=100_000)
    allocs = place(stack, sized(450))
    updates = [{"ID": each, "ClientStatus": "running"} for each in ids(allocs)]
    assert foreign["NodeID"] == other.id
    for last, status in [({"ID": foreign["ID"], "ClientStatus": "running"}, 403),
                         ({"ID": allocs[0]["ID"], "ClientStatus": "dozing"}, 400)]:
        assert node.put("/updates", {"Allocs": [*updates, last]}).status == status
    assert {each["ClientStatus"] for each in allocs_of(stack)} == {"pending"}

    index = ok(node.put("/updates", {"Allocs": updates})).json()["Index"]
    stored = allocs_of(stack)
    steps = Counter(each["ModifyIndex"] for each in stored)
    assert {each["ClientStatus"] for each in stored} == {"running"}
    assert max(steps.values()) == STEP_ROWS and max(steps) == index


@pytest.mark.parametrize("status", ["running", "failed"])
def test_a_report_that_changes_nothing_needs_no_write(stack, status):
    node, [alloc] = add_node(stack), place(stack, job())
    members = {"TaskStates": {"t": {"Events": [{"Time": number + 1} for number in range(12)]}},
               "DeploymentStatus": {"Healthy": True}, "Prepared": True, "NetworkStatus": {},
               "Services": [{"ID": f"_nomad-task-{alloc['ID']}-db", "ServiceName": "db"}]}
    node.report(status, alloc, **members)
    settle(stack)
    assert stack.sql("SELECT count(*) FROM allocd.task_events") == [(12,)]

    before = allocs_index(stack), fetch(stack, alloc)
    assert node.report(status, alloc, **members).json()["Index"] == before[0]
    assert (allocs_index(stack), fetch(stack, alloc)) == before
