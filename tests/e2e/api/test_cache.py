"""What a worker keeps (rights, replies, stubs, jobs, the order) never changes an answer."""
import gzip
import itertools
import os
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from acl_records import READ_DEFAULT, client, may, new_token, put_namespace, put_policy
from alloc_history import change
from alloc_records import UNKNOWN, allocation, load, new_id
from blocking_queries import park, still_waiting
from metrics import metrics
from polling import wait_until
from postgres_servers import Site, address
from private_schema.allocs import (amend_alloc, delete_alloc, delete_allocs_below, insert_allocs,
                                   stall_gets_without_a_job)
from private_schema.counter import allocs_index, last_index
from private_schema.ingest import drop
from replies import ids_of, ok

SEED = int(os.environ.get("TEST_SEED", 1))
TRUTH = """SELECT id::text, namespace, create_index, modify_index, client_description
             FROM allocd.allocations ORDER BY create_index, id"""


@pytest.fixture
def new_worker(new_stack):
    return lambda **env: new_stack(workers=1).start(env=env)


@pytest.fixture
def one_worker(module_stack):
    """An empty stack whose one worker sees every request."""
    module_stack.empty()
    return module_stack


def write_something(stack, chance, rows):
    """Some touch so many that the log says only that all may have changed."""
    alloc_id, kind = chance.choice(rows)[0] if rows else None, chance.random()
    if kind < 0.35 or not rows:
        insert_allocs(stack, [allocation(Namespace=chance.choice(["default", "prod"]))
                              for _ in range(chance.choice([1, 1, 3, 3, 10, 550]))])
    elif kind < 0.6:
        amend_alloc(stack, alloc_id, ClientDescription=new_id())
    elif kind < 0.7:
        amend_alloc(stack, alloc_id, Namespace=chance.choice(["default", "prod"]))
    elif kind < 0.9:
        delete_alloc(stack, alloc_id)
    else:
        delete_allocs_below(stack, alloc_id)


def expect_page(stack, index, query, rows, size, token_of):
    reply = ok(stack.get(f"/v1/allocations?per_page={size}&{query}"))
    assert [(each["ID"], each["Namespace"], each["CreateIndex"], each["ModifyIndex"],
             each["ClientDescription"] or None) for each in reply.json()] == rows[:size], query
    assert reply.headers["X-Nomad-NextToken"] == (token_of(rows[size]) if rows[size:] else None)
    assert reply.index == index


# One megabyte has room for the order of about 700 allocations, so the trial passes that limit.
@pytest.mark.parametrize("megabytes", ["256", "1", "0"])
def test_pages_follow_random_writes(new_worker, megabytes):
    stack, chance, rows = new_worker(ALLOCD_CACHE_SIZE=megabytes), random.Random(SEED), []
    put_namespace(stack, "prod")
    for _ in range(40):
        write_something(stack, chance, rows)
        rows, index = stack.sql(TRUTH), allocs_index(stack)
        for namespace, size in itertools.product(["default", "prod", "*"], [3, 2000]):
            ours = [row for row in rows if namespace in (row[1], "*")]
            start = chance.randrange(len(ours)) if ours else 0
            token = f"{ours[start][2]}.{ours[start][0]}" if start else ""
            expect_page(stack, index, f"namespace={namespace}&next_token={token}", ours[start:],
                        size, lambda row: f"{row[2]}.{row[0]}")
            prefix = f"{chance.randrange(16):x}"
            expect_page(stack, index, f"namespace={namespace}&prefix={prefix}",
                        sorted(row for row in ours if row[0][0] == prefix), size,
                        lambda row: row[0])


def test_each_form_of_a_list_has_its_own_stubs(stack):
    states, resources = {"t": {"State": "running"}}, {"Shared": {"DiskMB": 5}}
    load(stack, [allocation(TaskStates=states, AllocatedResources=resources) for _ in range(2)])
    for number, (with_states, with_resources) in enumerate(
            2 * list(itertools.product([True, False], repeat=2))):
        stubs = ok(stack.get(f"/v1/allocations?task_states={with_states}&resources={with_resources}"
                             f"&version={number}")).json()
        assert [(each["TaskStates"], each.get("AllocatedResources")) for each in stubs] == \
            2 * [(states if with_states else None, resources if with_resources else None)]


@pytest.mark.parametrize("padding", [0, 65_000, 200_000])
def test_a_list_of_shared_pieces_is_the_same_plain_pretty_and_gzipped(stack, padding):
    records = load(stack, [allocation(index, ClientDescription="x" * (padding + index))
                           for index in range(1, 12)])
    plain = ok(stack.get("/v1/allocations"))
    assert ids_of(plain) == [each["ID"] for each in records]
    assert ok(stack.get("/v1/allocations?pretty")).json() == plain.json()
    packed = ok(stack.get("/v1/allocations", headers={"Accept-Encoding": "gzip"}))
    assert gzip.decompress(packed.body) == plain.body


def test_a_get_has_its_own_copy_of_the_job(one_worker):
    stack = one_worker
    records = [allocation() for _ in range(3)]
    records[2]["Job"] = {**records[2]["Job"], "Priority": 70}
    for each in 2 * load(stack, records):
        assert ok(stack.get(f"/v1/allocation/{each['ID']}?version={new_id()}")).json() == each

    newer = {**records[0], "ModifyIndex": 11, "Job": {**records[0]["Job"], "Version": 1}}
    assert [ok(stack.get(f"/v1/allocation/{each['ID']}")).json()
            for each in load(stack, [newer, records[1]])] == [newer, records[1]]


def test_tokens_with_equal_rights_share_replies_and_no_others_do(new_worker):
    stack = new_worker()
    put_namespace(stack, "prod")
    ours, theirs = load(stack, [allocation(), allocation(Namespace="prod")])
    put_policy(stack, "readers", READ_DEFAULT)
    first, second = (new_token(stack, "readers")["SecretID"] for _ in range(2))
    other = client(stack, may("prod", "read-job")).secret
    for token in first, second, other:
        ok(stack.get("/v1/allocations?namespace=*&per_page=9", token=token))

    path = "/v1/allocations?namespace=*"
    assert [ids_of(stack.get(path, token=token)) for token in (first, second, other)] == \
        [[ours["ID"]], [ours["ID"]], [theirs["ID"]]]
    counts = wait_until(lambda: (found := metrics(stack))["allocd_cache_hits_total"]
                        + found["allocd_cache_misses_total"] >= 6 and found)
    assert counts["allocd_cache_hits_total"] == 1

    put_policy(stack, "readers", may("prod", "read-job"))
    assert ids_of(stack.get(path, token=second)) == [theirs["ID"]]
    assert stack.get(f"/v1/allocation/{ours['ID']}", token=first).status == 404


def test_kept_rights_end_with_their_token(new_worker):
    stack = new_worker(ALLOCD_TOKEN_MIN_TTL="1s")
    path = f"/v1/allocation/{load(stack, [allocation()])[0]['ID']}"
    put_policy(stack, "readers", READ_DEFAULT)
    lasting, brief = (new_token(stack, ExpirationTTL=ttl)["SecretID"] for ttl in ("1h", "3s"))
    for token in lasting, brief, brief:
        ok(stack.get(path, token=token))
    wait_until(lambda: stack.get(path, token=brief).status == 403)
    ok(stack.get(path, token=lasting))


def test_a_blank_token_is_not_the_anonymous_caller(one_worker):
    stack = one_worker
    put_policy(stack, "anonymous", READ_DEFAULT)
    for _ in range(2):
        ok(stack.get("/v1/allocations", token=None))
    assert stack.get("/v1/allocations", token=",").status == 403


@pytest.mark.parametrize("path", ["/v1/job/web/allocations?next_token=2",
                                  "/v1/allocations?next_token=2&filter=JobID==web"])
def test_a_list_of_one_job_follows_the_row_at_which_a_malformed_token_starts(one_worker, path):
    """Such a token is compared as text, and with the rows of every job."""
    stack = one_worker
    start, ours = load(stack, [allocation(20, JobID="other"), allocation(100)])
    for _ in range(2):
        assert ids_of(stack.get(path)) == [ours["ID"]]
    waiter = park(stack, path)
    delete_alloc(stack, start["ID"])
    assert ids_of(stack.get(path)) == []
    assert ids_of(waiter.answer()) == []


def test_a_get_that_is_stuck_in_the_database_holds_up_no_other(new_worker):
    # The timeout is longer than the gets' patience, so it cannot be what frees them.
    stack = new_worker(ALLOCD_DATABASE_TIMEOUT="60s")
    others = load(stack, [allocation() for _ in range(4)])
    stuck = allocation()
    insert_allocs(stack, [stuck])
    stall_gets_without_a_job(stack, lock=1)
    ok(stack.get("/v1/allocations"))
    with ThreadPoolExecutor() as pool, closing(stack.connect()) as holder:
        holder.cursor().execute("SELECT pg_advisory_xact_lock(1)")
        reading = pool.submit(stack.get, f"/v1/allocation/{stuck['ID']}")
        wait_until(lambda: stack.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'advisory'"))
        for each in others:
            assert ok(stack.get(f"/v1/allocation/{each['ID']}", timeout=20)).json() == each
        holder.rollback()
        ok(reading.result())


def test_a_waiter_hears_of_an_allocation_only_once_it_may_see_it(one_worker):
    stack, record = one_worker, allocation(Namespace="prod")
    put_namespace(stack, "prod")
    path, token = f"/v1/allocation/{record['ID']}", client(stack, READ_DEFAULT).secret
    before = park(stack, path, token=token)
    load(stack, [record])
    amend_alloc(stack, record["ID"], ClientDescription="unseen")
    after = park(stack, path, token=token)
    assert still_waiting(stack, before)

    amend_alloc(stack, record["ID"], Namespace="default")
    assert [each.answer().status for each in (before, after)] == [200, 200]


def test_nothing_of_a_lost_primary_is_served_though_the_next_is_ahead_of_it():
    def look(host):
        paths = ["/v1/allocations", "/v1/allocations?prefix=f", "/v1/job/web/allocations"]
        rows = [row for path in paths for row in ok(host.get(path)).json()]
        rows.append(ok(host.get(f"/v1/allocation/{kept['ID']}")).json())
        return {(row["ID"], row["ClientDescription"]) for row in rows}

    def diverge(server, name):
        added = allocation(ID="f" + new_id()[1:], ClientDescription=name)
        insert_allocs(server, [added])
        amend_alloc(server, kept["ID"], ClientDescription=name)
        return {(kept["ID"], name), (added["ID"], name)}

    with Site() as site:
        primary, kept = site.primary(), allocation(ID=UNKNOWN)
        standby = primary.standby()
        host = site.host(address(primary, standby))
        insert_allocs(primary, [kept])
        standby.await_replay(primary)
        standby.promote()
        lost, anew = diverge(primary, "lost"), diverge(standby, "anew")
        assert last_index(primary) < last_index(standby)
        assert look(host) == look(host) == lost

        primary.stop()
        wait_until(lambda: "hearing the database's changes again" in host.log())
        assert look(host) == look(host) == anew


def test_a_collected_allocation_that_comes_back_elsewhere_leaves_its_old_list(one_worker):
    stack, path = one_worker, "/v1/allocations?collected=true"
    put_namespace(stack, "prod")
    record, = load(stack, [allocation()])
    drop(stack, record)
    for _ in range(2):
        assert ids_of(stack.get(path)) == [record["ID"]]
    change(stack, record, Namespace="prod")
    assert ids_of(stack.get(path)) == []
