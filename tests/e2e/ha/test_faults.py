"""Processes that die, freeze or run out of room, under load."""
import fcntl
import os
import re
import signal
import socket
import struct
import termios
from contextlib import ExitStack, suppress

import psycopg2
import pytest

import processes
from blocking_queries import Waiter, park, parked_count
from faults import SmallDisk, frozen, has_namespaces, replace
from identities import put_variable
from job_runs import allocs_of, run
from job_specs import job
from polling import wait_until
from postgres_servers import Site, address
from replies import ok
from traffic import Traffic
from worker_links import fastcgi_begin, fastcgi_get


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


def test_sigterm_even_repeated_spares_a_request_that_is_half_read():
    with Site() as site, ExitStack() as held:
        host = site.host(address(site.primary()))
        links = [held.enter_context(socket.socket(socket.AF_UNIX)) for _ in range(2)]
        for link in links:
            link.settimeout(30)
            link.connect(str(host.directory / "fastcgi.sock"))
        worker, = struct.unpack("i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 4))

        # It has accepted the links in order, so the first waits while the second is served.
        for link in reversed(links):
            link.sendall(fastcgi_begin())
            wait_until(lambda: fcntl.ioctl(link, termios.TIOCOUTQ, bytes(4)) == bytes(4),
                       what="the worker to read the first record")
            os.kill(worker, signal.SIGTERM)
            wait_until(lambda: processes.process(worker).state == "S")
            link.sendall(fastcgi_get("/v1/agent/health"))
            assert b'"ok":true' in link.makefile("rb").read()
            wait_until(lambda: "worker stopping" in host.log())


def test_a_frozen_database_holds_no_waiter_and_loses_no_write(new_stack):
    # The timeout is longer than a waiter's patience, so it cannot be what ends the wait.
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "60s"})
    with Traffic(stack) as traffic:
        waiters = [Waiter(stack, "/v1/jobs", wait="5s") for _ in range(2)]
        wait_until(lambda: parked_count(stack) >= 2)  # at most one is the traffic's
        with frozen(*stack.pids("postgres")):
            replies = [waiter.answer() for waiter in waiters]
        assert {(reply.status, reply.text) for reply in replies} == {(503, "database unavailable")}
        traffic.await_progress()
    assert traffic.lost() == set() and traffic.statuses() <= {503}


@pytest.fixture
def site_with_mounts():
    with Site() as site:
        if not has_namespaces(site):
            pytest.skip("NOT TESTED with a full disk: it takes unprivileged user namespaces")
        yield site


def test_a_full_disk_refuses_writes_with_503_until_there_is_room(site_with_mounts):
    server = site_with_mounts.primary()
    disk = SmallDisk(server, "base")
    host = site_with_mounts.host(address(server))
    with Traffic(host) as traffic:
        disk.fill()
        wait_until(lambda: traffic.failures and "No space left on device" in host.log())
        ok(host.get("/v1/vars"))
        disk.free()
        traffic.await_progress(100)
    assert (traffic.lost(), traffic.statuses()) == (set(), {503})
    put_variable(host, "a", v="1")


def test_a_full_disk_under_the_wal_stops_postgresql_and_loses_no_write(site_with_mounts):
    site = site_with_mounts
    server = site.primary()
    disk = SmallDisk(server, "pg_wal")
    host = site.host(address(server))

    def has_panicked():
        # Uses up the segments that it has, far sooner than the traffic would.
        with suppress(psycopg2.Error):
            server.sql("SELECT pg_logical_emit_message(true, '', repeat('x', 200000))")
        return re.search("PANIC.*No space left on device", site.log_path.read_text())

    with Traffic(host) as traffic:
        disk.fill()
        wait_until(has_panicked)
        wait_until(lambda: traffic.failures)
        server.stop()  # unless its recovery has failed already, for the same lack of room
        disk.free()
        disk.start_server()
        traffic.await_progress()
    assert (traffic.lost(), traffic.statuses()) == (set(), {503})
