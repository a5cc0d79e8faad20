"""Several hosts, standbys and poolers."""
import pytest

from databases import Site, address
from identities import put_variable
from rights import ok
from stack import run_allocd
from traffic import Traffic
from waiters import park
from waiting import wait_until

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
    standby.sql("SELECT pg_wal_replay_pause()")
    wait_until(lambda: standby.sql("SELECT pg_get_wal_replay_pause_state()") == [("paused",)])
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


def test_workers_follow_the_promotion_of_a_synchronous_standby_and_lose_nothing(site, primary):
    standby = primary.standby()
    primary.set("synchronous_standby_names", "*")
    wait_until(lambda: primary.sql("SELECT sync_state FROM pg_stat_replication") == [("sync",)])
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


def test_an_index_that_went_back_releases_waiters_and_empties_the_cache(site, primary):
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
    assert value(reply) == "kept" and reply.index < waiter.index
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
