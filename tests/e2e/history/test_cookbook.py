"""The cookbook of docs/using/sql.md, as it stands in the page, on pasts that could mislead it."""
import json
from collections import Counter
from datetime import datetime, timedelta, timezone

from alloc_history import hours_ago, task_states
from alloc_records import allocation, load, new_id
from durations import SECOND
from job_runs import await_allocs, await_event, register, stop_job
from job_specs import batch, task
from replies import ok
from sql_cookbook import as_reader, cookbook, with_variables
from stack import SAMPLES


def ask(stack, heading, **variables):
    return as_reader(stack, with_variables(cookbook()[heading], **variables))


def failures(stack):
    """How many rows each task has."""
    return Counter(row[1:3] for row in ask(stack, "What failed last night, and why"))


def happened(since, *types):
    """Events a second apart. A number is an exit with that code."""
    return [{"Time": since + n * SECOND,
             **({"Type": "Terminated", "ExitCode": kind} if isinstance(kind, int)
                else {"Type": kind} if isinstance(kind, str) else kind)}
            for n, kind in enumerate(types)]


def test_nomads_failures_are_listed_and_its_ordinary_stops_are_not(stack):
    """The samples are stubs that Nomad 1.6.3 and 1.11.3 gave, for a job of each way to end."""
    stubs = [json.loads(line) for line in (SAMPLES / "task-ends.ndjson").read_text().splitlines()]
    shift = hours_ago(8) - stubs[0]["CreateTime"]
    for stub in stubs:
        for state in stub["TaskStates"].values():
            for event in state["Events"]:
                event["Time"] += shift
    load(stack, stubs)
    # From each release: the cause, and the event that gives the task up.
    assert failures(stack) == {("exits", "t"): 4, ("shot", "t"): 4, ("sibling", "bad"): 4,
                               ("missing", "t"): 4, ("invalid", "t"): 4, ("template", "t"): 2,
                               ("signalled", "t"): 2}


def test_the_agents_failures_are_listed_and_its_ordinary_stops_are_not(stack, agent):
    jobs = {"stopped": [task()], "exits": [task("exit 3")], "shot": [task("kill -9 $$")],
            "missing": [task(Config={"command": "/no/such"})],
            "leader": [task("sleep 0.5", "boss", Leader=True), task()],
            "sibling": [task("sleep 0.5; exit 2", "bad"), task()]}
    for name, tasks in jobs.items():
        register(stack, batch(*tasks, name=name))
    alloc, = await_allocs(stack, "running", name="stopped")
    ok(stack.put(f"/v1/client/allocation/{alloc['ID']}/restart", {}))
    await_event(stack, alloc, "Started", count=2)
    stop_job(stack, name="stopped")
    for name in jobs:
        await_allocs(stack, "complete" if name in ("stopped", "leader") else "failed", name=name)
    assert failures(stack) == {("exits", "t"): 2, ("shot", "t"): 2, ("missing", "t"): 2,
                               ("sibling", "bad"): 2}


def test_a_request_excuses_only_the_exit_that_it_caused(stack):
    hangup = {"Type": "Signaling", "Details": {"signal": "SIGHUP"}}
    pasts = {"after-restart": ["Started", "Restart Signaled", 130, "Restarting", "Started", 1],
             "before-stop": ["Started", 1, "Restarting", "Killing", "Killed"],
             "after-signal": ["Started", hangup, 1],
             "setup": ["Received", "Setup Failure", "Restarting"],
             "untimed": ["Started", {"Type": "Terminated", "ExitCode": 1, "Time": 0}],
             "by-signal": ["Started", hangup, 129],
             "stopped-early": ["Received", "Killing", "Started", 130, "Killed"]}
    load(stack, [allocation(JobID=name, TaskStates=task_states(*happened(hours_ago(2), *types)))
                 for name, types in pasts.items()])
    load(stack, [allocation(TaskStates=task_states(*happened(hours_ago(25), "Started", 1)))])
    assert failures(stack) == {(name, "t"): 1 for name in list(pasts)[:5]}


def test_a_crash_loop_is_one_task_that_restarts_unasked(stack):
    def restarting(name, *types):
        return allocation(JobID=name, TaskStates=task_states(*happened(hours_ago(0.5), *types)))
    load(stack, [restarting("loop", *[1, "Restarting", "Started"] * 3),
                 restarting("asked", *["Restart Signaled", 130, "Restarting"] * 3),
                 *(restarting("wide", 1, "Restarting") for _ in range(3))])
    assert [row[1:4] for row in ask(stack, "Crash loops")] == [("loop", "t", 3)]


def test_allocations_that_were_first_seen_late_ran_and_started_when_their_events_say(stack):
    node, born = new_id(), hours_ago(5)

    def imported(name, status, *types):
        return allocation(JobID=name, NodeID=node, ClientStatus=status, CreateTime=born,
                          ModifyTime=hours_ago(1), TaskStates=task_states(*happened(born, *types)))
    load(stack, [imported("on", "running", "Received", "Task Setup", "Started"),
                 imported("over", "complete", "Received", "Started", 0),
                 imported("cut", "running", 1, "Restarting", "Started")])
    moment = datetime.now(timezone.utc) - timedelta(hours=3)
    assert [row[1] for row in ask(stack, "What ran on a node at a given moment", node=node,
                                  moment=moment)] == ["cut.g[0]", "on.g[0]"]
    assert [row[1:3] for row in ask(stack, "Time to start by job")] == [
        ("on", timedelta(seconds=2)), ("over", timedelta(seconds=1))]


def test_a_disconnected_allocation_still_reserves_its_resources(stack):
    load(stack, [allocation(ClientStatus=status, ModifyTime=hours_ago(0.5),
                            Resources={"CPU": 100, "MemoryMB": 10})
                 for status in ("running", "unknown", "lost")])
    assert [row[:3] for row in ask(stack, "CPU and memory reserved by namespace over time")] == [
        ("default", 200, 20)]
