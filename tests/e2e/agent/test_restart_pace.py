"""Restarts that would follow each other within a second."""
from durations import HOUR, SECOND
from job_runs import await_event, run
from job_specs import batch, group, job, task
from replies import ok


def restarts(alloc):
    """When each was due."""
    return [each["Time"] + each["StartDelay"] for each in alloc["TaskStates"]["t"]["Events"]
            if each["Type"] == "Restarting"]


def test_a_crash_loop_with_no_delay_restarts_once_a_second(stack, agent):
    policy = {"Attempts": 1000, "Delay": 0, "Interval": HOUR}
    script = "echo >> runs; test $(wc -l < runs) = 3"
    alloc = run(stack, batch(task(script), RestartPolicy=policy), "complete")
    first, second = restarts(await_event(stack, alloc, "Restarting", count=2))
    assert second - first >= SECOND


def test_restarts_on_request_are_slowed_too(stack, agent):
    alloc = run(stack, job(group(task())))
    for count in 2, 3:
        ok(stack.put(f"/v1/client/allocation/{alloc['ID']}/restart", {}))
        await_event(stack, alloc, "Started", count=count)
    first, second = restarts(await_event(stack, alloc, "Restarting", count=2))
    assert second - first >= SECOND
