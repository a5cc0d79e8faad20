"""Exec and logs through the stock CLI, beside Nomad; and the agent's memory during long streams."""
import contextlib
import runpy
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import job_runs
import nomad_cli
from agent_process import Agent
from bench import NOMAD_PORT, TOOLS, memory_kb
from exec_session import Exec
from job_specs import group, job, task
from polling import wait_until
from streams import migrate_token, of_alloc, of_files, open_stream

MB = 10**6
SIZE = 100 * MB
SNAPSHOT_SIZE = 1000 * MB
ROUNDS = 3
STALL_SECONDS = 5
MOST_GROWTH_MB = 8
JOB = job(group(task(
    f"yes $(printf %099d 0) | head -c {SIZE}; echo done >&2; exec sleep 3600",
    LogConfig={"MaxFiles": 12, "MaxFileSizeMB": 10})), Datacenters=["*"])

# A name, the CLI's arguments, and the bytes that go in and come out.
TRANSFERS = [("exec output", ["exec", "-i=false", "ID", "head", "-c", str(SIZE), "/dev/zero"],
              0, SIZE),
             ("exec input", ["exec", "ID", "wc", "-c"], SIZE // 4, len(f"{SIZE // 4}\n")),
             ("alloc logs", ["logs", "ID"], 0, SIZE)]


class Server:
    """The CLI, aimed at one allocation of one server."""

    def __init__(self, address, token, alloc):
        self.env = {**nomad_cli.environment(), "NOMAD_ADDR": address, "NOMAD_TOKEN": token}
        self.alloc = alloc
        wait_until(lambda: self.cli(["logs", "-stderr", "ID"]), timeout=120, what="the log")

    def cli(self, arguments, size=0):
        words = [self.alloc["ID"] if word == "ID" else word for word in arguments]
        with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as sink:
            source.truncate(size)
            subprocess.run([nomad_cli.find("1.11.3"), "alloc", *words], env=self.env, stdin=source,
                           stdout=sink, check=True, timeout=120)
            return sink.tell()

    def speed(self, arguments, size_in, size_out):
        began = time.monotonic()
        assert self.cli(arguments, size_in) == size_out
        return max(size_in, size_out) / MB / (time.monotonic() - began)


@contextlib.contextmanager
def reference(home):
    home.mkdir()
    nomad = runpy.run_path(str(TOOLS / "fill-reference"))["Nomad"](home, NOMAD_PORT)

    def with_status(*statuses):
        return [stub for stub in nomad.call("GET", "/v1/allocations")
                if stub["ClientStatus"] in statuses]

    with nomad.running():
        nomad.token = nomad.until(lambda: nomad.call("POST", "/v1/acl/bootstrap"))["SecretID"]
        nomad.until(nomad.ready_nodes, 120)
        nomad.call("POST", "/v1/jobs", {"Job": JOB})
        try:
            [alloc] = nomad.until(lambda: with_status("running"), 120)
            yield Server(f"http://127.0.0.1:{NOMAD_PORT}", nomad.token, alloc)
        finally:
            # The task, and the mounts of its directory, would outlive the agent.
            nomad.until(lambda: nomad.call("DELETE", f"/v1/job/{JOB['ID']}"), 120)
            nomad.until(lambda: not with_status("pending", "running"), 120)
            nomad.link.request("PUT", "/v1/client/gc", headers={"X-Nomad-Token": nomad.token})
            nomad.link.getresponse().read()


def compare(bench, ours, nomad):
    for name, *transfer in TRANSFERS:
        rounds = [[server.speed(*transfer) for server in (ours, nomad)] for _ in range(ROUNDS)]
        allocd, theirs = (statistics.median(speeds) for speeds in zip(*rounds))
        bench.row(f"{name}, Nomad", theirs, "MB/s")
        bench.row("    allocd against Nomad", allocd / theirs, "x", least=1)


def measure_memory(bench, stack, agent, alloc):
    def resident():
        return memory_kb(agent.process.pid, "Rss") / 1000

    before = resident()
    bench.row("the agent's memory at rest", before, "MB")
    with (Exec(stack, alloc, ["cat", "/dev/zero"]),
          open_stream(stack, of_files(alloc, "logs", task="t", type="stdout"))):
        time.sleep(STALL_SECONDS)
        bench.row("    growth while an exec's and a log's readers stall", resident() - before, "MB",
                  most=MOST_GROWTH_MB)

    with agent.path(alloc, "alloc/data/large").open("wb") as file:
        file.truncate(SNAPSHOT_SIZE)
    peak, size, began = 0, 0, time.monotonic()
    with open_stream(stack, of_alloc(alloc, "snapshot"), migrate_token(agent, alloc)) as reply:
        while piece := reply.read(10 * MB):
            size += len(piece)
            peak = max(peak, resident())
    assert size > SNAPSHOT_SIZE
    bench.row("    growth during a snapshot of 1 GB", peak - before, "MB", most=MOST_GROWTH_MB)
    bench.row("that snapshot", size / MB / (time.monotonic() - began), "MB/s")


def run(bench):
    with bench.stack() as stack, tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
        with contextlib.closing(Agent(stack, Path(home, "node"))) as agent:
            agent.start()
            alloc = job_runs.run(stack, JOB)
            ours = Server(stack.address, stack.token, alloc)
            measure_memory(bench, stack, agent, alloc)
            with reference(Path(home, "nomad")) as nomad:
                compare(bench, ours, nomad)
