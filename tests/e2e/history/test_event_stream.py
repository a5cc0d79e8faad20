"""GET /v1/event/stream."""
import json
import os
import signal
from contextlib import ExitStack

import pytest

from acl_records import READ_DEFAULT, client, may
from alloc_history import change, history_of
from alloc_records import allocation, load, new_id
from event_stream import Subscriber
from fake_node import add_node, ids, place
from job_specs import sized
from private_schema.allocs import amend_allocs
from private_schema.counter import last_index
from private_schema.history import age_history, prune_history
from private_schema.ingest import drop
from replies import ok
from stack import SAMPLES


def keys(events):
    return [each["Key"] for each in events]


def next_index(stack):
    return last_index(stack) + 1


def test_events_have_the_form_of_nomads(stack):
    recorded = json.loads((SAMPLES / "events-allocation.ndjson").read_text().splitlines()[1])
    theirs = recorded["Events"][0]
    with Subscriber(stack) as subscriber:
        assert subscriber.reply.readline() == b"{}\n"
        load(stack, [theirs])
        line = subscriber.line()
    assert line.keys() == recorded.keys()
    assert line["Events"] == [{**theirs, "Index": line["Index"]}]


def test_an_allocations_life_is_told_up_to_its_deletion(stack, request):
    node = add_node(stack)
    with Subscriber(stack) as subscriber:
        alloc, = place(stack, sized())
        node.report("running", alloc)
        request.getfixturevalue("evaluations_held")
        ok(stack.post(f"/v1/allocation/{alloc['ID']}/stop"))
        ok(stack.delete("/v1/job/web?purge=true"))
        node.report("complete", alloc)
        events = subscriber.events(6)
    assert [each["Type"] for each in events] == [
        "PlanResult", "AllocationUpdated", "AllocationUpdateDesiredStatus", "PlanResult",
        "AllocationUpdated", "AllocationDeleted"]
    assert keys(events) == [alloc["ID"]] * 6
    assert [each["Payload"]["Allocation"] for each in events[:5]] == history_of(stack, alloc)
    indexes = [each["Index"] for each in events]
    assert indexes == sorted(set(indexes))


def test_without_an_index_it_starts_from_now(stack):
    load(stack, [allocation()])
    with Subscriber(stack, "") as subscriber:
        later = load(stack, [allocation()])
        assert keys(subscriber.events(1)) == ids(later)


def test_it_resumes_from_every_index_without_a_gap(stack):
    start = next_index(stack)
    alloc, other = load(stack, [allocation(), allocation()])
    change(stack, change(stack, alloc))
    drop(stack, other)
    with Subscriber(stack, f"index={start}") as subscriber:
        lines = [subscriber.line() for _ in range(4)]
    assert [len(each["Events"]) for each in lines] == [2, 1, 1, 1]
    for n, line in enumerate(lines):
        for index in {line["Index"], lines[n - 1]["Index"] + 1 if n else start}:
            with Subscriber(stack, f"index={index}") as subscriber:
                assert [subscriber.line() for _ in lines[n:]] == lines[n:]


def test_an_index_yet_to_come_is_waited_for(stack):
    index = next_index(stack) + 1000
    with Subscriber(stack, f"index={index}") as subscriber:
        load(stack, [allocation()])
        wanted = load(stack, [allocation(index)])
        assert keys(subscriber.events(1)) == ids(wanted)


@pytest.mark.parametrize("size", [200, 201, 650])
def test_a_large_write_is_one_line(stack, size):
    rare = [allocation(JobID="rare"), allocation(JobID="rare")]
    allocs = load(stack, [rare[0], *(allocation() for _ in range(size - 2)), rare[1]])
    with Subscriber(stack) as everything, Subscriber(stack, "topic=Allocation:rare") as few:
        amend_allocs(stack, ClientDescription="all at once")
        last = load(stack, [allocation(JobID="rare")])
        for subscriber, expected in (everything, allocs), (few, rare):
            assert sorted(keys(subscriber.line()["Events"])) == sorted(ids(expected))
            assert keys(subscriber.line()["Events"]) == ids(last)


def test_a_subscriber_misses_nothing_when_workers_are_killed(fresh_stack):
    stack = fresh_stack
    with Subscriber(stack) as subscriber:
        load(stack, [allocation()])
        index = subscriber.line()["Index"]
        for pid in stack.pids("worker"):
            os.kill(pid, signal.SIGKILL)
    missed = load(stack, [allocation()])
    stack.stop()
    stack.start()
    with Subscriber(stack, f"index={index + 1}") as subscriber:
        assert keys(subscriber.events(1)) == ids(missed)
        assert stack.stop() == 0


def test_an_index_that_was_pruned_is_refused(stack):
    old = next_index(stack)
    alloc, = load(stack, [allocation()])
    age_history(stack, 91)
    prune_history(stack)
    change(stack, alloc)
    reply = stack.get(f"/v1/event/stream?topic=Allocation&index={old}")
    assert (reply.status, "too old" in reply.text) == (400, True)
    with Subscriber(stack, f"index={reply.text.split()[-1]}") as subscriber:
        assert subscriber.events(1)[0]["Payload"]["Allocation"]["ModifyIndex"] == 11


def test_a_topics_key_is_an_allocation_a_job_or_a_deployment(stack):
    start, deployment = next_index(stack), new_id()
    _, *wanted = load(stack, [allocation(), allocation(), allocation(JobID="a:b"),
                              allocation(DeploymentID=deployment)])
    topics = "".join(f"&topic=Allocation:{key}" for key in (wanted[0]["ID"], "a:b", deployment))
    with Subscriber(stack, f"index={start}{topics}") as subscriber:
        assert sorted(keys(subscriber.line()["Events"])) == sorted(ids(wanted))


@pytest.mark.parametrize("query", ["topic=Node", "topic=Allocation&topic=Job:web", "index=x"])
def test_a_bad_query_is_refused(stack, query):
    assert stack.get(f"/v1/event/stream?{query}").status == 400


def test_a_subscriber_gets_only_the_namespaces_that_it_may_read(stack):
    start = next_index(stack)
    here, there = load(stack, [allocation(), allocation(Namespace="prod")])
    reader = client(stack, READ_DEFAULT).secret
    for namespace, token, expected in (("*", reader, [here]), ("prod", stack.token, [there]),
                                       ("*", stack.token, [here, there])):
        with Subscriber(stack, f"index={start}&namespace={namespace}", token=token) as subscriber:
            assert sorted(keys(subscriber.line()["Events"])) == sorted(ids(expected))
    for token in reader, client(stack, may("prod", "list-jobs")).secret, None:
        assert stack.get("/v1/event/stream?namespace=prod", token=token).status == 403


def test_the_stream_ends_when_its_token_is_deleted(stack):
    reader = client(stack, READ_DEFAULT)
    with Subscriber(stack, token=reader.secret) as subscriber:
        ok(stack.delete(f"/v1/acl/token/{reader.accessor}"))
        load(stack, [allocation()])
        assert subscriber.line() is None


def test_no_identity_is_in_events_or_history(stack):
    with Subscriber(stack) as subscriber:
        alloc, = load(stack, [allocation(SignedIdentities={"t": "MARKER"})])
        assert "MARKER" not in json.dumps([subscriber.line(), history_of(stack, alloc)])


def test_a_quiet_stream_has_heartbeats(stack):
    with Subscriber(stack) as subscriber:
        assert [subscriber.reply.readline() for _ in range(2)] == [b"{}\n"] * 2


def test_subscribers_hold_no_threads(stack):
    def threads():
        return sum(len(os.listdir(f"/proc/{pid}/task")) for pid in stack.pids("worker"))

    with ExitStack() as cleanup:
        subscribers = [cleanup.enter_context(Subscriber(stack)) for _ in range(200)]
        assert threads() < 50
        allocs = load(stack, [allocation()])
        ok(stack.get("/v1/allocations"))
        assert [keys(each.events(1)) for each in subscribers] == [ids(allocs)] * 200
