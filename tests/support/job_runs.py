"""Registers jobs, and follows their allocations and tasks as they run."""
import json
import shlex
from pathlib import Path
from urllib.parse import quote

import processes
from job_specs import group, job, task
from polling import wait_until
from replies import ok

STARTED = ["Received", "Task Setup", "Started"]
KILLED = ["Killing", "Terminated", "Killed"]


def register(stack, spec, **options):
    return ok(stack.put("/v1/jobs", {"Job": spec}, **options)).json()


def allocs_of(stack, name="web", namespace="default"):
    """Stubs, oldest first."""
    return ok(stack.get(f"/v1/job/{quote(name, safe='')}/allocations?namespace={namespace}")).json()


def await_allocs(stack, *statuses, name="web", namespace="default", timeout=30):
    """Waits until the job's allocations have just these client statuses, and gives them."""
    def found():
        seen[:] = allocs_of(stack, name, namespace)
        return sorted(each["ClientStatus"] for each in seen) == sorted(statuses)
    seen = []
    try:
        wait_until(found, timeout=timeout)
    except TimeoutError:
        raise AssertionError(f"wanted {statuses}: " + json.dumps(
            [[each["ClientStatus"], [messages(each, task) for task in each["TaskStates"] or {}]]
             for each in seen], indent=1)) from None
    return seen


def run(stack, spec, *statuses):
    """Registers the job. Gives its first allocation once they have these statuses, or it runs."""
    register(stack, spec)
    return await_allocs(stack, *(statuses or ["running"]), name=spec["ID"],
                        namespace=spec.get("Namespace", "default"))[0]


def fetch(stack, alloc):
    return ok(stack.get(f"/v1/allocation/{alloc['ID']}")).json()


def events(alloc, task="t"):
    return [event["Type"] for event in alloc["TaskStates"][task]["Events"]]


def messages(alloc, task="t"):
    return [event["DisplayMessage"] for event in alloc["TaskStates"][task]["Events"]]


def until_flag(name="go"):
    """Shell that waits for set_flag."""
    return f'until [ -e "$NOMAD_ALLOC_DIR"/{shlex.quote(name)} ]; do sleep 0.02; done'


def set_flag(agent, alloc, name="go"):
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


LISTENER = ("trap 'echo usr1' USR1; trap 'exit' INT TERM; echo up; "
            "while :; do sleep 600 & wait; done")


def await_outputs(agent, alloc, *texts):
    wait_until(lambda: (agent.output(alloc), agent.output(alloc, "u")) == texts, what=texts)


def finish_batch(stack, name):
    return run(stack, job(group(task("true")), name=name, Type="batch"), "complete")


def run_listeners(stack, agent):
    """An allocation whose two tasks, `t` and `u`, print each USR1 that they get."""
    alloc = run(stack, job(group(task(LISTENER), task(LISTENER, name="u"))))
    await_outputs(agent, alloc, "up\n", "up\n")
    return alloc
