"""Running tasks beside Nomad: how soon a job runs, and the memory that 100 sleeping tasks cost."""
import contextlib
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import processes
from agent_process import Agent
from bench import NOMAD_PORT, TOOLS, memory_kb
from job_runs import register
from job_specs import group, job, task
from polling import wait_until
from replies import ok
from stack import Stack

ROUNDS = 15
TASKS = 100
SLEEPER = task(Config={"command": "/bin/sleep", "args": ["3600"]},
               LogConfig={"MaxFiles": 1, "MaxFileSizeMB": 1})


def sleepers(name, count):
    return job(group(SLEEPER, Count=count, EphemeralDisk={"SizeMB": 10}), name=name)


def await_statuses(server, path, are_reached):
    """By blocking queries, which cost neither server much."""
    index, deadline = 0, time.monotonic() + 300
    while time.monotonic() < deadline:
        reply = ok(server.get(f"{path}?index={index}&wait=5s"))
        if are_reached([stub["ClientStatus"] for stub in reply.json()]):
            return
        index = reply.index
    raise TimeoutError(path)


def start(server, name, count):
    """The seconds until all of the job runs."""
    began = time.monotonic()
    register(server, sleepers(name, count))
    await_statuses(server, f"/v1/job/{name}/allocations", lambda seen: seen == ["running"] * count)
    return time.monotonic() - began


def stop_jobs(server):
    for each in ok(server.get("/v1/jobs")).json():
        if not each["Stop"]:
            ok(server.delete(f"/v1/job/{each['ID']}"))
    await_statuses(server, "/v1/allocations", lambda seen: not {"pending", "running"} & set(seen))


def measure(server, agent_pid):
    """The median milliseconds to `running`, and the MB of the agent and its helper processes."""
    times = []
    for number in range(ROUNDS):
        times.append(start(server, f"one-{number}", 1))
        stop_jobs(server)

    start(server, "many", TASKS)
    family = processes.descendants(agent_pid)
    helpers = [each.pid for each in family if each.name != "sleep"]
    assert len(family) - len(helpers) == TASKS <= len(helpers), family
    memory = sum(memory_kb(pid, "Pss") for pid in [agent_pid, *helpers])
    return statistics.median(times) * 1000, memory / 1024


def measure_allocd(bench, home):
    with bench.stack() as stack:
        agent = Agent(stack, Path(home, "node"))
        try:
            return measure(stack, agent.start().process.pid)
        finally:
            agent.close()


def measure_nomad(home):
    server = Stack(home, Path(home, "nomad.log"))  # only for its requests
    server.port, server.token = NOMAD_PORT, None

    def has_node():
        assert agent.poll() is None, server.log()
        with contextlib.suppress(OSError):
            reply = server.get("/v1/nodes")
            return reply.status == 200 and [node["Status"] for node in reply.json()] == ["ready"]

    def has_collected_all():
        """One call takes only those that the client already knows to be over."""
        ok(server.put("/v1/client/gc", timeout=120))
        return not any(Path(home, "data/alloc").iterdir())

    with contextlib.ExitStack() as cleanup:
        log = cleanup.enter_context(server.log_path.open("wb"))
        agent = cleanup.enter_context(subprocess.Popen(
            [TOOLS / "reference-nomad", home, str(NOMAD_PORT)], stdout=log, stderr=log))
        cleanup.callback(agent.terminate)
        wait_until(has_node, timeout=120, what="Nomad's node")

        # Tasks, and the mounts of their directories, would outlive the agent.
        cleanup.callback(wait_until, has_collected_all, timeout=120, what="Nomad to collect")
        cleanup.callback(stop_jobs, server)
        return measure(server, agent.pid)


def run(bench):
    with tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
        our_time, our_memory = measure_allocd(bench, home)
        their_time, their_memory = measure_nomad(home)
    bench.row("From registration to running, median, Nomad", their_time, "ms")
    bench.row("    allocd", our_time, "ms")
    bench.row("    allocd against Nomad", our_time / their_time, "x", most=0.5)
    bench.row(f"PSS with {TASKS} tasks: Nomad's agent, executors and logmons", their_memory, "MB")
    bench.row("    allocd's agent and supervisors", our_memory, "MB")
    bench.row("    allocd against Nomad", our_memory / their_memory, "x", most=0.1)
