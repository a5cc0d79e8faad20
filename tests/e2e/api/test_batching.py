"""Requests that queue together share a call to the database, and each has its own result."""
import http.client
import json
from contextlib import closing, nullcontext

import pytest

from acl_records import READ_DEFAULT, client, put_namespace
from alloc_records import UNKNOWN, allocation, load
from fake_node import add_node, place
from job_specs import sized
from metrics import metrics
from polling import wait_until
from private_schema.allocs import (amend_alloc, disconnecting_alloc_writes, failing_alloc_writes,
                                   lock_allocs)
from private_schema.audit import count_audit_transactions
from private_schema.counter import lock_counter
from replies import ok
from stack import Response, running_stack

BLOCKED = """SELECT FROM pg_stat_activity
              WHERE application_name = 'allocd serve' AND wait_event_type = 'Lock'"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    """One worker, so that all share its queue. Three batches and a background write may wait for a
    lock at once, and must leave it a thread."""
    with running_stack(tmp_path_factory.mktemp("batching"), 1, {"ALLOCD_THREADS": "8"}) as own:
        yield own


def together(stack, lock, requests):
    """Sends each (method, path, token, body) while the first waits for what `lock` takes, given a
    connection; then commits."""
    def send(method, path, token, body=None):
        link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=30)
        link.request(method, path, body and json.dumps(body), {"X-Nomad-Token": token})
        return link

    with closing(stack.connect()) as holder:
        lock(holder)
        links = [send(*requests[0])]
        wait_until(lambda: stack.sql(BLOCKED))
        links += [send(*each) for each in requests[1:]]
        ok(stack.get("/v1/status/leader"))
        holder.commit()
    replies = []
    for link in links:
        with closing(link):
            reply = link.getresponse()
            replies.append(Response(reply.status, reply.headers, reply.read()))
    return replies


def stop(stack, alloc_id, query="", token=None):
    return "PUT", f"/v1/allocation/{alloc_id}/stop?{query}", token or stack.token


def test_stops_share_a_transaction_and_each_has_its_own_index_and_evaluation(stack):
    records = load(stack, [allocation(JobID=f"job{number}") for number in range(40)])
    replies = together(stack, lock_counter,
                       [stop(stack, each["ID"], f"reschedule={number % 2}")
                        for number, each in enumerate(records)])

    assert len({ok(reply).index for reply in replies}) == 40
    for number, (record, reply) in enumerate(zip(records, replies)):
        after = stack.get(f"/v1/allocation/{record['ID']}").json()
        assert after["ModifyIndex"] == after["AllocModifyIndex"] == reply.index
        assert after["DesiredTransition"]["Reschedule"] == bool(number % 2)
        evaluation = stack.get(f"/v1/evaluation/{reply.json()['EvalID']}").json()
        assert (evaluation["JobID"], evaluation["CreateIndex"]) == (record["JobID"], reply.index)
    assert stack.sql("SELECT count(*) FROM allocd.audit WHERE job_id LIKE 'job%'") == [(40,)]
    assert count_audit_transactions(stack, "job%") < 20


@pytest.mark.parametrize("breaks", [False, True])
def test_a_stop_that_fails_takes_no_other_with_it(stack, breaks):
    first, twice, odd, denied, last = (
        each["ID"] for each in load(stack, [allocation() for _ in range(5)]))
    reader = client(stack, READ_DEFAULT).secret
    with failing_alloc_writes(stack, odd) if breaks else nullcontext():
        replies = together(stack, lock_counter, [
            stop(stack, first), stop(stack, twice), stop(stack, UNKNOWN), stop(stack, odd),
            stop(stack, denied, token=reader), stop(stack, denied, "reschedule=maybe"),
            stop(stack, denied, token=UNKNOWN), stop(stack, "no-id"), stop(stack, twice.upper()),
            stop(stack, last)])

    assert [reply.status for reply in replies] == [
        200, 200, 404, 500 if breaks else 200, 403, 400, 403, 400, 200, 200]
    written = "SELECT count(*) - 1 FROM allocd.allocation_history WHERE alloc_id = %s"
    audited = "SELECT count(*) FROM allocd.audit WHERE allocation_id = %s"
    assert [(stack.sql(written, each)[0][0], stack.sql(audited, each)[0][0])
            for each in (twice, odd, denied, last)] == [(2, 2), (1 - breaks, 1), (0, 3), (1, 1)]


def outcomes(stack, alloc_id):
    return [outcome for outcome, in stack.sql(
        "SELECT outcome FROM allocd.audit WHERE allocation_id = %s ORDER BY id", alloc_id)]


def test_a_refusal_is_audited_though_its_batch_loses_the_connection(stack):
    first, fatal, denied = (each["ID"] for each in load(stack, [allocation() for _ in range(3)]))
    reader = client(stack, READ_DEFAULT).secret
    with disconnecting_alloc_writes(stack, fatal):
        replies = together(stack, lock_counter, [
            stop(stack, first), stop(stack, denied, token=UNKNOWN),
            stop(stack, denied, token=reader), stop(stack, fatal)])
    assert [reply.status for reply in replies[1:]] == [403, 403, 503]
    assert [each[:3] for each in outcomes(stack, denied)] == ["403", "403"]


def test_a_stop_does_not_follow_its_allocation_into_another_namespace(stack):
    put_namespace(stack, "prod")
    record, = load(stack, [allocation()])
    operator = client(stack, 'namespace "default" { capabilities = ["alloc-lifecycle"] }').secret
    reply, = together(stack, lambda holder: amend_alloc(holder, record["ID"], Namespace="prod"),
                      [stop(stack, record["ID"], token=operator)])
    assert reply.status == 404
    assert "DesiredTransition" not in stack.get(f"/v1/allocation/{record['ID']}").json()
    assert outcomes(stack, record["ID"]) == ["404 allocation not found"]


def test_gets_of_several_callers_each_keep_within_their_rights(stack):
    put_namespace(stack, "prod")
    records = load(stack, [allocation(Namespace=name) for name in 20 * ["default", "prod"]])
    reader = client(stack, READ_DEFAULT).secret

    # Only the gets of a caller whose rights the worker has kept are batched.
    def is_kept(token):
        hits = metrics(stack).get("allocd_cache_hits_total", 0)
        ok(stack.get("/v1/allocations", token=token))
        return metrics(stack).get("allocd_cache_hits_total", 0) > hits
    wait_until(lambda: is_kept(reader) and is_kept(stack.token))

    asked = [(each, token) for each in [*records, {"ID": UNKNOWN}]
             for token in (reader, stack.token)]
    replies = together(stack, lock_allocs,
                       [("GET", f"/v1/allocation/{each['ID']}", token) for each, token in asked])
    for (record, token), reply in zip(asked, replies):
        if record.get("Namespace") in ({"default"} if token == reader else {"default", "prod"}):
            assert ok(reply).json() == record
        else:
            assert (reply.status, reply.text) == (404, "alloc not found")


def test_a_report_that_is_refused_takes_no_other_with_it(stack):
    stack.empty()
    node = add_node(stack)
    allocs = place(stack, sized(count=4, name="reported"))
    stranger = add_node(stack)

    def report(sender, alloc, status="running"):
        return ("PUT", sender.path("/updates"), sender.secret,
                {"Allocs": [{"ID": alloc["ID"], "ClientStatus": status}]})

    replies = together(stack, lock_counter, [
        report(node, allocs[0]), report(node, allocs[1]), report(stranger, allocs[2]),
        report(node, allocs[2], "dozing"), report(node, allocs[3])])
    assert [reply.status for reply in replies] == [200, 200, 403, 400, 200]
    assert [stack.get(f"/v1/allocation/{each['ID']}").json()["ClientStatus"] for each in allocs] \
        == ["running", "running", "pending", "running"]


def test_a_node_that_floods_the_worker_with_reports_delays_only_itself(stack):
    stack.empty()
    nodes = [add_node(stack, memory=10) for _ in range(2)]
    held = {each["NodeID"]: each["ID"] for each in place(stack, sized(count=2, name="flooded"))}

    def report(node, number):
        return "PUT", node.path("/updates"), node.secret, {"Allocs": [
            {"ID": held[node.id], "ClientStatus": "running", "ClientDescription": str(number)}]}

    *flood, other = together(stack, lock_counter, [
        *(report(nodes[0], number) for number in range(64)), report(nodes[1], 0)])
    assert ok(other).index < sorted(ok(reply).index for reply in flood)[32]


def test_reports_of_one_allocation_in_a_batch_each_leave_their_state_and_events(stack):
    stack.empty()
    node = add_node(stack)
    alloc, = place(stack, sized(name="often"))
    replies = together(stack, lock_counter, [
        ("PUT", node.path("/updates"), node.secret, {"Allocs": [{
            "ID": alloc["ID"], "ClientStatus": "running",
            "TaskStates": {"t": {"Events": [{"Type": "Started", "Time": time}]}}}]})
        for time in range(1, 9)])

    indexes = sorted(ok(reply).index for reply in replies)
    assert stack.sql("""SELECT modify_index FROM allocd.allocation_history
                         WHERE alloc_id = %s AND client_status = 'running' ORDER BY id""",
                     alloc["ID"]) == [(index,) for index in indexes]
    assert stack.sql("SELECT count(*) FROM allocd.task_events WHERE alloc_id = %s",
                     alloc["ID"]) == [(8,)]
