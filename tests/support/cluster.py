"""Agents beside a stack, and jobs for them to run."""
import json
import signal
import subprocess
from pathlib import Path
from urllib.parse import quote

from rights import ok
from stack import BINARY, clean_environment, run_allocd
from waiting import wait_until


class Agent:
    """`allocd agent`. It may be stopped or killed, and started again on the same directory."""

    def __init__(self, stack, directory, *settings):
        self.stack = stack
        self.directory = Path(directory)
        self.log_path = self.directory.with_suffix(".log")
        self.settings = settings
        self.process = None

    def launch(self, token=None, env=None):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [BINARY, "agent", "--dir", self.directory, "--server", self.stack.address,
                 "--name", self.directory.name, *map(str, self.settings)],
                env={**clean_environment(), "ALLOCD_TOKEN": token or self.stack.token,
                     **(env or {})}, stdout=log, stderr=log)
        return self

    def start(self, **options):
        """Returns once it has registered."""
        before = self.log().count("agent registered")
        self.launch(**options)

        def has_registered():
            assert self.process.poll() is None, self.log()
            return self.log().count("agent registered") > before
        wait_until(has_registered, what="the agent to register")
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(timeout=30)

    def close(self):
        """Ends its tasks too."""
        status = self.stop() if self.process and self.process.poll() is None else 0
        done = run_allocd("agent", "--dir", self.directory, "--end-tasks")
        assert (status, done.returncode) == (0, 0), self.log() + done.stderr

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    @property
    def identity(self):
        return json.loads((self.directory / "state/node.json").read_text())["Content"]

    @property
    def id(self):
        return self.identity["ID"]

    def path(self, alloc, *names):
        """Inside the allocation's directory."""
        return self.directory.joinpath("alloc", alloc["ID"], *names)

    def output(self, alloc, task="t", stream="stdout"):
        path = self.path(alloc, f"alloc/logs/{task}.{stream}.0")
        return path.read_text() if path.exists() else ""


def task(script="exec sleep 600", name="t", **members):
    return {"Name": name, "Driver": "raw_exec", "Resources": {"CPU": 1, "MemoryMB": 10},
            "Config": {"command": "/bin/sh", "args": ["-c", script]}, **members}


def group(*tasks, name="g", **members):
    return {"Name": name, "Tasks": list(tasks or [task()]), **members}


def job(*groups, name="web", **members):
    return {"ID": name, "TaskGroups": list(groups or [group()]), **members}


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
