"""What is kept of an allocation's past, for how long, and who may read it."""
from contextlib import closing
from urllib.parse import quote

import pytest

from acl_records import READ_DEFAULT, client, may
from alloc_history import change, history_of, hours_ago, task_states
from alloc_records import UNKNOWN, allocation, load
from durations import SECOND
from fake_node import add_node, ids, place, settle
from job_runs import fetch
from job_specs import sized
from polling import wait_until
from private_schema.allocs import count_job_copies
from private_schema.audit import plant_audit
from private_schema.history import age_history, count_collected, prune_history
from private_schema.ingest import drop
from replies import ids_of, ok


def statuses(states):
    return [(each["DesiredStatus"], each["ClientStatus"]) for each in states]


def count(stack, table):
    return stack.sql(f"SELECT count(*) FROM {table}")[0][0]


def restarts(numbers):
    return task_states(*({"Type": "Restarting", "Time": n + 1, "DisplayMessage": str(n)}
                         for n in numbers))


def finished(stack):
    """An allocation that ran here, and was stopped."""
    node = add_node(stack)
    alloc, = place(stack, sized())
    node.report("running", alloc)
    ok(stack.delete("/v1/job/web"))
    settle(stack)
    node.report("complete", alloc, TaskStates=restarts([0]))
    return alloc


def test_history_has_each_state_oldest_first_and_outlasts_system_gc(stack):
    alloc = finished(stack)
    states = history_of(stack, alloc)
    assert statuses(states) == [("run", "pending"), ("run", "running"), ("stop", "running"),
                                ("stop", "complete")]
    assert {**states[-1], "Job": None} == {**fetch(stack, alloc), "Job": None}

    ok(stack.put("/v1/system/gc"))
    assert stack.get(f"/v1/allocation/{alloc['ID']}").status == 404
    assert history_of(stack, alloc) == states
    assert ids_of(stack.get("/v1/allocations")) == []
    assert ids_of(stack.get("/v1/allocations?collected=true")) == [alloc["ID"]]
    assert count(stack, "allocd.task_events") == 1


def test_workers_collect_and_then_prune_after_the_times_that_are_set(new_stack):
    stack = new_stack().start(env={"ALLOCD_COLLECT_AFTER": "1s", "ALLOCD_HISTORY_RETENTION": "4s"})
    imported, = load(stack, [allocation(JobID="old", ClientStatus="complete", ModifyTime=1)])
    alloc = finished(stack)
    wait_until(lambda: stack.get(f"/v1/allocation/{alloc['ID']}").status == 404, what="collection")
    wait_until(lambda: stack.get(f"/v1/allocation/{alloc['ID']}/history").status == 404,
               what="pruning")
    assert ids_of(stack.get("/v1/allocations?collected=true")) == [imported["ID"]]


def test_a_record_that_comes_again_or_late_adds_no_state(stack):
    first, = load(stack, [allocation(ClientStatus="pending")])
    second = change(stack, first, ClientStatus="running")
    load(stack, [second])
    load(stack, [first])
    assert statuses(history_of(stack, first)) == [("run", "pending"), ("run", "running")]


def test_a_fuller_record_of_the_same_state_completes_it(stack):
    whole = allocation(AllocatedResources={"Tasks": {"t": {"Cpu": {"CpuShares": 70}}}})
    stub = {name: value for name, value in whole.items()
            if name not in ("Job", "AllocatedResources", "AllocModifyIndex")}
    load(stack, [{**stub, "JobType": "service", "JobVersion": 0}])
    load(stack, [whole])
    state, = history_of(stack, whole)
    assert state["AllocatedResources"]["Tasks"]["t"]["Cpu"]["CpuShares"] == 70
    assert stack.sql("SELECT cpu_mhz FROM allocd.allocation_history") == [(70,)]


def test_every_task_event_is_kept_once_though_a_record_has_only_ten(stack):
    node = add_node(stack)
    alloc, = place(stack, sized())
    for first in range(0, 16, 5):
        node.report("running", alloc, TaskStates=restarts(range(first, first + 10)))
    node.report("complete", alloc, TaskStates=restarts(range(15, 25)))
    ok(stack.delete("/v1/job/web?purge=true"))
    assert stack.get(f"/v1/allocation/{alloc['ID']}").status == 404
    assert sorted(int(message) for message, in stack.sql(
        "SELECT message FROM allocd.task_events WHERE alloc_id = %s", alloc["ID"])) == [*range(25)]


def test_history_is_paged(stack):
    alloc, = load(stack, [allocation()])
    change(stack, change(stack, alloc))
    path = f"/v1/allocation/{alloc['ID']}/history?per_page=2"
    first = ok(stack.get(path))
    rest = ok(stack.get(f"{path}&next_token={first.headers['X-Nomad-NextToken']}"))
    assert [[each["ModifyIndex"] for each in page.json()] for page in (first, rest)] == [
        [10, 11], [12]]


@pytest.mark.parametrize("id", [UNKNOWN, "nonsense"])
def test_what_never_was_has_no_history(stack, id):
    assert stack.get(f"/v1/allocation/{id}/history").status == stack.get(
        f"/v1/allocation/{id}").status != 200


@pytest.mark.parametrize("collected", [False, True])
def test_history_needs_read_job_in_the_allocations_namespace(stack, collected):
    here, there = load(stack, [allocation(), allocation(Namespace="prod")])
    if collected:
        drop(stack, here, there)
    reader, lister = client(stack, READ_DEFAULT), client(stack, may("default", "list-jobs"))
    assert len(history_of(stack, here, token=reader.secret)) == 1
    unknown = stack.get(f"/v1/allocation/{UNKNOWN}/history", token=reader.secret)
    for alloc, token in (there, reader), (here, lister):
        reply = stack.get(f"/v1/allocation/{alloc['ID']}/history", token=token.secret)
        assert (reply.status, reply.text) == (404, unknown.text)
    assert stack.get(f"/v1/allocation/{here['ID']}/history", token=None).status in (403, 404)

    path = "/v1/allocations?collected=true&namespace="
    assert ids_of(stack.get(path + "*", token=reader.secret)) == [here["ID"]]
    assert stack.get(path + "prod", token=reader.secret).status == 403


@pytest.mark.parametrize("expression", ['JobID == "odd"', 'Name matches "^odd"',
                                        'Job.ID == "odd"', 'TaskStates.t.State == "dead"'])
def test_collected_allocations_are_filtered_and_paged_among_the_live(stack, expression):
    allocs = load(stack, [
        allocation(10 + n, JobID=["even", "odd"][n % 2],
                   TaskStates=task_states(state=["running", "dead"][n % 2])) for n in range(10)])
    before = ok(stack.get("/v1/allocations")).json()
    drop(stack, *allocs[1:4], allocs[7])
    assert ok(stack.get("/v1/allocations?collected=true")).json() == before

    pages, token = [], ""
    while token is not None:
        reply = stack.get(f"/v1/allocations?collected=true&per_page=2&next_token={token}"
                          f"&filter={quote(expression)}")
        pages += ids_of(reply)
        token = reply.headers["X-Nomad-NextToken"]
    assert pages == ids(allocs[1::2])


def test_an_allocation_that_comes_back_is_listed_once(stack):
    alloc, = load(stack, [allocation()])
    drop(stack, alloc)
    change(stack, alloc)
    assert ids_of(stack.get("/v1/allocations?collected=true")) == [alloc["ID"]]


def test_pruning_takes_what_is_old_but_no_state_that_still_holds(stack):
    alive, gone = load(stack, [allocation(ClientStatus="pending"),
                               allocation(JobID="gone", TaskStates=restarts([0]))])
    change(stack, alive, ClientStatus="running")
    drop(stack, gone)
    plant_audit(stack)

    def counts():
        return [count(stack, "allocd.allocation_history"), count(stack, "allocd.task_events"),
                count(stack, "allocd.audit"), count_job_copies(stack)]

    age_history(stack, 89)
    prune_history(stack)
    assert counts() == [4, 1, 1, 2]
    assert len(ids_of(stack.get("/v1/allocations?collected=true"))) == 2

    age_history(stack, 2)
    prune_history(stack)
    assert counts() == [1, 0, 0, 1]
    assert statuses(history_of(stack, alive)) == [("run", "running")]
    assert ids_of(stack.get("/v1/allocations?collected=true")) == [alive["ID"]]


def test_pruning_goes_in_batches(stack):
    allocs = load(stack, [allocation(ModifyTime=hours_ago(1)) for _ in range(250)])
    drop(stack, *allocs)
    with closing(stack.connect()) as connection:
        age_history(connection, 91)  # no worker sees that, since it is never committed
        for expected in (True, 150), (True, 50), (False, 0):
            more = prune_history(connection, retention=SECOND)
            assert (more, count_collected(connection)) == expected
            assert count(connection, "allocd.allocation_history") == 0


def test_history_is_kept_for_ninety_days_unless_set(stack):
    text = stack.run("serve", "--help").stdout
    assert f"{90 * 24}h" in text.split("--history-retention")[1].split("--")[0]


def test_a_filter_sees_the_outline_of_a_collected_allocation_without_a_job(stack):
    alloc, = load(stack, [allocation(Job=None)])
    drop(stack, alloc)
    found = stack.get("/v1/allocations?collected=true&filter=Job.ID==%22web%22").json()
    assert [row["ID"] for row in found] == [alloc["ID"]]
