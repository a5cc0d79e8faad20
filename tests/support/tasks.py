"""What the tests of running tasks share."""
import shlex
from pathlib import Path

import processes
from cluster import allocs_of, events, fetch, group, job
from rights import ok
from waiting import wait_until

MILLISECOND = 10**6
SECOND = 10**9
HOUR = 3600 * SECOND

STARTED = ["Received", "Task Setup", "Started"]
KILLED = ["Killing", "Terminated", "Killed"]

NO_RESTART = {"Attempts": 0, "Mode": "fail"}
NO_RESCHEDULE = {"Attempts": 0, "Unlimited": False}


def batch(*tasks, name="web", **members):
    """A job whose tasks run once, unless `members` of its group say otherwise."""
    members = {"RestartPolicy": NO_RESTART, "ReschedulePolicy": NO_RESCHEDULE, **members}
    return job(group(*tasks, **members), name=name, Type="batch")


def gate(name="go"):
    """Shell that waits for open_gate."""
    return f'until [ -e "$NOMAD_ALLOC_DIR"/{shlex.quote(name)} ]; do sleep 0.02; done'


def open_gate(agent, alloc, name="go"):
    agent.path(alloc, "alloc", name).touch()


def await_output(agent, alloc, text, task="t"):
    wait_until(lambda: text in agent.output(alloc, task), what=f"{task} to print {text!r}")
    return agent.output(alloc, task)


def await_alloc(stack, alloc, predicate):
    def found():
        now = fetch(stack, alloc)
        return predicate(now) and now
    return wait_until(found)


def await_event(stack, alloc, kind, task="t", count=1):
    return await_alloc(stack, alloc, lambda now: task in (now.get("TaskStates") or {})
                       and events(now, task).count(kind) >= count)


def await_status(stack, alloc, status):
    return await_alloc(stack, alloc, lambda now: now["ClientStatus"] == status)


def event(alloc, kind, task="t"):
    """The last of that type."""
    return [each for each in alloc["TaskStates"][task]["Events"] if each["Type"] == kind][-1]


def with_status(stack, status, name="web"):
    return [each for each in allocs_of(stack, name) if each["ClientStatus"] == status]


def stop_job(stack, query="", name="web"):
    ok(stack.delete(f"/v1/job/{name}{query}"))


def pids_of(alloc):
    """The live processes that have the allocation's id in their environment."""
    def has_it(path):
        try:
            return f"NOMAD_ALLOC_ID={alloc['ID']}".encode() in path.read_bytes().split(b"\0")
        except OSError:
            return False
    found = [int(path.parent.name) for path in Path("/proc").glob("[0-9]*/environ") if has_it(path)]
    return sorted(pid for pid in found if processes.process(pid))
