"""Stops and desired transitions."""
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg2
import pytest

from acl_records import client
from alloc_records import RUNNING, SHOP, UNKNOWN, allocation, load, load_samples, new_id
from job_specs import sized
from polling import wait_until
from private_schema.allocs import delete_alloc
from private_schema.counter import is_waiting_to_write_transitions, lock_counter
from private_schema.scheduling import failing_eval_writes, slow_eval_writes
from replies import ok

pytestmark = pytest.mark.usefixtures("evaluations_held")

TRANSITIONS = "/v1/allocations/desired-transition"


def transition(stack, alloc_id):
    members = stack.get(f"/v1/allocation/{alloc_id}").json().get("DesiredTransition", {})
    return {name: value for name, value in members.items() if value is not None}


def state(stack):
    return [ok(stack.get(f"/v1/{kind}?namespace=*")).text
            for kind in ("allocations", "evaluations")]


@pytest.mark.parametrize("method, query, delay, reschedule", [
    ("PUT", "", False, False),
    ("POST", "no_shutdown_delay=true", True, False),
    ("PUT", "reschedule=1", False, True),
])
def test_a_stop_sets_the_transition_and_makes_an_evaluation(stack, method, query, delay,
                                                            reschedule):
    records = load_samples(stack)
    before = next(each for each in records if each["ID"] == SHOP)
    reply = stack.request(method, f"/v1/allocation/{SHOP}/stop?{query}")
    index = reply.json()["Index"]
    assert reply.index == index > max(each["ModifyIndex"] for each in records)
    assert "X-Nomad-KnownLeader" not in reply.headers

    after = stack.get(f"/v1/allocation/{SHOP}").json()
    assert after == {**before, "ModifyIndex": index, "AllocModifyIndex": index,
                     "ModifyTime": after["ModifyTime"],
                     "DesiredTransition": {"ForceReschedule": None, "Migrate": True,
                                           "MigrateDisablePlacement": None,
                                           "NoShutdownDelay": delay, "Reschedule": reschedule}}
    stub, = stack.get(f"/v1/allocations?namespace=prod&prefix={SHOP}").json()
    assert (stub["DesiredTransition"], stub["ModifyIndex"]) == (after["DesiredTransition"], index)

    evaluation = stack.get(f"/v1/evaluation/{reply.json()['EvalID']}").json()
    assert evaluation.pop("CreateTime") == evaluation.pop("ModifyTime") > 0
    assert evaluation == {
        "ID": reply.json()["EvalID"], "Namespace": "prod", "JobID": "shop", "Priority": 50,
        "Type": "service", "JobModifyIndex": before["Job"]["ModifyIndex"], "Status": "complete",
        "TriggeredBy": "alloc-stop", "CreateIndex": index, "ModifyIndex": index}


def test_a_stop_leaves_its_evaluation_to_the_scheduler_only_if_the_job_is_here(stack):
    record, = load(stack, [allocation(JobID="web")])

    def status_of_a_stop():
        eval_id = ok(stack.put(f"/v1/allocation/{record['ID']}/stop")).json()["EvalID"]
        return stack.get(f"/v1/evaluation/{eval_id}").json()["Status"]

    assert status_of_a_stop() == "complete"
    ok(stack.put("/v1/jobs", {"Job": sized(name="web")}))
    assert status_of_a_stop() == "pending"


@pytest.mark.parametrize("query", ["", "namespace=default", "namespace=prod", "namespace=*"])
def test_the_right_to_stop_is_that_of_the_allocations_namespace_whichever_is_named(stack, query):
    load_samples(stack)
    operator = client(stack, 'namespace "default" { capabilities = ["alloc-lifecycle"] }').secret
    assert [stack.put(f"/v1/allocation/{each}/stop?{query}", token=operator).status
            for each in (SHOP, RUNNING, UNKNOWN)] == [403, 200, 404]
    assert (transition(stack, SHOP), transition(stack, RUNNING)["Migrate"]) == ({}, True)
    assert stack.sql("SELECT allowed FROM allocd.audit ORDER BY id") == [
        (False,), (True,), (False,)]


def test_a_stop_whose_evaluation_fails_changes_nothing(stack):
    load_samples(stack)
    before = state(stack)
    with failing_eval_writes(stack):
        reply = stack.put(f"/v1/allocation/{RUNNING}/stop")
    assert (reply.status, reply.text) == (500, "database error")
    assert state(stack) == before


def test_concurrent_stops_each_get_their_own_index(stack):
    load_samples(stack)
    with ThreadPoolExecutor(8) as clients:
        replies = list(clients.map(lambda _: stack.put(f"/v1/allocation/{RUNNING}/stop"),
                                   range(40)))
    assert len({reply.index for reply in replies}) == 40
    assert stack.get(f"/v1/allocation/{RUNNING}").index == max(reply.index for reply in replies)


def test_a_stop_behind_a_long_write_gives_up_and_reads_go_on(stack):
    load_samples(stack)
    with closing(stack.connect()) as holder, ThreadPoolExecutor(1) as sender:
        holder.cursor().execute("SELECT allocd.stop_allocation(%s)", [SHOP])
        stop = sender.submit(stack.put, f"/v1/allocation/{RUNNING}/stop")
        assert stack.get(f"/v1/allocation/{RUNNING}").status == 200
        assert stop.result().status == 503
    assert transition(stack, RUNNING) == {}


def test_a_write_that_runs_too_long_is_undone(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "5s"})
    load_samples(stack)
    with slow_eval_writes(stack, seconds=6):
        assert stack.put(f"/v1/allocation/{RUNNING}/stop").status == 503
        lock_counter(stack)  # waits for any write that is still running
    assert transition(stack, RUNNING) == {}


def test_the_cli_stops_an_allocation(stack, nomad):
    load_samples(stack)
    stopped = nomad("alloc", "stop", "-detach", "5a88a1f5")
    assert stopped.returncode == 0, stopped.stderr
    assert stack.get(f"/v1/evaluation/{stopped.stdout.strip()}").json()["JobID"] == "idle"


def test_sql_stops_as_the_route_does_for_a_role_with_only_that_grant(stack):
    load_samples(stack)
    with closing(stack.connect()) as connection:
        cursor = connection.cursor()
        cursor.execute("""CREATE ROLE oncall; GRANT USAGE ON SCHEMA allocd TO oncall;
                          GRANT SELECT ON allocd.allocations TO oncall;
                          GRANT EXECUTE ON FUNCTION allocd.stop_allocation TO oncall;
                          SET LOCAL ROLE oncall;
                          SELECT allocd.stop_allocation(id, reschedule => true)::text
                            FROM allocd.allocations WHERE id = %s AND created_at IS NOT NULL
                       """, [RUNNING])
        eval_id, = cursor.fetchone()
        cursor.execute("RESET ROLE; DROP OWNED BY oncall; DROP ROLE oncall")
        connection.commit()
    assert transition(stack, RUNNING) == {"Migrate": True, "NoShutdownDelay": False,
                                          "Reschedule": True}
    assert stack.get(f"/v1/evaluation/{eval_id}").json()["TriggeredBy"] == "alloc-stop"
    with pytest.raises(psycopg2.Error, match="allocation not found"):
        stack.sql("SELECT allocd.stop_allocation(%s)", UNKNOWN)


def test_transitions_merge_and_their_evaluations_share_the_index(stack):
    load_samples(stack)
    stack.put(TRANSITIONS, {"Allocs": {RUNNING: {"Reschedule": True, "Migrate": False}}})
    eval_id = new_id()
    reply = stack.put(TRANSITIONS, {
        "allocs": {RUNNING.upper(): {"migrate": True, "Reschedule": None}, SHOP: {"Migrate": True}},
        "Evals": [{"ID": eval_id, "JobID": "idle", "Priority": 70, "NodeID": ""}]})
    assert reply.json() == {"Index": reply.index}
    assert transition(stack, RUNNING) == {"Migrate": True, "Reschedule": True}
    assert transition(stack, SHOP) == {"Migrate": True}
    assert stack.get(f"/v1/allocation/{SHOP}").index == reply.index

    evaluation = stack.get(f"/v1/evaluation/{eval_id}").json()
    assert (evaluation["CreateIndex"], evaluation["Priority"]) == (reply.index, 70)
    assert evaluation["Namespace"] == "default" and "NodeID" not in evaluation


def test_many_transitions_are_checked_whole_and_written_in_steps_with_the_evaluations_last(stack):
    allocs = {each["ID"]: {"Migrate": True}
              for each in load(stack, [allocation() for _ in range(450)])}
    evals = [{"ID": new_id(), "JobID": "web", "Status": "complete"} for _ in range(250)]
    before = state(stack)
    for body, status, cause in [
            ({"Allocs": {**allocs, UNKNOWN: {}}, "Evals": evals}, 404, UNKNOWN),
            ({"Allocs": allocs, "Evals": [*evals, {**EVAL, "Namespace": "no"}]}, 400, "namespace"),
            ({"Allocs": allocs, "Evals": [*evals, {**EVAL, "WaitUntil": "0000-01-01T00:00:00Z"}]},
             400, "WaitUntil")]:
        reply = stack.put(TRANSITIONS, body)
        assert reply.status == status and cause in reply.text
        assert state(stack) == before

    reply = ok(stack.put(TRANSITIONS, {"Allocs": allocs, "Evals": evals}))
    stubs, stored = (stack.get(f"/v1/{kind}").json() for kind in ("allocations", "evaluations"))
    assert all(each["DesiredTransition"]["Migrate"] for each in stubs)
    alloc_steps, eval_steps = (sorted(Counter(each["ModifyIndex"] for each in records).items())
                               for records in (stubs, stored))
    assert [size for _, size in alloc_steps + eval_steps] == [100] * 4 + [50] + [100, 100, 50]
    assert (eval_steps[0][0], eval_steps[-1][0]) == (alloc_steps[-1][0], reply.index)
    assert stack.sql("SELECT count(*) FROM allocd.audit WHERE allowed") == [(450,)]


def test_large_evaluations_make_smaller_steps(stack):
    record, = load(stack, [allocation()])
    ok(stack.put(TRANSITIONS, {"Allocs": {record["ID"]: {}}, "Evals": [
        {"ID": new_id(), "JobID": "web", "Status": "failed", "StatusDescription": "x" * 600_000}
        for _ in range(4)]}))
    steps = Counter(each["ModifyIndex"] for each in stack.get("/v1/evaluations").json())
    assert list(steps.values()) == [2, 2]


def test_a_later_step_passes_over_an_allocation_that_was_deleted_meanwhile(stack):
    ids = [each["ID"] for each in load(stack, [allocation() for _ in range(202)])]
    with closing(stack.connect()) as holder, ThreadPoolExecutor(1) as sender:
        delete_alloc(holder, ids[-1])
        reply = sender.submit(stack.put, TRANSITIONS, {"Allocs": dict.fromkeys(ids, GOOD[RUNNING])})
        wait_until(lambda: is_waiting_to_write_transitions(stack))
        holder.commit()
        ok(reply.result())
    assert [each["DesiredTransition"]["Migrate"]
            for each in stack.get("/v1/allocations").json()] == [True] * 201


GOOD = {RUNNING: {"Migrate": True}}
EVAL = {"ID": UNKNOWN, "JobID": "idle"}


@pytest.mark.parametrize("body, status, cause", [
    ({}, 400, "must update at least one allocation"),
    ({"Allocs": {}, "Evals": [EVAL]}, 400, "must update at least one allocation"),
    ({"Allocs": {**GOOD, UNKNOWN: {}}, "Evals": [EVAL]}, 404, f"allocation not found: {UNKNOWN}"),
    ({"Allocs": {**GOOD, "5a88": {}}}, 400, "UUID must be 36 characters"),
    ({"Allocs": {**GOOD, RUNNING.upper(): {}}}, 400, "named twice"),
    ({"Allocs": {RUNNING: {"Migrate": "false"}}}, 400, "Migrate"),
    ({"Allocs": {RUNNING: {"Migrat": True}}}, 400, 'no member "Migrat"'),
    ({"Allocs": GOOD, "Evals": [EVAL] * 10_001}, 400, "limit of 10000"),
    ({"Allocs": [RUNNING]}, 400, "Allocs"),
    ({"Allocs": GOOD, "Evals": {}}, 400, "Evals"),
    ({"Allocs": GOOD, "Evals": [None]}, 400, "Evals[0]"),
    ({"Allocs": GOOD, "Evals": [EVAL, EVAL]}, 400, "named twice"),
    ({"Allocs": GOOD, "Evals": [{"ID": UNKNOWN}]}, 400, "JobID"),
    ({"Allocs": GOOD, "Evals": [{**EVAL, "JobID": "j" * 5000}]}, 400, "JobID"),
    ({"Allocs": GOOD, "Evals": [{**EVAL, "Status": "odd"}]}, 400, "Status"),
    ({"Allocs": GOOD, "Evals": [{**EVAL, "Priority": 1.5}]}, 400, "Priority"),
    ({"Allocs": GOOD, "Evals": [{**EVAL, "Namespace": "prod\0x"}]}, 400, "nonexistent namespace"),
    ("", 400, "Request body is empty"),
    ("null", 400, "expected a JSON object"),
    ("[]", 400, "expected a JSON object"),
    ('{"Allocs": {', 400, "unexpected end"),
    ('{"Allocs": NaN}', 400, "at byte 12"),
    ('{"a": 1} x', 400, "nothing after"),
    (b'{"a": "\xff"}', 400, "UTF-8"),
    pytest.param("[" * 100_000, 400, "limit of 64", id="deep"),
])
def test_a_refused_transition_names_its_cause_and_changes_nothing(stack, body, status, cause):
    load_samples(stack)
    before = state(stack)
    reply = stack.put(TRANSITIONS, body)
    assert reply.status == status and cause in reply.text
    assert state(stack) == before
