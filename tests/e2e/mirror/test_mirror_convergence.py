"""A mirror converges on Nomad, keeps a true history, and destroys nothing."""
import itertools
import json
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from alloc_records import allocation, load
from identities import put_variable
from job_specs import job
from metrics import metrics
from mirror_process import LEAST_POLICY, UP_TO_DATE, await_equal, forwarded, gaps, held
from nomad_cli import newest_only
from polling import wait_until
from recording_proxy import RecordingProxy
from replies import json_of, ok
from streams import open_stream

LOST = "Nomad no longer had the events since the mirror's last"
HIDDEN = "the mirror's token may not read the namespace"


def copy_once(stack, address, token):
    return stack.run("mirror", address, "--once", env={"ALLOCD_MIRROR_TOKEN": token})


def history(stack, alloc):
    return stack.sql("""SELECT client_status::text, gone, extract(epoch FROM changed_at)::float8
                          FROM allocd.allocation_history WHERE alloc_id = %s ORDER BY id""",
                     alloc["ID"])


def phases(stack, alloc):
    return [phase for phase, _ in itertools.groupby(
        "gone" if gone else status for status, gone, _ in history(stack, alloc))]


def test_once_copies_and_exits(stack, real):
    done = copy_once(stack, real.address, real.mirror_token)
    assert done.returncode == 0, done.stderr
    assert real.alloc["ID"] in held(stack)
    await_equal(stack, real)


def test_a_token_that_may_not_read_ends_the_mirror_and_drops_nothing(stack, real):
    assert copy_once(stack, real.address, real.mirror_token).returncode == 0
    before = held(stack)
    for token in str(uuid.uuid4()), real.new_token('node { policy = "read" }')["SecretID"]:
        done = stack.run("mirror", real.address, env={"ALLOCD_MIRROR_TOKEN": token}, timeout=30)
        assert done.returncode == 1 and "ALLOCD_MIRROR_TOKEN needs read-job" in done.stderr
        assert token not in done.stderr and held(stack) == before


@pytest.mark.parametrize("how", ["paused", "killed"])
def test_a_run_that_was_collected_in_a_pause_keeps_its_order_and_times(stack, real, mirror,
                                                                       new_mirror, how):
    old = real.run()
    await_equal(stack, real)
    with mirror.paused():
        if how == "killed":
            mirror.kill()
        new = real.run()
        for alloc in old, new:
            real.end(alloc["JobID"])
        ended = real.allocs(old["JobID"])[0]["ModifyTime"] / 1e9
        for alloc in old, new:
            real.collect(f"/v1/allocation/{alloc['ID']}")
    mirror = new_mirror() if how == "killed" else mirror
    await_equal(stack, real)

    # Nomad sends its last batch again.
    mirror.kill()
    new_mirror().await_log(UP_TO_DATE)
    await_equal(stack, real)
    for alloc in old, new:
        assert phases(stack, alloc) == ["pending", "running", "complete", "gone"]
    assert history(stack, old)[-2][2] == pytest.approx(ended, abs=1e-3)
    assert gaps(stack) == []


def test_converges_after_a_kill_and_a_burst_past_the_event_buffer(stack, real, mirror, new_mirror):
    ended = real.run()
    await_equal(stack, real)
    mirror.kill()
    real.end(ended["JobID"])
    for number in range(120):
        real.register("burst", count=0, meta={"number": str(number)})

    def oldest_batch():
        """None if Nomad, which is still writing, drops it from its buffer meanwhile."""
        with closing(open_stream(real, "/v1/event/stream?index=1")) as stream:
            line = next(each for each in stream if each.strip() != b"{}")
        return None if line.startswith(b"event dropped") else json.loads(line)

    assert wait_until(oldest_batch)["Index"] > real.allocs(ended["JobID"])[0]["ModifyIndex"]
    mirror = new_mirror().await_log(UP_TO_DATE)
    await_equal(stack, real)
    assert gaps(stack) == [(LOST, None, True)] and "history has a gap" in mirror.log()
    assert metrics(stack)["allocd_history_gaps_total"] == 1
    (start, end), = stack.sql("SELECT extract(epoch FROM started_at), extract(epoch FROM ended_at)"
                              "  FROM allocd.history_gaps")
    assert start < real.allocs(ended["JobID"])[0]["ModifyTime"] / 1e9 < end


@newest_only
def test_kills_while_nomad_is_writing_lose_nothing(stack, real, mirror, new_mirror):
    job, over = real.run()["JobID"], threading.Event()

    def replace_its_allocations():
        for number in range(300):
            real.register(job, count=2, meta={"number": str(number)})
            if over.wait(0.05):
                return

    def await_a_new_allocation():
        before = set(held(stack))
        wait_until(lambda: set(held(stack)) - before)

    with ThreadPoolExecutor() as pool:
        writing = pool.submit(replace_its_allocations)
        try:
            for _ in range(3):
                await_a_new_allocation()
                mirror.kill()
                mirror = new_mirror().await_log(UP_TO_DATE)
        finally:
            over.set()
    writing.result()
    real.end(job)
    await_equal(stack, real)


def test_follows_a_namespace_that_is_made_later(stack, real, mirror):
    ok(real.put("/v1/namespace/later", {"Name": "later", "Description": "new"}))
    alloc = real.run("later")
    await_equal(stack, real)
    real.end(alloc["JobID"], "later")
    await_equal(stack, real)
    assert phases(stack, alloc) == ["pending", "running", "complete"] and gaps(stack) == []


@newest_only
def test_a_second_mirror_waits_and_then_takes_over(stack, real, mirror, new_mirror):
    second = new_mirror().await_log("another mirror is active")
    assert UP_TO_DATE not in second.log()
    mirror.kill()
    second.await_log(UP_TO_DATE)
    alloc = real.run()
    await_equal(stack, real)
    assert alloc["ID"] in held(stack)


@newest_only
def test_waits_as_long_as_a_429_asks(stack, real, proxy):
    path, asked_at = f"/v1/allocation/{real.alloc['ID']}", []

    def refuse_twice(asked):
        if asked == path:
            asked_at.append(time.monotonic())
            return 429 if len(asked_at) <= 2 else None

    proxy.refuse = refuse_twice
    done = copy_once(stack, proxy.address, real.mirror_token)
    assert done.returncode == 0, done.stderr
    assert real.alloc["ID"] in held(stack)
    assert len(asked_at) == 3 and min(b - a for a, b in itertools.pairwise(asked_at)) >= 1


def test_hidden_is_not_gone_and_a_token_for_some_namespaces_works(stack, real, proxy, new_mirror):
    def allow(*names):
        rules = "\n".join(f'namespace "{name}" {{ policy = "read" }}' for name in names)
        ok(real.put(f"/v1/acl/policy/{policy}", {"Name": policy, "Rules": rules}))

    for name in "seen", "hidden":
        ok(real.put(f"/v1/namespace/{name}", {"Name": name}))
    policy = real.policy(LEAST_POLICY)
    mirror = new_mirror(real.new_token(Policies=[policy])["SecretID"]).await_log(UP_TO_DATE)
    hidden = real.run("hidden")
    await_equal(stack, real)

    allow("default", "seen")
    real.end(hidden["JobID"], "hidden")
    wait_until(lambda: (HIDDEN, "hidden", False) in gaps(stack))
    seen = real.run("seen")
    real.end(seen["JobID"], "seen")
    wait_until(lambda: phases(stack, seen) == ["pending", "running", "complete"])
    assert hidden["ID"] in held(stack) and "gone" not in phases(stack, hidden)

    lacking = [f"/v1/allocation/{hidden['ID']}", "/v1/jobs?namespace=*", "/v1/nodes",
               "/v1/evaluations?namespace=hidden"]
    for path in lacking:
        ok(stack.get(path, token=real.token))
    assert forwarded(proxy, real.token) == lacking
    assert "needs a Nomad token" in stack.get("/v1/nodes").text
    assert mirror.log().count('right="node read"') == 1

    def is_answered_here():
        proxy.seen.clear()
        return ok(stack.get("/v1/jobs?namespace=seen", token=real.token)) and not forwarded(
            proxy, real.token)

    wait_until(is_answered_here)
    ok(real.put(f"/v1/acl/policy/{policy}", {"Name": policy, "Rules": LEAST_POLICY}))
    await_equal(stack, real)
    assert (HIDDEN, "hidden", True) in gaps(stack)


def test_copies_without_an_event_stream(stack, new_nomad, start_mirror):
    real = new_nomad("--no-events", "--server-only")
    mirror = start_mirror(real.address, real.mirror_token).await_log(UP_TO_DATE)
    real.register("unheard")
    await_equal(stack, real)
    assert json_of(stack.get("/v1/job/unheard")) and "no event stream" in mirror.log()
    wait_until(lambda: gaps(stack) == [("the mirror had no event stream", None, True)])


@newest_only
def test_a_failed_start_changes_nothing(stack, real):
    with RecordingProxy(real) as stranger:
        stranger.refuse = lambda path: 404
        for address, token in [("http://127.0.0.1:1", real.mirror_token),
                               (stranger.address, real.mirror_token), (real.address, "")]:
            assert copy_once(stack, address, token).returncode == 1
    put_variable(stack, "own", key="value")
    ok(stack.put("/v1/jobs", {"Job": job()}))
    done = copy_once(stack, real.address, real.mirror_token)
    assert done.returncode == 1 and "has jobs, variables of its own" in done.stderr
    assert "not a mirror" in stack.run("mirror", "--stop").stderr


@newest_only
def test_keeps_imports_and_refuses_another_cluster_until_it_is_stopped(stack, real, new_nomad):
    imported = allocation(Namespace="imported")
    load(stack, [imported])
    assert copy_once(stack, real.address, real.mirror_token).returncode == 0
    before = held(stack)
    assert {imported["ID"], real.alloc["ID"]} <= before
    with pytest.raises(Exception, match="only Nomad can stop"):
        stack.sql("SELECT allocd.stop_allocation(%s)", real.alloc["ID"])

    other = new_nomad("--server-only")
    done = copy_once(stack, other.address, other.mirror_token)
    assert done.returncode == 1 and "a different cluster" in done.stderr
    assert real.address in stack.run("mirror", "--stop").stdout
    wait_until(lambda: stack.get("/v1/jobs").body == b"[]")
    assert copy_once(stack, other.address, other.mirror_token).returncode == 0
    assert held(stack) == before
    ok(stack.get("/v1/namespace/imported"))


@newest_only
def test_follows_nomad_back_to_a_snapshot(stack, new_nomad, start_mirror):
    real = new_nomad("--server-only")
    real.register("kept", count=0)
    snapshot = ok(real.get("/v1/operator/snapshot")).body
    start_mirror(real.address, real.mirror_token).await_log(UP_TO_DATE)
    real.register("kept", count=0, meta={"after": "the snapshot"})
    real.register("lost", count=0)
    await_equal(stack, real)
    ok(real.put("/v1/operator/snapshot", snapshot))
    await_equal(stack, real)
    assert [each["ID"] for each in json_of(stack.get("/v1/jobs"))] == ["kept"]
    assert "restore" in gaps(stack)[0][0]
