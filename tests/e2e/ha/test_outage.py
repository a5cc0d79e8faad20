"""A database that is down, frozen or restarted."""
import os
import signal

import processes
from alloc_records import RUNNING, load_samples
from blocking_queries import Waiter, park
from faults import frozen
from polling import wait_until

ALLOC = f"/v1/allocation/{RUNNING}"


def test_a_database_that_is_down_gives_503_and_service_resumes_unaided(fresh_stack):
    stack = fresh_stack
    load_samples(stack)
    waiter = park(stack, ALLOC)

    # While dev is stopped, it cannot start PostgreSQL again.
    postmaster, = stack.pids("postgres")
    stack.process.send_signal(signal.SIGSTOP)
    try:
        os.kill(postmaster, signal.SIGINT)
        wait_until(lambda: not processes.process(postmaster))
        for reply in [stack.get(ALLOC), stack.get("/v1/allocations"), stack.put(f"{ALLOC}/stop")]:
            assert (reply.status, reply.text) == (503, "database unavailable")
            assert reply.headers["Retry-After"] == "1"
    finally:
        stack.process.send_signal(signal.SIGCONT)

    wait_until(lambda: stack.get(ALLOC).status == 200)
    written = stack.put(f"{ALLOC}/stop")
    assert waiter.answer().index == written.index
    assert stack.token not in stack.log()


def test_the_first_write_after_the_sessions_were_cut_succeeds(stack):
    load_samples(stack)
    for _ in range(3):
        assert stack.put(f"{ALLOC}/stop").status == 200
        stack.sql("SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
                  " WHERE application_name = 'allocd serve'")


def test_a_frozen_database_gives_503(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "5s"})
    postmaster, = stack.pids("postgres")
    with frozen(postmaster):
        assert stack.get("/v1/allocations").status == 503
    wait_until(lambda: stack.get("/v1/allocations").status == 200)


def test_a_waiter_that_comes_during_a_freeze_does_not_wait_out_the_databases_timeout(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "1m"})
    for _ in range(2):
        assert stack.get("/v1/allocations").status == 200
    postmaster, = stack.pids("postgres")
    with frozen(postmaster):
        waiter = Waiter(stack, "/v1/allocations", index=1, wait="1s")
        assert waiter.answer().status == 503
    assert "no answer within the wait" in stack.log()
