"""Stopping, purging and collecting jobs in steps, and the counts that are kept of each job."""
import random
from collections import Counter

from acl_records import put_namespace
from alloc_history import history_of
from fake_node import add_node, ids, live, place, settle
from job_runs import allocs_of, fetch, register
from job_specs import sized
from polling import wait_until
from private_schema.counter import STEP_ROWS
from private_schema.planning import holding_stops, is_scheduler_idle, queued_jobs
from replies import ok

LARGE = 2 * STEP_ROWS + 50
STATIC_PORT = {"Networks": [{"ReservedPorts": [{"Label": "http", "Value": 80}]}]}


def stored(stack):
    return ok(stack.get("/v1/allocations")).json()


def eval_status(stack, eval_id):
    return ok(stack.get(f"/v1/evaluation/{eval_id}")).json()["Status"]


def delete(stack, query=""):
    return ok(stack.delete(f"/v1/job/web{query}")).json()["EvalID"]


def await_eval(stack, eval_id):
    wait_until(lambda: eval_status(stack, eval_id) == "complete", what="the evaluation")


def summary(stack):
    counts, = ok(stack.get("/v1/job/web/summary")).json()["Summary"].values()
    return +Counter(counts)


def test_a_purged_allocation_holds_its_port_until_it_has_ended(stack):
    node = add_node(stack)
    alloc, = place(stack, sized(**STATIC_PORT))
    node.report("running", alloc)
    await_eval(stack, delete(stack, "?purge=true"))
    assert stack.get("/v1/job/web").status == 404
    assert fetch(stack, alloc)["DesiredStatus"] == "stop"
    assert place(stack, sized(name="next", **STATIC_PORT)) == []

    node.report("complete", alloc)
    wait_until(lambda: stack.get(f"/v1/allocation/{alloc['ID']}").status == 404)
    assert history_of(stack, alloc)[-1]["ClientStatus"] == "complete"
    assert len(live(stack, "next")) == 1


def test_a_purged_allocation_goes_when_its_node_does(stack):
    node = add_node(stack)
    alloc, = place(stack, sized())
    delete(stack, "?purge=true")
    node.fall_silent()
    wait_until(lambda: stored(stack) == [])
    assert history_of(stack, alloc)[-1]["ClientStatus"] == "lost"


def test_a_large_purge_goes_in_steps_and_spares_the_job_that_takes_its_id(stack):
    node = add_node(stack, cpu=100_000, memory=100_000)
    old = place(stack, sized(LARGE))
    with holding_stops(stack):
        purge = delete(stack, "?purge=true")
        again = register(stack, sized(2))["EvalID"]
        await_eval(stack, register(stack, sized(name="other"))["EvalID"])
        assert [eval_status(stack, each) for each in (purge, again)] == ["pending"] * 2
    await_eval(stack, again)
    assert eval_status(stack, purge) == "complete"

    stopped = [each for each in stored(stack) if each["DesiredStatus"] == "stop"]
    assert sorted(ids(stopped)) == sorted(ids(old))
    assert max(Counter(each["ModifyIndex"] for each in stopped).values()) <= STEP_ROWS
    new = live(stack)
    assert len(new) == 2 and summary(stack) == {"Starting": 2}
    assert sorted(ids(allocs_of(stack))) == sorted(ids(new))
    assert len(ok(stack.get("/v1/job/web/allocations?all=true")).json()) == LARGE + 2

    node.report("complete", *old)
    wait_until(lambda: len(stored(stack)) == 3)
    assert ids(live(stack)) == ids(new) and summary(stack) == {"Starting": 2}


def test_a_purge_that_moves_to_an_archive_holds_up_no_job_of_the_next_namespace(stack):
    node = add_node(stack)
    spec = {**sized(30), "Namespace": "prod"}
    put_namespace(stack, "prod")
    allocs = place(stack, spec)
    delete(stack, "?namespace=prod")
    settle(stack)
    node.report("complete", *allocs)
    with holding_stops(stack):
        delete(stack, "?namespace=prod&purge=true")
        wait_until(lambda: is_scheduler_idle(stack))
        ok(stack.delete("/v1/namespace/prod"))
        put_namespace(stack, "prod")
        assert len(place(stack, spec)) == 30

        delete(stack, "?namespace=prod")
        settle(stack)
        node.report("complete", *allocs_of(stack, namespace="prod"))
        delete(stack, "?namespace=prod&purge=true")
        wait_until(lambda: is_scheduler_idle(stack))
        ok(stack.delete("/v1/namespace/prod"))
    wait_until(lambda: queued_jobs(stack) == [])


def test_no_shutdown_delay_reaches_every_allocation_of_a_large_job_with_its_stop(stack):
    add_node(stack, cpu=100_000, memory=100_000)
    place(stack, sized(LARGE))
    await_eval(stack, delete(stack, "?no_shutdown_delay=true"))
    assert [(each["DesiredStatus"], each["DesiredTransition"]["NoShutdownDelay"])
            for each in stored(stack)] == [("stop", True)] * LARGE
    assert stack.sql("SELECT count(*) FROM allocd.allocation_history") == [(2 * LARGE,)]


def test_a_large_dead_job_is_collected_in_steps(stack):
    node = add_node(stack, cpu=100_000, memory=100_000)
    allocs = place(stack, sized(LARGE))
    await_eval(stack, delete(stack))
    node.report("complete", *allocs)
    settle(stack)
    ok(stack.put("/v1/system/gc"))
    wait_until(lambda: stored(stack) == [])
    assert stack.get("/v1/job/web").status == 404
    steps = stack.sql("SELECT count(*) FROM allocd.allocation_history"
                      " WHERE gone GROUP BY recorded_at")
    assert max(steps) <= (STEP_ROWS,) and sum(count for count, in steps) == LARGE


def test_a_summary_follows_the_allocations_through_random_changes(stack):
    names = {"pending": "Starting", "running": "Running", "complete": "Complete",
             "failed": "Failed", "lost": "Lost"}
    chance, node = random.Random(15), add_node(stack)
    register(stack, sized(4))
    for _ in range(30):
        some = chance.sample(live(stack), min(2, len(live(stack))))
        chance.choice([
            lambda: register(stack, sized(chance.randint(1, 6))),
            lambda: some and node.report(chance.choice(["running", "complete", "failed"]), *some),
            lambda: some and ok(stack.put(f"/v1/allocation/{some[0]['ID']}/stop")),
            lambda: ok(stack.put("/v1/system/gc")),
            lambda: delete(stack, "?purge=true") and register(stack, sized(3))])()
        settle(stack)
        assert summary(stack) == Counter(names[each["ClientStatus"]] for each in allocs_of(stack))
