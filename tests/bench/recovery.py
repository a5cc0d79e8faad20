"""How soon service resumes after each fault, under the load of the fault tests."""
import os
import signal
import tempfile
import time
from contextlib import ExitStack, redirect_stdout, suppress
from http.client import HTTPException
from pathlib import Path

import nomad_cli
from faults import SmallDisk, frozen, has_namespaces
from job_runs import run as run_job
from job_specs import job
from mirror_process import LEAST_POLICY
from nomad_server import NomadServer
from polling import wait_until
from postgres_servers import Site, address
from replies import ok
from stack import Stack
from streams import of_files
from traffic import Traffic

TARGET = 5
OUTAGE = 12  # past database-timeout, so that connections are given up, and back-offs have grown


def measure(bench, what, traffic, *conditions):
    """From now until writes are acknowledged, a waiter hears of one, and the conditions hold."""
    began = time.monotonic()
    for condition in conditions:
        wait_until(condition, what=what)
    traffic.await_progress(4)  # each of two writers may have had an answer on its way
    bench.row(what, time.monotonic() - began, "s", most=TARGET)
    assert traffic.lost() == set()


def load(stack):
    return Traffic(stack, most_rounds=50_000)


def answers(stack, path):
    with suppress(OSError, HTTPException):
        return stack.get(path).status == 200


def kill(stack, kind):
    pid, = stack.pids(kind)
    os.kill(pid, signal.SIGKILL)
    return lambda: set(stack.pids(kind)) - {pid}


def dev(cleanup, *args, agent=False, **options):
    """With one worker, so that no other can stand in for it."""
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allocd-bench-")))
    home.chmod(0o711)
    stack = Stack(home / "data", home / "dev.log", workers=1, agent=agent)
    cleanup.callback(stack.close)
    return stack.start(*args, **options)


def kills_and_a_freeze(bench, cleanup):
    stack = dev(cleanup, agent=True)
    files = of_files(run_job(stack, job()), "ls")
    for kind, name in [("worker", "the worker"), ("nginx", "nginx"), ("postgres", "PostgreSQL"),
                       ("agent", "the agent")]:
        with load(stack) as traffic:
            measure(bench, f"kill -9 of {name}", traffic, kill(stack, kind),
                    lambda: answers(stack, files))
    with load(stack) as traffic:
        with frozen(*stack.pids("postgres")):
            time.sleep(OUTAGE)
        measure(bench, "A frozen database thaws", traffic)


def promotion(bench, cleanup):
    site = cleanup.enter_context(Site())
    primary = site.primary()
    standby = primary.synchronous_standby()
    with load(site.host(address(primary, standby))) as traffic:
        primary.stop()
        time.sleep(OUTAGE)
        standby.sql("SELECT pg_promote(wait => false)")
        measure(bench, "A synchronous standby is promoted", traffic)


def full_disk(bench, cleanup):
    site = cleanup.enter_context(Site())
    if not has_namespaces(site):
        print("NOT MEASURED with a full disk: it takes unprivileged user namespaces")
        return
    server = site.primary()
    disk = SmallDisk(server, "base")
    with load(site.host(address(server))) as traffic:
        disk.fill()
        wait_until(lambda: traffic.failures)
        time.sleep(OUTAGE)
        disk.free()
        measure(bench, "A full disk has room again", traffic)


def mirror(bench, cleanup):
    version = nomad_cli.VERSIONS[-1]
    if not (binary := nomad_cli.find(version)):
        print(f"NOT MEASURED with a mirror: put nomad {version} on PATH, or install micromamba")
        return
    home = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="allocd-bench-")))
    real = NomadServer(home, version, binary)
    cleanup.callback(real.close)
    alloc = real.start().run()
    stack = dev(cleanup, "--mirror", real.address,
                env={"ALLOCD_MIRROR_TOKEN": real.new_token(LEAST_POLICY)["SecretID"]})
    path = f"/v1/allocation/{alloc['ID']}"
    wait_until(lambda: answers(stack, path))

    began = time.monotonic()
    has_successor = kill(stack, "mirror")
    ok(real.put(f"{path}/stop"))
    wait_until(lambda: has_successor() and ok(stack.get(path)).json()["DesiredStatus"] == "stop")
    bench.row("kill -9 of the mirror", time.monotonic() - began, "s", most=TARGET)


def run(bench):
    for trial in [kills_and_a_freeze, promotion, full_disk, mirror]:
        with ExitStack() as cleanup:
            trial(bench, cleanup)
            with redirect_stdout(None):  # the hosts' logs, which matter only after a failure
                cleanup.close()
