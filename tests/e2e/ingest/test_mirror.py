"""`allocd mirror`, against real Nomad."""
import itertools
import json
import os
import ssl
import subprocess
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest

import nomad_cli
from job_runs import fetch
from metrics import metrics
from mirror_process import LEAST_POLICY, Mirror, await_equal, reads
from nomad_server import NomadServer
from polling import wait_until
from recording_proxy import RecordingProxy
from replies import json_of, ok
from streams import open_stream

READER = 'namespace "default" { policy = "read" }'
UP_TO_DATE = "the mirror is up to date"

# For what does not depend on Nomad's release.
newest_only = pytest.mark.parametrize("version", nomad_cli.VERSIONS[-1:])


@pytest.fixture(scope="module")
def references(tmp_path_factory):
    """Gives the Nomad of a release, which has one allocation that runs throughout."""
    made = {}

    def of(version):
        if not (binary := nomad_cli.find(version)):
            give_up = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
            give_up(f"NOT TESTED with nomad {version}: put it on PATH, or install micromamba")
        if version not in made:
            real = NomadServer(tmp_path_factory.mktemp("nomad"), version, binary)
            cleanup.callback(real.close)
            real.start()
            real.mirror_token = real.new_token(LEAST_POLICY)["SecretID"]
            real.alloc = real.run()
            made[version] = real
        return made[version]

    with ExitStack() as cleanup:
        yield of


@pytest.fixture(params=nomad_cli.VERSIONS)
def version(request):
    return request.param


@pytest.fixture
def real(references, version):
    return references(version)


@pytest.fixture
def proxy(real):
    with RecordingProxy(real) as proxy:
        yield proxy


@pytest.fixture
def stack(module_stack):
    """Not the shared one: a database that has mirrored goes on forwarding."""
    module_stack.empty()
    yield module_stack
    assert "a child ended" not in module_stack.log()


@pytest.fixture
def new_mirror(stack, real, proxy, tmp_path):
    numbers = itertools.count()

    def make():
        mirror = Mirror(stack, proxy.address, real.mirror_token, tmp_path / f"{next(numbers)}.log")
        cleanup.callback(mirror.close)
        return mirror

    with ExitStack() as cleanup:
        yield make


@pytest.fixture
def mirror(new_mirror, stack, proxy):
    mirror = new_mirror().await_log(UP_TO_DATE)
    path = f"/v1/status/leader?{uuid.uuid4()}"
    wait_until(lambda: stack.get(path, token=None) and (path, None) in proxy.seen,
               what="the worker to learn Nomad's address")
    return mirror


def copy_once(stack, address, token, **env):
    return stack.run("mirror", address, "--once", env={"ALLOCD_MIRROR_TOKEN": token, **env})


def held(stack):
    return {row[0] for row in stack.sql("SELECT id::text FROM allocd.allocations")}


def test_reads_equal_nomads_through_the_life_of_a_job(stack, real, proxy, mirror):
    await_equal(stack, real)
    alloc = real.run()
    await_equal(stack, real)
    assert len(json_of(stack.get(f"/v1/allocation/{alloc['ID']}/services"))) == 1

    real.register(alloc["JobID"], count=2)
    wait_until(lambda: [(each["JobVersion"], each["ClientStatus"])
                        for each in real.allocs(alloc["JobID"])] == [(1, "running")] * 2)
    await_equal(stack, real)
    real.end(alloc["JobID"])
    await_equal(stack, real)

    states = [state["ClientStatus"]
              for state in json_of(stack.get(f"/v1/allocation/{alloc['ID']}/history"))]
    assert [state for state, _ in itertools.groupby(states)] == ["pending", "running", "complete"]
    assert "left out" not in mirror.log()

    # None of those reads was Nomad's own answer.
    proxy.refuse = lambda path: 500
    assert reads(stack) == reads(real)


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
    assert reads(stack) != reads(real)
    new_mirror()
    await_equal(stack, real)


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
    assert alloc["ID"] in held(stack)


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
def test_deletions_show_in_time_of_a_token_and_of_an_allocation(stack, real, proxy, mirror):
    token = real.new_token(READER)
    for _ in range(3):
        ok(stack.get("/v1/allocations", token=token["SecretID"]))
    assert proxy.seen.count(("/v1/acl/token/self", token["SecretID"])) == 1
    ok(real.delete(f"/v1/acl/token/{token['AccessorID']}"))

    alloc = real.run()
    real.end(alloc["JobID"])
    await_equal(stack, real)
    path = f"/v1/allocation/{alloc['ID']}"
    wait_until(lambda: real.put("/v1/system/gc") and real.get(path).status == 404)
    wait_until(lambda: stack.get("/v1/allocations", token=token["SecretID"]).status == 403, 30)
    wait_until(lambda: stack.get(path).status == 404, 30)
    await_equal(stack, real)
    assert json_of(stack.get(f"{path}/history"))[-1]["ClientStatus"] == "complete"


def lags(stack):
    """In seconds, by the header and by the metric."""
    return (int(stack.get("/v1/allocations").headers["X-Nomad-LastContact"]) / 1000,
            metrics(stack)["allocd_mirror_lag_seconds"])


def test_tells_its_lag_while_nomad_is_down_and_converges_after(stack, real, mirror):
    real.stop()
    try:
        stopped_at = time.monotonic()
        mirror.await_log("not mirroring")
        wait_until(lambda: min(lags(stack)) > 1)
        down_for = time.monotonic() - stopped_at
        assert min(lags(stack)) >= down_for - 0.1
        assert real.alloc["ID"] in [stub["ID"] for stub in json_of(stack.get("/v1/allocations"))]
        assert stack.get("/v1/jobs", token=real.token).status in (502, 503)
    finally:
        started_at = time.monotonic()
        real.start()
    wait_until(lambda: max(lags(stack)) < time.monotonic() - started_at)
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


@newest_only
def test_takes_nomads_tls_settings(stack, new_stack, real, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=nomad",
                    "-addext", "subjectAltName=DNS:server.global.nomad", "-keyout", key,
                    "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(certificate)
    context.verify_mode = ssl.CERT_REQUIRED
    client = {"NOMAD_CLIENT_CERT": certificate, "NOMAD_CLIENT_KEY": key}
    trust = {"NOMAD_CACERT": certificate}
    name = {"NOMAD_TLS_SERVER_NAME": "server.global.nomad"}

    with RecordingProxy(real, context) as proxy:
        for lacking in client | trust, client | name, trust | name:
            assert copy_once(stack, proxy.address, real.mirror_token, **lacking).returncode == 1
        assert proxy.seen == []
        done = copy_once(stack, proxy.address, real.mirror_token, NOMAD_SKIP_VERIFY="1", **client)
        assert done.returncode == 0, done.stderr

        # The mirror, the workers and nginx each connect.
        dev = new_stack(workers=1).start("--mirror", proxy.address, env={
            "ALLOCD_MIRROR_TOKEN": real.mirror_token, **client, **trust, **name})
        await_equal(dev, real)
        wait_until(lambda: dev.get("/v1/allocations", token=real.token).status == 200)
        assert json_of(dev.get("/v1/nodes", token=real.token))[0]["ID"] == real.alloc["NodeID"]
        dev.close()


def test_callers_have_the_rights_that_nomad_gives_them(stack, real, mirror):
    def by_role(*rules):
        role = json_of(real.put("/v1/acl/role", {
            "Name": f"role-{uuid.uuid4().hex[:8]}",
            "Policies": [{"Name": real.policy(each)} for each in rules]}))
        return [{"ID": role["ID"]}]

    deny = 'namespace "default" { policy = "deny" }'
    allowed = [real.token, real.new_token(READER)["SecretID"],
               real.new_token(Roles=by_role(READER))["SecretID"],
               real.new_token(READER, Policies=[real.policy(READER), "missing"])["SecretID"]]
    refused = [None, str(uuid.uuid4()), "nonsense",
               real.new_token('namespace "other" { policy = "read" }')["SecretID"],
               real.new_token(READER, Roles=by_role(deny))["SecretID"]]

    # What is deleted gives no rights, and takes none.
    lost_role, lost_policy = by_role(deny), by_role(deny, READER)
    allowed += [real.new_token(READER, Roles=lost_role)["SecretID"],
                real.new_token(Roles=lost_policy)["SecretID"]]
    ok(real.delete(f"/v1/acl/role/{lost_role[0]['ID']}"))
    for link in json_of(real.get(f"/v1/acl/role/{lost_policy[0]['ID']}"))["Policies"]:
        if json_of(real.get(f"/v1/acl/policy/{link['Name']}"))["Rules"] == deny:
            ok(real.delete(f"/v1/acl/policy/{link['Name']}"))

    path = f"/v1/allocation/{real.alloc['ID']}"
    for token in allowed:
        ok(real.get(path, token=token))
        assert json_of(stack.get(path, token=token))["ID"] == real.alloc["ID"]
        assert json_of(stack.get("/v1/allocations", token=token))
    for token in refused:
        assert real.get("/v1/allocations", token=token).status != 200
        assert stack.get("/v1/allocations", token=token).status == 403
        assert stack.get(path, token=token).status in (403, 404)
        assert stack.get(f"{path}/history", token=token).status in (403, 404)


@pytest.mark.parametrize("route, status", [("token", 500), ("policy", 500), ("policy", 403),
                                           ("policy", 200), ("role", 429), ("role", 403)])
def test_a_token_is_refused_unless_nomad_tells_all_its_rights(stack, real, proxy, mirror, route,
                                                              status):
    denial = real.policy('namespace "default" { policy = "deny" }')
    role = json_of(real.put("/v1/acl/role", {"Name": denial, "Policies": [{"Name": denial}]}))
    token = real.new_token(READER, Roles=[{"ID": role["ID"]}])["SecretID"]
    name = {"token": "self", "policy": denial, "role": role["ID"]}[route]
    proxy.refuse = lambda path: status if path == f"/v1/acl/{route}/{name}" else None
    assert stack.get("/v1/allocations", token=token).status == (403 if status == 403 else 503)


def test_other_routes_go_to_nomad_with_the_callers_token(stack, real, proxy, mirror):
    alloc = real.run()
    reader = real.new_token(READER)["SecretID"]
    stop = f"/v1/allocation/{alloc['ID']}/stop"
    files = f"/v1/client/fs/ls/{alloc['ID']}"
    for method, path in ("PUT", stop), ("GET", files), ("GET", "/v1/nodes"):
        for token in None, reader, stack.token:
            assert stack.request(method, path, token=token).status == 403
        assert [token for seen, token in proxy.seen if seen == path] == [None, reader]
    assert stack.token not in [token for _, token in proxy.seen]

    job = f"/v1/job/{alloc['JobID']}"
    for path in job, f"{job}/scale", "/v1/volumes?type=csi", "/v1/regions":
        assert json_of(stack.get(path, token=reader)) == json_of(real.get(path))
    ok(stack.put("/v1/var/sent", {"Items": {"by": "a body"}}, token=real.token))
    assert json_of(real.get("/v1/var/sent"))["Items"] == {"by": "a body"}

    cli = nomad_cli.Nomad(real.binary, real.version, stack)
    env = {"NOMAD_TOKEN": real.token}
    wait_until(lambda: alloc["ID"] in held(stack))
    assert alloc["JobID"] in cli("alloc", "status", alloc["ID"][:8], env=env).stdout
    wait_until(lambda: cli("alloc", "logs", alloc["ID"], env=env).stdout == "hello\n")
    command = "alloc", "exec", "-t=false", alloc["ID"], "/bin/sh", "-c", "cat; exit 3"
    done = cli(*command, env=env, input="typed")
    assert (done.stdout, done.returncode) == ("typed", 3), done.stderr
    assert cli(*command, env={"NOMAD_TOKEN": reader}, input="typed").stdout == ""

    assert json_of(stack.put(stop, token=real.token))["EvalID"]
    wait_until(lambda: fetch(stack, alloc)["DesiredStatus"] == "stop")
