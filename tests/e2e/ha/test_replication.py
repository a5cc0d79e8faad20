"""Several hosts, standbys and poolers."""
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from alloc_records import allocation
from blocking_queries import park
from fake_node import FakeNode
from faults import frozen
from identities import put_variable
from polling import wait_until
from postgres_servers import Site, address
from private_schema.access import lock_variables
from replies import ids_of, ok
from stack import run_allocd
from traffic import Traffic

VARIABLE = "/v1/var/a"


@pytest.fixture
def site():
    with Site() as made:
        yield made


@pytest.fixture
def primary(site):
    return site.primary()


def value(reply):
    return ok(reply).json()["Items"]["v"]


def test_hosts_on_one_database_see_and_wake_each_other(site, primary):
    one, other = site.host(address(primary)), site.host(address(primary))
    for number in range(20):
        put_variable(one, "a", v=str(number))
        assert value(other.get(VARIABLE)) == str(number)
    waiter = park(other, VARIABLE)
    put_variable(one, "a", v="last")
    assert value(waiter.answer()) == "last"


def test_stale_reads_use_the_replica_unless_it_is_behind_the_caller_or_gone(site, primary):
    standby = primary.standby()
    host = site.host(address(primary), "--replica", address(standby), "--cache-size", "0")
    old = put_variable(host, "a", v="old")["ModifyIndex"]
    standby.await_replay(primary)
    standby.pause_replay()
    new = put_variable(host, "a", v="new")["ModifyIndex"]
    put_variable(host, "b", v="only on the primary")

    assert value(host.get(f"{VARIABLE}?stale")) == "old"
    assert value(host.get(f"{VARIABLE}?stale&index={old - 1}")) == "old"
    assert value(host.get(VARIABLE)) == "new"
    assert value(host.get(f"{VARIABLE}?stale&index={old}")) == "new"
    assert value(host.get(f"{VARIABLE}?stale&index={new}&wait=10ms")) == "new"
    assert value(host.get("/v1/var/b?stale")) == "only on the primary"

    waiter = park(host, f"{VARIABLE}?stale", index=new)
    put_variable(host, "a", v="newer")
    assert value(waiter.answer()) == "newer"

    standby.stop()
    assert value(host.get(f"{VARIABLE}?stale")) == "newer"


def test_stale_reads_leave_a_frozen_replica_and_come_back_when_it_thaws(site, primary):
    standby = primary.standby()
    # The timeout is longer than these reads' patience, so it cannot be what frees the threads.
    host = site.host(address(primary), "--replica", address(standby), "--cache-size", "0",
                     "--database-timeout", "60s")
    put_variable(host, "a", v="old")
    standby.await_replay(primary)
    standby.pause_replay()
    put_variable(host, "a", v="new")

    def read(number):
        return value(host.get(f"{VARIABLE}?stale&version={number}", timeout=30))

    with ThreadPoolExecutor(12) as pool:
        assert "old" in set(pool.map(read, range(50)))
        with frozen(standby.process.pid):
            assert set(pool.map(read, range(50))) == {"new"}
            put_variable(host, "b", v="1")
    wait_until(lambda: read(0) == "old")


def test_a_replica_that_is_only_slow_keeps_its_read(site, primary):
    standby = primary.standby()
    host = site.host(address(primary), "--replica", address(standby), "--cache-size", "0")
    put_variable(host, "a", v="old")
    standby.await_replay(primary)
    assert value(host.get(f"{VARIABLE}?stale")) == "old"
    # Replaying a lock blocks the standby's readers.
    with closing(primary.connect()) as holder, ThreadPoolExecutor() as pool:
        lock_variables(holder)
        primary.sql("SELECT pg_switch_wal()")
        standby.await_replay(primary)
        reading = pool.submit(host.get, f"{VARIABLE}?stale")
        wait_until(lambda: standby.sql("SELECT FROM pg_stat_activity WHERE wait_event_type = 'Lock'"
                                       " AND query_start < now() - interval '2 s'"))
        holder.commit()
        assert value(reading.result()) == "old"
    assert "level=error" not in host.log()


def awaiting_standby(primary):
    return primary.sql("SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'")


def test_while_the_synchronous_standby_is_down_writes_get_503_and_reads_go_on(site, primary):
    standby = primary.synchronous_standby()
    host = site.host(address(primary), "--database-timeout", "5s")
    put_variable(host, "a", v="before")
    standby.stop()
    assert host.put(VARIABLE, {"Items": {"v": "unconfirmed"}}).status == 503
    assert awaiting_standby(primary)
    assert value(host.get(VARIABLE)) == "before"

    standby.start()
    wait_until(lambda: host.put(VARIABLE, {"Items": {"v": "after"}}).status == 200)
    primary.stop()
    standby.promote()
    assert value(site.host(address(standby)).get(VARIABLE)) == "after"


def test_heartbeats_need_no_synchronous_standby_but_a_registration_does(site, primary):
    standby = primary.synchronous_standby()
    host = site.host(address(primary), "--database-timeout", "5s")
    node = FakeNode(host)
    ok(node.register())
    standby.stop()
    ok(node.put("/heartbeat"))
    assert FakeNode(host).register().status == 503
    standby.start()


@pytest.mark.parametrize("least_message, is_pooled",
                         [("notice", False), ("error", False), ("error", True)])
def test_a_write_whose_wait_for_the_standby_is_cancelled_is_not_acknowledged(
        site, primary, least_message, is_pooled):
    primary.set("client_min_messages", least_message)
    if is_pooled:
        primary.sql("ALTER ROLE worker SET client_min_messages = warning")
    standby = primary.synchronous_standby()
    host = site.host(address(primary.pooler() if is_pooled else primary),
                     "--listen-database", address(primary), "--database-timeout", "60s")
    standby.stop()
    with ThreadPoolExecutor() as pool:
        writing = pool.submit(host.put, VARIABLE, {"Items": {"v": "only on the primary"}})

        def has_ended():
            for pid, in awaiting_standby(primary):
                primary.sql("SELECT pg_cancel_backend(%s)", pid)
            return writing.done()
        wait_until(has_ended)
    standby.start()
    assert writing.result().status == 503


@pytest.mark.parametrize("interrupt", ["pg_cancel_backend", "pg_terminate_backend"])
def test_a_stop_whose_commit_is_interrupted_is_made_and_audited_once(site, primary, interrupt):
    done = run_allocd("import", "--database", primary.owner, "-", input=json.dumps([allocation()]))
    assert done.returncode == 0, done.stderr
    (alloc_id,), = primary.sql("SELECT id FROM allocd.allocations")
    standby = primary.synchronous_standby()
    host = site.host(address(primary), "--database-timeout", "60s")
    standby.stop()
    with ThreadPoolExecutor() as pool:
        stopping = pool.submit(host.put, f"/v1/allocation/{alloc_id}/stop")

        def has_ended():
            for pid, in awaiting_standby(primary):
                primary.sql(f"SELECT {interrupt}(%s)", pid)
            return stopping.done()
        wait_until(has_ended)
    standby.start()
    assert stopping.result().status == 503
    assert primary.sql("SELECT allowed, outcome FROM allocd.audit") == [(True, "ok")]
    assert len(ids_of(host.get("/v1/evaluations?namespace=*"))) == 1


def test_workers_follow_the_promotion_of_a_synchronous_standby_and_lose_nothing(site, primary):
    standby = primary.synchronous_standby()
    host = site.host(address(standby, primary))
    put_variable(host, "a", v="before")
    waiter = park(host, VARIABLE)

    with Traffic(host) as traffic:
        primary.stop()
        wait_until(lambda: traffic.failures)
        standby.promote()
        traffic.await_progress()
    assert (traffic.lost(), traffic.statuses()) == (set(), {503})
    put_variable(host, "a", v="after")
    assert value(waiter.answer()) == "after"


def test_a_promotion_that_loses_writes_releases_waiters_and_empties_the_cache(site, primary):
    standby = primary.standby()
    host = site.host(address(primary, standby))
    put_variable(host, "a", v="kept")
    standby.await_replay(primary)
    standby.stop()
    for _ in range(10):
        put_variable(host, "a", v="lost")
    ok(host.put("/v1/namespace", {"Name": "lost"}))
    for _ in range(2):
        assert len(ok(host.get("/v1/namespaces")).json()) == 2
    waiter = park(host, VARIABLE)

    primary.stop()
    standby.start().promote()
    reply = waiter.answer()
    assert value(reply) == "kept" and reply.index > waiter.index
    assert len(ok(host.get("/v1/namespaces?stale")).json()) == 1
    assert len(ok(host.get("/v1/namespaces")).json()) == 1

    waiter = park(host, VARIABLE)
    put_variable(host, "a", v="anew")
    assert value(waiter.answer()) == "anew"


def test_behind_pgbouncer_a_worker_needs_a_direct_address_to_listen_on(site, primary):
    pooled = address(primary.pooler())
    deaf = run_allocd("serve", "--database", pooled, "--key-file", site.key,
                      "--socket", site.home / "deaf.sock", timeout=30)
    assert deaf.returncode == 1
    assert "cannot hear NOTIFY" in deaf.stderr and "--listen-database" in deaf.stderr

    host = site.host(pooled, "--listen-database", address(primary))
    put_variable(host, "a", v="before")
    waiter = park(host, VARIABLE)
    with Traffic(host) as traffic:
        traffic.await_progress(100)
    assert (traffic.lost(), traffic.failures) == (set(), [])
    put_variable(host, "a", v="after")
    assert value(waiter.answer()) == "after"
    assert "level=error" not in host.log()
