"""Processes that die, freeze or run out of room, under load."""
import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import processes
from cluster import allocs_of, job, run
from databases import Site, address
from identities import put_variable
from rights import ok
from traffic import Traffic
from waiters import park
from waiting import wait_until


def replace(stack, kind, pid, number):
    count = len(stack.pids(kind))
    os.kill(pid, number)
    wait_until(lambda: len(set(stack.pids(kind)) - {pid}) == count, what=f"another {kind}")


@contextmanager
def frozen(postmaster):
    os.kill(postmaster, signal.SIGSTOP)
    pids = [child.pid for child in processes.children(postmaster)]
    try:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in [*pids, postmaster]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def test_killing_each_process_in_turn_loses_no_acknowledged_write_and_no_task(new_stack):
    stack = new_stack(agent=True).start()
    alloc = run(stack, job())
    for kind, excused in [("agent", set()), ("worker", {503}), ("postgres", {503}),
                          ("nginx", {None})]:
        with Traffic(stack) as traffic:
            replace(stack, kind, stack.pids(kind)[0], signal.SIGKILL)
            traffic.await_progress()
        assert traffic.lost() == set(), kind
        assert traffic.statuses() <= excused, (kind, traffic.failures)

    now, = allocs_of(stack)
    assert (now["ID"], now["ClientStatus"]) == (alloc["ID"], "running")
    assert now["TaskStates"]["t"]["Restarts"] == 0
    run(stack, job(name="afterwards"))


def test_restarting_workers_one_by_one_fails_no_request(fresh_stack):
    stack = fresh_stack
    put_variable(stack, "a", v="1")
    waiters = [park(stack, "/v1/var/a") for _ in range(4)]
    with Traffic(stack, pause=0, most_rounds=50_000) as traffic:
        for _ in range(3):
            for pid in stack.pids("worker"):
                serving = stack.log().count("worker serving")
                replace(stack, "worker", pid, signal.SIGTERM)
                wait_until(lambda: stack.log().count("worker serving") > serving)
                traffic.await_progress()
    assert (traffic.failures, traffic.lost()) == ([], set())
    for waiter in waiters:
        assert ok(waiter.answer()).index == waiter.index


def test_a_frozen_database_holds_no_waiter_and_loses_no_write(new_stack):
    # The timeout is longer than a waiter's patience, so it cannot be what ends the wait.
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "60s"})
    with Traffic(stack) as traffic:
        waiter = park(stack, "/v1/jobs", wait="5s")
        with frozen(*stack.pids("postgres")):
            reply = waiter.answer()
        assert (reply.status, reply.text) == (503, "database unavailable")
        traffic.await_progress()
    assert traffic.lost() == set() and traffic.statuses() <= {503}


# In namespaces of its own, where it needs no privilege: moves the tables to a small tmpfs, and runs
# the rest of its arguments. A first line on the switch fills that disk, and a second frees it.
ON_SMALL_DISK = """
    set -e
    tables=$1/base switch=$2; shift 2
    mv "$tables" "$tables.old"; mkdir "$tables"
    mount -t tmpfs -o size=64m,mode=700 tmpfs "$tables"; cp -R "$tables.old"/* "$tables"
    (read -r _; head -c 64m /dev/zero >"$tables/filler" || true; read -r _; rm "$tables/filler"
    ) <"$switch" &
    exec unshare --map-user=1 --map-group=1 "$@"
"""


def test_a_full_disk_refuses_writes_with_503_until_there_is_room():
    with Site() as site:
        in_namespaces = ["unshare", "--map-root-user", "--mount"]
        if subprocess.run([*in_namespaces, "mount", "-t", "tmpfs", "tmpfs", site.home],
                          **site.options).returncode:
            pytest.skip("NOT TESTED with a full disk: it takes unprivileged user namespaces")
        server = site.primary()
        server.stop(signal.SIGINT)
        path = Path(site.home, "switch")
        site.run("mkfifo", path)
        switch = site.enter_context(open(os.open(path, os.O_RDWR), "wb", buffering=0))
        server.start(*in_namespaces, "sh", "-c", ON_SMALL_DISK, "sh", server.directory, path)

        host = site.host(address(server))
        with Traffic(host) as traffic:
            switch.write(b"fill\n")
            wait_until(lambda: traffic.failures and "No space left on device" in host.log())
            ok(host.get("/v1/vars"))
            switch.write(b"free\n")
            traffic.await_progress(100)
        assert (traffic.lost(), traffic.statuses()) == (set(), {503})
        put_variable(host, "a", v="1")
