"""States are stored as deltas, and each comes back whole, whatever wrote it."""
import random
from contextlib import closing

import psycopg2
import pytest

from alloc_history import change, changed, history_of, hours_ago, task_states
from alloc_records import allocation, load, new_id
from event_stream import Subscriber
from private_schema.allocs import amend_alloc, amend_allocs, insert_allocs, truncate_allocs
from private_schema.counter import last_index
from private_schema.history import history_writes_of, replace_alloc, stored_state_sizes
from private_schema.ingest import drop
from replies import ok


def without_job(stack, alloc):
    whole = ok(stack.get(f"/v1/allocation/{alloc['ID']}")).json()
    del whole["Job"]
    return whole


def window(last):
    """A task's last ten events, of about 500 bytes each."""
    return task_states(*({"Type": "Restarting", "Time": n + 1, "Details": {},
                          "DisplayMessage": f"{n} {'x' * 500}"}
                         for n in range(max(0, last - 9), last + 1)), Restarts=last)


def timeline(stack):
    return stack.sql("SELECT changed_at, ended_at::text = 'infinity' OR ended_at = lead(changed_at)"
                     " OVER (ORDER BY id), gone, cpu_mhz"
                     " FROM allocd.allocation_history ORDER BY id")


def test_any_series_of_states_comes_back_whole_by_page_and_as_events(stack):
    chance, start = random.Random(1), last_index(stack) + 1
    odd_texts = ["", "}", "}}{", "\x01", "\x011}", "é\"\\", "}" * 150]
    choices = {
        "TaskStates": [None, {}, window(3), window(12), window(13),
                       {f"t{n}": window(n)["t"] for n in range(12)},
                       *(task_states({"Type": text, "Time": 1}) for text in odd_texts)],
        "Metrics": [None, {}, {"NodesEvaluated": 1}], "Resources": [{"CPU": 1}, {"CPU": 2}],
        "DeploymentStatus": [None, {"Healthy": True}], "ClientDescription": odd_texts}
    base = allocation()
    insert_allocs(stack, [base])
    expected = [without_job(stack, base)]
    base = {name: value for name, value in base.items() if name not in choices}
    with closing(stack.connect()) as connection:
        for _ in range(50):
            for _ in range(chance.choice([1, 1, 2])):  # a second write retells the state
                replace_alloc(connection, {**base, **{
                    name: chance.choice(values) for name, values in choices.items()
                    if chance.random() < 0.8}})
            connection.commit()
            expected.append(without_job(stack, base))
    assert history_of(stack, base) == expected

    drop(stack, base)
    for reverse, order in ("false", expected), ("true", expected[::-1]):
        states, token = [], ""
        while token is not None:
            reply = ok(stack.get(f"/v1/allocation/{base['ID']}/history?per_page=7"
                                 f"&reverse={reverse}&next_token={token}"))
            states += reply.json()
            token = reply.headers["X-Nomad-NextToken"]
        assert states == order
    with Subscriber(stack, f"index={start}") as subscriber:
        assert [each["Payload"]["Allocation"] for each in subscriber.events(52)] == [
            *expected, expected[-1]]


def test_a_state_stores_little_more_than_what_changed(stack):
    alloc, = load(stack, [allocation(TaskStates=window(20))])
    change(stack, alloc, TaskStates=window(21))
    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop"))
    with_event, with_stop = stored_state_sizes(stack)
    assert with_event < 1200 and with_stop < 500


def test_a_new_allocation_writes_no_history_and_a_change_only_inserts(stack):
    with closing(stack.connect()) as connection:
        assert history_writes_of(connection, lambda: insert_allocs(
            connection, [allocation() for _ in range(30)])) == (0, 0)
        connection.commit()
        assert history_writes_of(connection, lambda: amend_allocs(
            connection, ClientStatus="failed")) == (30, 0)


def test_a_fuller_record_retimes_its_state_and_leaves_those_before_it_whole(stack):
    first, = load(stack, [allocation(ModifyTime=hours_ago(3), TaskStates=window(1))])
    before = history_of(stack, first)
    whole = changed(first, ModifyTime=hours_ago(1), TaskStates=window(2),
                    AllocatedResources={"Tasks": {"t": {"Cpu": {"CpuShares": 70}}}})
    stub = {name: value for name, value in whole.items()
            if name not in ("Job", "AllocatedResources", "AllocModifyIndex", "TaskStates")}
    load(stack, [{**stub, "JobType": "service", "JobVersion": 0, "ModifyTime": hours_ago(2)}])
    load(stack, [whole])
    assert history_of(stack, first) == [*before, without_job(stack, first)]
    (_, *earlier), (began, *later) = timeline(stack)
    assert earlier == later == [True, False, 70]
    assert began.timestamp() * 1e9 == whole["ModifyTime"]


def test_an_allocation_that_comes_back_keeps_its_states_and_its_collection(stack):
    first, = load(stack, [allocation(ModifyTime=hours_ago(3), TaskStates=window(1), Job=None)])
    second = change(stack, first, ModifyTime=hours_ago(2), TaskStates=window(2))
    before = history_of(stack, first)
    drop(stack, first)
    change(stack, second, TaskStates=window(3), Resources={"CPU": 5})
    assert history_of(stack, first) == [*before, without_job(stack, first)]
    rows = timeline(stack)
    assert [row[1:] for row in rows] == [(True, gone, 5) for gone in (False, False, True, False)]
    assert rows[3][0] == rows[2][0]  # it does not begin before it was gone


def test_truncating_by_hand_ends_each_state_and_loses_none(stack):
    alloc, = load(stack, [allocation(ClientStatus="pending", ModifyTime=hours_ago(1))])
    change(stack, alloc, ClientStatus="running")
    before = history_of(stack, alloc)
    truncate_allocs(stack)
    assert history_of(stack, alloc) == before
    assert [row[1:3] for row in timeline(stack)] == [(True, False), (True, False), (True, True)]


def test_an_allocations_id_cannot_be_changed_by_hand(stack):
    alloc, = load(stack, [allocation()])
    with pytest.raises(psycopg2.Error, match="ID never changes"):
        amend_alloc(stack, alloc["ID"], ID=new_id())
