"""Equal reads share one run and one cached reply, and nothing that differs by caller is shared."""
import os
import signal
from contextlib import closing

import pytest

from acl_records import READ_DEFAULT, client, new_token, put_namespace, put_policy
from alloc_records import allocation, load
from blocking_queries import Waiter, park, still_waiting
from metrics import metrics
from polling import wait_until
from private_schema.allocs import (amend_alloc, count_waiting_for_allocs, delete_allocs_below,
                                   insert_allocs, lock_allocs, lock_job_copies)
from replies import ok


@pytest.fixture
def one_worker(module_stack):
    module_stack.empty()
    return module_stack


def misses(stack):
    return metrics(stack)["allocd_cache_misses_total"]


@pytest.mark.parametrize("query", ["index=1", "index=1&wait=1s", "stale", "region=global",
                                   "no-such-parameter=1"])
def test_what_does_not_change_an_answer_is_no_part_of_its_key(one_worker, query):
    stack = one_worker
    record, = load(stack, [allocation()])
    path = f"/v1/allocation/{record['ID']}"
    wait_until(lambda: misses(stack) == (ok(stack.get(path)) and misses(stack)))
    before = misses(stack)
    assert ok(stack.get(f"{path}?{query}")).json() == record
    assert misses(stack) == before


def test_a_token_or_policy_is_not_read_through_another_token_of_equal_rights(one_worker):
    stack = one_worker
    for name in "ab":
        put_policy(stack, name, READ_DEFAULT)
    owner, twin, other = new_token(stack, "a"), new_token(stack, "a"), new_token(stack, "b")
    for _ in range(3):
        for each in owner, twin, other:
            def get(path):
                return stack.get(f"/v1/acl/{path}", token=each["SecretID"])
            assert ok(get("token/self")).json()["AccessorID"] == each["AccessorID"]
            assert get(f"token/{owner['AccessorID']}").status == (200 if each is owner else 403)
            assert get("policy/a").status == (403 if each is other else 200)
            assert [policy["Name"] for policy in ok(get("policies")).json()] == each["Policies"]


def test_waiters_of_equal_rights_share_a_run_which_a_revoked_one_does_not_get(one_worker):
    stack = one_worker
    record, = load(stack, [allocation()])
    put_policy(stack, "readers")
    tokens = [new_token(stack) for _ in range(8)]
    waiters = [Waiter(stack, f"/v1/allocation/{record['ID']}", token=each["SecretID"])
               for each in tokens]
    assert still_waiting(stack, *waiters)
    with closing(stack.connect()) as blocker:
        lock_job_copies(blocker)
        amend_alloc(stack, record["ID"], ClientDescription="news")
        wait_until(lambda: stack.sql("SELECT FROM pg_locks WHERE NOT granted"))
        ok(stack.delete(f"/v1/acl/token/{tokens[0]['AccessorID']}"))
        assert stack.get("/v1/namespaces", token=tokens[1]["SecretID"]).status == 200
        assert len(stack.sql("SELECT FROM pg_locks WHERE NOT granted")) == 1
    assert waiters[0].answer().status == 403
    assert {each.answer().json()["ClientDescription"] for each in waiters[1:]} == {"news"}


def test_a_write_of_more_rows_than_can_be_named_leaves_other_tables_cached(one_worker):
    stack = one_worker
    put_namespace(stack, "prod")
    token = client(stack, READ_DEFAULT).secret
    waiter = park(stack, "/v1/namespaces", token=token)
    before = misses(stack)
    insert_allocs(stack, [allocation() for _ in range(2500)])
    delete_allocs_below(stack, "ffffffff-ffff-ffff-ffff-ffffffffffff")
    ok(stack.get("/v1/namespaces", token=token))
    assert misses(stack) == before and not waiter.has_answer()


def read_across_revocation(stack):
    """The listener is frozen, so that only the read itself can learn of the revocation."""
    ok(stack.put("/v1/var/key", {"Items": {"secret": "old"}}))
    doomed = client(stack, 'namespace "default" { variables { path "*" {'
                           ' capabilities = ["read"] } } }')
    for _ in range(2):
        ok(stack.get("/v1/namespaces", token=doomed.secret))
    (listener,), = stack.sql("SELECT pid FROM pg_stat_activity"
                             " WHERE application_name = 'allocd listener'")
    with closing(stack.connect()) as blocker:
        lock_allocs(blocker)
        busy = [Waiter(stack, f"/v1/job/{name}/allocations", 0) for name in "abc"]
        wait_until(lambda: count_waiting_for_allocs(stack) == len(busy)
                   or any(each.has_answer() for each in busy))
        queued = Waiter(stack, "/v1/var/key", 1, doomed.secret)
        ok(stack.get("/v1/namespaces", token=doomed.secret))
        os.kill(listener, signal.SIGSTOP)
        try:
            ok(stack.delete(f"/v1/acl/token/{doomed.accessor}"))
            ok(stack.put("/v1/var/key", {"Items": {"secret": "new"}}))
            blocker.rollback()
            answer = queued.answer()
        finally:
            os.kill(listener, signal.SIGCONT)
    return answer, [each.answer().status for each in busy]


def test_a_read_that_began_before_a_revocation_shows_nothing_written_after_it(one_worker):
    """Periodic work may meet the lock too, and take a thread until the busy reads time out. The
    read is then not held up, which proves nothing, so the trial is repeated."""
    def is_refused():
        answer, busy = read_across_revocation(one_worker)
        assert answer.status == 403 or answer.json()["Items"] == {"secret": "old"}
        return answer.status == 403 and busy == [200] * 3

    wait_until(is_refused)
