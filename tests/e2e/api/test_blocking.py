"""Blocking queries, across two workers."""
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from acl_records import READ_DEFAULT, client
from alloc_records import RUNNING, SHOP, allocation, load, load_samples, services_of
from blocking_queries import Waiter, WorkerWaiter, park, still_waiting
from polling import wait_until
from private_schema.allocs import (LIST_CALL, SERVICES_CALL, amend_alloc, delete_alloc,
                                   lock_job_copies, truncate_allocs)
from private_schema.counter import forget_all_changes_but_the_last
from replies import ids_of

pytestmark = pytest.mark.usefixtures("evaluations_held")

ALLOC = f"/v1/allocation/{RUNNING}"
LISTENERS = "FROM pg_stat_activity WHERE application_name = 'allocd listener'"


def stop_by_route(stack, alloc_id=RUNNING):
    assert stack.put(f"/v1/allocation/{alloc_id}/stop").status == 200


def stop_by_function(stack, alloc_id=RUNNING):
    stack.sql("SELECT allocd.stop_allocation(%s)", alloc_id)


def edit_by_hand(stack, alloc_id=RUNNING):
    amend_alloc(stack, alloc_id, ClientStatus="lost")


def per_worker(stack, folder):
    return [len(os.listdir(f"/proc/{pid}/{folder}")) for pid in stack.pids("worker")]


@contextmanager
def logging_calls(stack):
    """Gives a function that counts how often a text was in a call to the database since."""
    log = stack.directory / "postgres.log"
    start = log.stat().st_size
    stack.sql("ALTER SYSTEM SET log_statement = 'all'")
    try:
        stack.sql("SELECT pg_reload_conf()")
        wait_until(lambda: stack.sql("SHOW log_statement") == [("all",)])
        yield lambda text: log.read_bytes()[start:].count(text.encode())
    finally:
        stack.sql("ALTER SYSTEM RESET log_statement")
        stack.sql("SELECT pg_reload_conf()")


def park_on_both_workers(stack, path):
    """One waiter on each, and a few on whichever nginx chooses."""
    index = stack.get(path).index
    waiters = [WorkerWaiter(stack, pid, path, index) for pid in stack.pids("worker")]
    waiters += [Waiter(stack, path, index) for _ in range(4)]
    assert still_waiting(stack, *waiters)
    return waiters


@pytest.mark.parametrize("write", [stop_by_route, stop_by_function, edit_by_hand])
@pytest.mark.parametrize("path", [ALLOC, "/v1/allocations", "/v1/allocations?namespace=*"])
def test_a_write_wakes_the_waiters_of_every_worker(stack, path, write):
    load_samples(stack)
    waiters = park_on_both_workers(stack, path)
    write(stack)
    now = stack.get(path)
    for waiter in waiters:
        answer = waiter.answer()
        assert answer.index == now.index > waiter.index and answer.body == now.body


def test_other_writes_wake_nobody(stack):
    """A get that is woken for nothing parks again unseen, so this counts the database's calls."""
    load_samples(stack)
    signs = {ALLOC: f"{{{RUNNING}}}", "/v1/allocations": LIST_CALL,
             f"{ALLOC}/services": SERVICES_CALL}
    waiters = [park(stack, path, token=client(stack, READ_DEFAULT).secret) for path in signs]
    witness = park(stack, f"/v1/allocation/{SHOP}")
    assert still_waiting(stack, *waiters)

    with logging_calls(stack) as calls_with:
        stop_by_route(stack, SHOP)
        assert witness.answer().status == 200
        assert still_waiting(stack, *waiters)
        assert [path for path, sign in signs.items() if calls_with(sign)] == []

        delete_alloc(stack, RUNNING)
        assert [waiter.answer().status for waiter in waiters] == [404, 200, 404]
        assert [path for path, sign in signs.items() if calls_with(sign)] == list(signs)


def test_an_empty_store_blocks_until_its_first_allocation(stack):
    waiter = park(stack, "/v1/allocations")
    record, = load(stack, [allocation()])
    assert ids_of(waiter.answer()) == [record["ID"]]


@pytest.mark.parametrize("query", ["wait=5m", "index=0&wait=5m", "index=1&wait=5m"])
def test_an_old_or_absent_index_never_waits(stack, query):
    load_samples(stack)
    assert stack.get(f"{ALLOC}?{query}", timeout=30).status == 200


def test_the_deadline_gives_the_ordinary_answer_and_is_never_early(stack):
    load_samples(stack)
    now = stack.get(ALLOC)
    began = time.monotonic()
    late = stack.get(f"{ALLOC}?index={now.index}&wait=0.1s150ms")
    assert time.monotonic() - began >= 0.25
    assert (late.index, late.body) == (now.index, now.body)


def test_a_future_index_waits_until_writes_pass_it(stack):
    load_samples(stack)
    waiter = park(stack, ALLOC, index=stack.put(f"{ALLOC}/stop").index + 1)
    stop_by_route(stack)
    assert still_waiting(stack, waiter)
    stop_by_route(stack)
    assert waiter.answer().index == waiter.index + 1


def test_an_import_wakes_a_waiter_although_its_index_is_old(stack):
    load_samples(stack)
    record = allocation(3)
    waiter = park(stack, f"/v1/allocation/{record['ID']}")
    load(stack, [record])
    answer = waiter.answer()
    assert (answer.json(), answer.index) == (record, 3)


def test_an_import_between_two_polls_is_not_missed(stack):
    load_samples(stack)
    record = allocation(3)
    path = f"/v1/allocation/{record['ID']}"
    index = stack.get(path).index
    load(stack, [record])
    assert Waiter(stack, path, index).answer().json() == record
    park(stack, path, index=3)
    park(stack, path, index=stack.get("/v1/allocations").index)


def test_services_that_end_between_two_polls_are_not_missed(stack):
    load_samples(stack)
    load(stack, services_of(SHOP))
    path = f"/v1/allocation/{SHOP}/services?namespace=prod"
    index = stack.get(path).index
    edit_by_hand(stack, SHOP)
    assert Waiter(stack, path, index).answer().json() == []


def test_a_registration_wakes_a_waiter_on_services(stack):
    load_samples(stack)
    waiter = park(stack, f"/v1/allocation/{SHOP}/services?namespace=prod")
    services = load(stack, services_of(SHOP))
    assert waiter.answer().json() == services


@pytest.mark.parametrize("delete", [lambda stack: delete_alloc(stack, RUNNING), truncate_allocs],
                         ids=["delete", "truncate"])
def test_a_deletion_is_a_prompt_404(stack, delete):
    load_samples(stack)
    one, services, listing = (park(stack, path)
                              for path in [ALLOC, f"{ALLOC}/services", "/v1/allocations"])
    delete(stack)
    assert one.answer().status == services.answer().status == 404
    assert RUNNING not in ids_of(listing.answer())


def test_a_rolled_back_write_wakes_nobody(stack):
    load_samples(stack)
    waiter = park(stack, ALLOC)
    with closing(stack.connect()) as connection:
        connection.cursor().execute("SELECT allocd.stop_allocation(%s)", [RUNNING])
    assert still_waiting(stack, waiter)


def test_a_commit_between_the_read_and_the_parking_wakes_the_waiter(stack):
    load_samples(stack)
    index = stack.get(ALLOC).index
    with closing(stack.connect()) as blocker:
        lock_job_copies(blocker)
        waiter = Waiter(stack, f"{ALLOC}?version=uncached", index)
        wait_until(lambda: stack.sql("SELECT pid FROM pg_locks WHERE NOT granted"))
        edit_by_hand(stack)
        (committed,), = stack.sql("SELECT clock_timestamp()")
        wait_until(lambda: len(stack.sql(f"SELECT pid {LISTENERS} AND query_start > %s"
                                         " AND state = 'idle'", committed)) == 2)
    assert waiter.answer().json()["ClientStatus"] == "lost"


@pytest.mark.parametrize("log_is_kept", [True, False])
def test_a_commit_while_the_listeners_are_down_wakes_the_waiters(stack, log_is_kept):
    load_samples(stack)
    waiters = park_on_both_workers(stack, ALLOC)
    (role,), = stack.sql(f"SELECT DISTINCT usename {LISTENERS}")
    stack.sql(f"ALTER ROLE {role} NOLOGIN")
    try:
        stack.sql(f"SELECT pg_terminate_backend(pid) {LISTENERS}")
        wait_until(lambda: not stack.sql(f"SELECT pid {LISTENERS}"))
        stop_by_function(stack)
        if not log_is_kept:
            stop_by_function(stack, SHOP)
            forget_all_changes_but_the_last(stack)
    finally:
        stack.sql(f"ALTER ROLE {role} LOGIN")
    assert all(waiter.answer().json()["DesiredTransition"]["Migrate"] for waiter in waiters)


def test_readers_never_miss_the_last_of_many_writes(stack):
    load_samples(stack)
    first = stack.put(f"{ALLOC}/stop").index
    writes = 100

    def follow(path):
        index = first
        while index < first + writes:
            newer = stack.get(f"{path}index={index}&wait=5m", timeout=30).index
            assert newer > index
            index = newer

    with ThreadPoolExecutor(8) as clients:
        readers = [clients.submit(follow, path)
                   for path in [f"{ALLOC}?", "/v1/allocations?per_page=1&"] * 4]
        for number in range(writes):
            (stop_by_function if number % 4 == 0 else stop_by_route)(stack)
            assert stack.get(ALLOC).index == first + number + 1
        for reader in readers:
            reader.result()


def test_waiters_hold_no_thread_or_connection_and_those_who_leave_are_forgotten(stack):
    load_samples(stack)
    index = stack.get(ALLOC).index
    threads, descriptors = per_worker(stack, "task"), sum(per_worker(stack, "fd"))
    count = 900
    waiters = [Waiter(stack, f"{ALLOC}?version={number}", index) for number in range(count)]
    assert still_waiting(stack, *waiters)

    assert per_worker(stack, "task") == threads
    sessions = stack.sql("SELECT pid FROM pg_stat_activity WHERE application_name ~ '^allocd'")
    assert 2 < len(sessions) <= 2 * 5
    for waiter in waiters[1:]:
        waiter.close()
    wait_until(lambda: sum(per_worker(stack, "fd")) <= descriptors + 12)
    stop_by_route(stack)
    assert waiters[0].answer().index > index


def test_a_client_that_stops_reading_delays_nobody(stack):
    record, = load(stack, [allocation(Extra="x" * 20_000_000)])
    stalled = [Waiter(stack, f"/v1/allocation/{record['ID']}?version={n}", index=0)
               for n in range(10)]
    wait_until(lambda: all(waiter.has_answer() for waiter in stalled))
    assert ids_of(stack.get("/v1/allocations")) == [record["ID"]]
    assert stalled[0].answer().json() == record


def test_a_worker_that_is_stopped_answers_its_waiters(fresh_stack):
    load_samples(fresh_stack)
    waiters = park_on_both_workers(fresh_stack, ALLOC)
    for pid in fresh_stack.pids("worker"):
        os.kill(pid, signal.SIGTERM)
    assert {waiter.answer().index for waiter in waiters} == {waiters[0].index}
