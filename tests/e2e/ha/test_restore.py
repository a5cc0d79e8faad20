"""What clients see when the database loses writes, and when it restarts without losing any."""
import json
import shutil
import signal

import pytest

from agent_process import Agent
from alloc_history import changed
from alloc_records import allocation
from blocking_queries import Waiter, await_parked, park
from event_stream import Subscriber
from fake_node import add_node, ids, place
from job_runs import await_allocs, run
from job_specs import group, job, sized, task
from polling import wait_until
from postgres_servers import Site, address, program
from private_schema.counter import (last_index, lose_namespace_without_trace, take_indexes,
                                    time_since_last_write)
from private_schema.ingest import claim_mirror
from replies import ok
from stack import run_allocd

LIST = "/v1/allocations"
STREAM = "/v1/event/stream?topic=Allocation"


@pytest.fixture
def site():
    with Site() as made:
        yield made


def load(server, *records):
    done = run_allocd("import", "--database", server.owner, "-", input=json.dumps(records))
    assert done.returncode == 0, done.stderr
    return records


def await_serving(host):
    wait_until(lambda: host.get(LIST).status == 200)


def keys(line):
    return [each["Key"] for each in line["Events"]]


def dump(server):
    path = server.site.home / "allocd.dump"
    server.site.run(program("pg_dump"), "--format=custom", "--file", path, server.owner)
    return path


# Each of these takes a backup, and gives the function that goes back to it.

def by_dump_into_a_new_database(server):
    path = dump(server)

    def restore():
        server.sql("CREATE DATABASE restored", database="postgres")
        server.site.run(program("pg_restore"), "--dbname", f"{server.owner} dbname=restored", path)
        server.sql("DROP DATABASE allocd (FORCE)", database="postgres")
        server.sql("ALTER DATABASE restored RENAME TO allocd", database="postgres")
    return restore


def by_dump_under_open_connections(server):
    script = server.site.home / "allocd.sql"
    server.site.run(program("pg_restore"), "--file", script, dump(server))
    return lambda: server.site.run(
        program("psql"), "--single-transaction", "--set=ON_ERROR_STOP=1", "--command",
        "SET deadlock_timeout = '1min'; DROP SCHEMA state, api, allocd CASCADE",
        "--file", script, server.owner)


def going_back_to(server, copy):
    def restore():
        server.stop()
        shutil.rmtree(server.directory)
        copy.rename(server.directory)
        server.start()
    return restore


def by_base_backup(server):
    copy = server.site.home / "copy"
    server.site.run(program("pg_basebackup"), "-d", server.owner, "-D", copy, "--checkpoint=fast",
                    "--no-sync")
    return going_back_to(server, copy)


@pytest.mark.parametrize("back_up", [by_dump_into_a_new_database, by_dump_under_open_connections,
                                     by_base_backup])
def test_after_a_restore_every_client_is_woken_or_told(site, back_up):
    server = site.primary()
    host = site.host(address(server))
    host.database = server.owner
    node = add_node(host)
    kept, = place(host, sized(name="kept"))
    restore = back_up(server)
    kept_index, first_lost = host.get(LIST).index, last_index(server) + 1

    with Subscriber(host) as subscriber:
        lost, = place(host, sized(name="lost"))
        node.report("running", kept, lost)
        subscriber.line()
        last_event = subscriber.line()["Index"]
        tokens = {path: host.token for path in [
            LIST, f"/v1/allocation/{kept['ID']}", f"/v1/allocation/{lost['ID']}", "/v1/jobs",
            "/v1/evaluations", "/v1/job/kept/allocations"]}
        tokens[node.path("/allocations")] = node.secret
        waiters = {path: Waiter(host, path, token=token) for path, token in tokens.items()}
        await_parked(host, others=1)
        highest = last_index(server)

        restore()
        assert subscriber.line() is None
    for path, waiter in waiters.items():
        answer = waiter.answer()
        # One that was being read again as the database went away.
        if answer.status == 503:
            await_serving(host)
            answer = Waiter(host, path, waiter.index, tokens[path]).answer()
        assert answer.index > highest, path
        assert answer.body == host.get(path, token=tokens[path]).body, path
    following = park(host, LIST, index=answer.index)

    # More writes than were lost, none of them to the allocation that the client comes back for.
    with Subscriber(host, f"index={kept_index}") as subscriber:
        assert keys(subscriber.line()) == [kept["ID"]]
        new, = place(host, sized(name="new"))
        assert keys(subscriber.line()) == [new["ID"]]
    assert new["ID"] in ids(following.answer().json())
    for _ in range(highest):
        node.report("running", new)
    assert highest < new["CreateIndex"] < last_index(server) < 2 ** 53

    late = Waiter(host, f"/v1/allocation/{kept['ID']}", last_event).answer()
    assert late.json()["ClientStatus"] == "pending" and late.index > last_event
    for index in first_lost, last_event, last_event + 1:
        refused = host.get(f"{STREAM}&index={index}")
        assert refused.status == 400 and f"index {index} is lost" in refused.text
    assert "the database has lost writes" in host.log()


def test_a_copied_data_directory_is_noticed_by_workers_that_never_saw_the_loss(site):
    server = site.primary()
    with site.serving(address(server)):
        kept, = load(server, allocation())
    server.stop(signal.SIGINT)
    site.run("cp", "-a", server.directory, site.home / "copy")
    server.start()
    issued = set()

    # The same copy twice, so that the second loss includes the first gap.
    for _ in range(2):
        load(server, allocation())
        issued.add(last_index(server))
        site.run("cp", "-a", site.home / "copy", site.home / "again")
        going_back_to(server, site.home / "again")()
    new, = load(server, allocation())
    assert last_index(server) > max(issued)

    host = site.host(address(server))
    for index in issued:
        assert Waiter(host, f"/v1/allocation/{kept['ID']}", index).answer().index > index
        assert set(ids(Waiter(host, LIST, index).answer().json())) == {kept["ID"], new["ID"]}
        assert host.get(f"{STREAM}&index={index + 1}").status == 400


def test_a_restart_and_a_switch_over_that_lose_nothing_disturb_no_client(site):
    server = site.primary()
    server.set("wal_retrieve_retry_interval", "50ms")
    standby = server.standby()
    host = site.host(address(server, standby))
    alloc, = load(server, allocation())
    index = last_index(server)

    server.stop(signal.SIGINT)
    server.start()
    wait_until(lambda: last_index(server) > index)
    standby.await_replay(server)
    server.stop(signal.SIGINT)
    standby.promote()
    await_serving(host)

    with Subscriber(host, f"index={index + 1}") as subscriber:
        waiter = park(host, LIST, index=index, others=1)
        # An imported record keeps its own index, though that lies in a gap.
        alloc, = load(standby, changed(alloc, ModifyIndex=5000))
        assert keys(subscriber.line()) == ids(waiter.answer().json()) == [alloc["ID"]]
    waiter = park(host, f"/v1/allocation/{alloc['ID']}")
    assert waiter.index == 5000
    load(standby, changed(alloc))
    assert waiter.answer().index == 5001
    assert "has lost writes" not in host.log()


def test_an_agent_reports_again_what_a_restore_took_back(site, tmp_path):
    server = site.primary()
    host = site.host(address(server))
    host.address = f"http://127.0.0.1:{host.port}"
    agent = Agent(host, tmp_path / "node").start()
    site.callback(agent.close)
    alloc = run(host, job(group(task("until [ -e local/go ]; do sleep 0.05; done")), Type="batch"))
    restore = by_dump_into_a_new_database(server)
    agent.path(alloc, "t/local/go").touch()
    await_allocs(host, "complete")
    restore()
    await_serving(host)
    await_allocs(host, "complete", timeout=20)


def restart(server, host):
    before = last_index(server)
    server.stop(signal.SIGINT)
    server.start()
    wait_until(lambda: last_index(server) > before)
    await_serving(host)


def test_a_stop_after_a_restart_outranks_no_more_of_nomads_records_than_before(site):
    server = site.primary()
    host = site.host(address(server))
    alloc, = load(server, allocation(10))
    path = f"/v1/allocation/{alloc['ID']}"
    restart(server, host)
    load(server, allocation(5000))
    ok(host.put(f"{path}/stop"))
    restart(server, host)

    for index, migrates in (4999, True), (5000, True), (5100, False), (5200, True):
        transition = {"Migrate": index == 5200}
        load(server, changed(alloc, ModifyIndex=index, ClientDescription=str(index),
                             DesiredTransition=transition))
        stored = host.get(path).json()
        assert stored["ClientDescription"] == str(index)
        assert stored["DesiredTransition"]["Migrate"] == migrates, index


def test_a_mirrored_record_is_awaited_at_nomads_index_after_a_restart(site):
    server = site.primary()
    alloc, = load(server, allocation(10))
    host = site.host(address(server))
    claim_mirror(server, "http://127.0.0.1:1")
    restart(server, host)

    for index in 500, 600:
        waiter = park(host, f"/v1/allocation/{alloc['ID']}", index=index - 1)
        load(server, changed(alloc, ModifyIndex=index))
        assert waiter.answer().index == index


def test_a_client_notices_that_an_imported_record_has_gone_back(site):
    server = site.primary()
    host = site.host(address(server))
    alloc, _ = load(server, allocation(10), allocation(500))
    restore = by_dump_into_a_new_database(server)
    load(server, changed(alloc, ClientStatus="failed"))
    path = f"/v1/allocation/{alloc['ID']}"
    index = host.get(path).index
    restore()

    answer = Waiter(host, path, index).answer()
    assert answer.json() == alloc and answer.index > index
    waiter = park(host, path, index=answer.index)
    load(server, changed(alloc, ClientStatus="complete"))
    assert waiter.answer().json()["ClientStatus"] == "complete"
    assert Waiter(host, path, answer.index).answer().index == index


def test_indexes_are_not_issued_again_after_an_import_lifted_the_counter_past_the_clock(site):
    server = site.primary()
    load(server, allocation(2 ** 52))
    restore = by_dump_into_a_new_database(server)
    take_indexes(server, 150_000)
    highest = last_index(server)
    wait_until(lambda: time_since_last_write(server).total_seconds() > 0.2)
    restore()
    load(server, allocation())
    assert highest < last_index(server) < 2 ** 53


def test_a_worker_notices_a_loss_that_left_no_trace_in_the_database(site):
    """As when a virtual machine goes back to a snapshot of its memory."""
    server = site.primary()
    host = site.host(address(server))
    before = last_index(server)
    ok(host.put("/v1/namespace", {"Name": "lost"}))
    waiter = park(host, "/v1/namespaces")
    lose_namespace_without_trace(server, "lost", before)
    answer = waiter.answer()
    assert len(answer.json()) == 1 and answer.index > waiter.index
