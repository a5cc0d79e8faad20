"""What a mirror hands on to Nomad, and what it does while a part is down."""
import os
import re
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import nomad_cli
from faults import frozen
from job_runs import fetch
from metrics import metrics
from mirror_process import UP_TO_DATE, await_equal, forwarded, held
from nomad_cli import newest_only
from polling import wait_until
from recording_proxy import RecordingProxy
from replies import json_of, ok

READER = 'namespace "default" { policy = "read" }'


def copy_once(stack, address, token, **env):
    return stack.run("mirror", address, "--once", env={"ALLOCD_MIRROR_TOKEN": token, **env})


def audit(stack, alloc):
    return stack.sql("SELECT action, token_name, allowed, outcome FROM allocd.audit"
                     " WHERE allocation_id = %s ORDER BY id", alloc["ID"])


def test_other_routes_go_to_nomad_with_the_callers_token(stack, real, proxy, mirror):
    alloc = real.run()
    reader = real.new_token(READER)["SecretID"]
    stop = f"/v1/allocation/{alloc['ID']}/stop"
    files = f"/v1/client/fs/ls/{alloc['ID']}"
    for method, path in ("PUT", stop), ("GET", files), ("GET", "/v1/agent/members"):
        for token in None, reader, stack.token:
            assert stack.request(method, path, token=token).status == 403
        assert [token for seen, token in proxy.seen if seen == path] == [None, reader]
    assert "needs a Nomad token" in stack.put(stop).text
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
    assert fetch(stack, alloc)["DesiredTransition"]["Migrate"]


@newest_only
def test_the_audit_the_log_and_the_metrics_have_nomads_answer(stack, real, mirror):
    alloc, reader = real.run(), real.new_token(READER, Name="reader")["SecretID"]
    series = 'allocd_forwarded_total{route="/v1/allocation/{id}/stop",code="%dxx"}'
    before = metrics(stack)
    stop = f"/v1/allocation/{alloc['ID']}/stop"
    stack.get(f"/v1/client/allocation/{alloc['ID']}/exec?ws_handshake=true&task=app&command=[]",
              token=None, headers={"Upgrade": "websocket"})
    assert stack.put(stop, token=reader).status == 403
    ok(stack.put(stop, token=real.token))

    wait_until(lambda: audit(stack, alloc)[1:] == [
        ("stop", "reader", False, "Nomad answered 403"),
        ("stop", "Bootstrap Token", True, "Nomad answered 200")])
    after = metrics(stack)
    assert [after[series % code] - before.get(series % code, 0) for code in (2, 4)] == [1, 1]
    ok(stack.get(f"/v1/allocation/{alloc['ID']}"))
    wait_until(lambda: re.findall(rf'allocation/{alloc["ID"]}(?:/stop)?" status=(\d+).*by=(\w+)',
                                  (stack.directory / "access.log").read_text()
                                  ).count(("403", "nomad")) == 1)
    wait_until(lambda: re.search(rf'{alloc["ID"]}" status=200.*answered_by=allocd',
                                 (stack.directory / "access.log").read_text()))


@newest_only
def test_a_shell_from_nomads_web_page_opens_and_is_audited_as_unknown(stack, real, mirror):
    path = f"/v1/client/allocation/{real.alloc['ID']}/exec?ws_handshake=true&task=app&command=[]"
    upgrade = {"Upgrade": "websocket", "Connection": "upgrade", "Sec-WebSocket-Version": "13",
               "Sec-WebSocket-Key": "a" * 22 + "=="}
    assert stack.get(path, token=None, headers={**upgrade, "Origin": stack.address}).status == 101
    assert stack.get(path, token=None, headers={**upgrade, "Origin": "http://else"}).status == 403
    wait_until(lambda: [row[2] for row in audit(stack, real.alloc)] == [None, False])
    assert "unknown" in audit(stack, real.alloc)[0][3]


def watch_job(pool, stack, real, name):
    """A watch that is parked in allocd."""
    real.register(name, count=0)
    wait_until(lambda: json_of(real.get(f"/v1/job/{name}"))["Status"] != "pending")
    index = ok(stack.get(f"/v1/job/{name}")).index
    watch = pool.submit(stack.get, f"/v1/job/{name}?index={index}", token=real.token)
    wait_until(lambda: metrics(stack)["allocd_waiters"] == 1)
    return watch


@newest_only
@pytest.mark.parametrize("how", ["paused", "killed"])
def test_nomad_answers_while_the_mirror_is_down(stack, real, proxy, mirror, how):
    with ThreadPoolExecutor() as pool:
        watch = watch_job(pool, stack, real, how)
        with mirror.paused():
            if how == "killed":
                mirror.kill()
            real.register(how, count=0, meta={"while": "down"})
            assert json_of(stack.get(f"/v1/job/{how}", token=real.token))["Meta"]
            assert json_of(watch.result())["Meta"]
            own = ok(stack.get(f"/v1/job/{how}"))
            assert own.headers["X-Nomad-KnownLeader"] == "false" and not own.json()["Meta"]
            if how == "paused":
                wait_until(lambda: "lags" in stack.get("/v1/agent/health").text, 40)
                assert stack.get("/v1/agent/health").status == 500
    if how == "paused":
        wait_until(lambda: stack.get("/v1/agent/health").status == 200)


@newest_only
def test_nomad_answers_while_the_database_is_down(new_stack, real, proxy):
    stack = new_stack(workers=1).start("--mirror", proxy.address,
                                       env={"ALLOCD_MIRROR_TOKEN": real.mirror_token})
    stranger = real.new_token(READER)["SecretID"]
    wait_until(lambda: UP_TO_DATE in stack.log())
    with ThreadPoolExecutor() as pool:
        watch = watch_job(pool, stack, real, "outage")
        with frozen(stack.pids("postgres")[0]):
            ok(stack.put("/v1/var/outage", {"Items": {"a": "b"}}, token=real.token, timeout=9))
            real.register("outage", count=0, meta={"while": "down"})
            for token in real.token, stranger:
                assert json_of(stack.get("/v1/job/outage", token=token, timeout=9))["Meta"]
            assert json_of(watch.result())["Meta"]
            with suppress(TimeoutError):
                assert stack.get("/v1/regions", timeout=1).status != 200
    assert forwarded(proxy, stack.token) == []
    await_equal(stack, real)


def lags(stack):
    """In seconds, by the header and by the metric."""
    return (int(stack.get("/v1/allocations?stale").headers["X-Nomad-LastContact"]) / 1000,
            metrics(stack)["allocd_mirror_lag_seconds"])


def test_tells_its_lag_while_nomad_is_down_and_converges_after(stack, real, mirror):
    real.stop()
    try:
        stopped_at = time.monotonic()
        mirror.await_log("not mirroring")
        wait_until(lambda: min(lags(stack)) > 1)
        down_for = time.monotonic() - stopped_at
        assert min(lags(stack)) >= down_for - 0.1
        own = ok(stack.get("/v1/allocations"))
        assert real.alloc["ID"] in own.text and own.headers["X-Nomad-KnownLeader"] == "false"
        ok(stack.get(f"/v1/allocation/{real.alloc['ID']}/history"))
        assert stack.get("/v1/jobs", token=real.token).status in (502, 503)
    finally:
        started_at = time.monotonic()
        real.start()
    wait_until(lambda: max(lags(stack)) < time.monotonic() - started_at)
    alloc = real.run()
    await_equal(stack, real)
    assert alloc["ID"] in held(stack)


@newest_only
def test_forwarded_watches_leave_room_at_nomad(stack, new_nomad, start_mirror):
    real = new_nomad("--limits", "--server-only", "--region=north")
    start_mirror(real.address, real.mirror_token).await_log(UP_TO_DATE)
    index = json_of(real.put("/v1/var/watched", {"Items": {"a": "1"}}))["ModifyIndex"]
    wait_until(lambda: stack.get("/v1/var/watched", token=real.token).status == 200)
    answered_early = set()

    def watch(number):
        while (reply := ok(stack.get(f"/v1/var/watched?index={index}", token=real.token))
               ).index == index:
            answered_early.add(number)
        return reply.json()["Items"]

    with ThreadPoolExecutor(120) as pool:
        watches = [pool.submit(watch, number) for number in range(120)]
        try:
            wait_until(lambda: len(answered_early) >= 90)
            real.register("beside", count=0)
            history = "/v1/allocations?collected=true&region=north"
            ok(stack.get(history, token=real.new_token(READER)["SecretID"]))
            assert ok(stack.get("/v1/job/beside?region=north")).headers[
                "X-Nomad-KnownLeader"] == "true"
        finally:
            ok(real.put("/v1/var/watched", {"Items": {"a": "2"}}))
        assert [each.result() for each in watches] == [{"a": "2"}] * 120


@newest_only
def test_nginx_can_fall_back_on_nomad_without_a_worker(new_stack, real):
    stack = new_stack(workers=1).start()
    configuration = stack.runtime_directory / "nginx.conf"
    configuration.write_text(configuration.read_text().replace(
        "include site.conf;", f"set $allocd_fallback {real.address}; include site.conf;"))
    (stack.runtime_directory / "fastcgi.sock").unlink()
    os.kill(stack.pids("nginx")[0], signal.SIGHUP)
    wait_until(lambda: stack.put("/v1/var/fallback", {"Items": {"a": "b"}},
                                 token=real.token).status == 200)
    ok(real.get("/v1/var/fallback"))


@newest_only
def test_takes_nomads_tls_settings(stack, new_stack, real, tmp_path):
    key, certificate = str(tmp_path / "key.pem"), str(tmp_path / "certificate.pem")
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=nomad",
                    "-addext", "subjectAltName=DNS:server.global.nomad", "-keyout", key,
                    "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    context.load_verify_locations(certificate)
    context.minimum_version, names = ssl.TLSVersion.TLSv1_3, set()
    context.sni_callback = lambda link, name, context: names.add(name)
    context.verify_mode = ssl.CERT_REQUIRED
    client = {"NOMAD_CLIENT_CERT": certificate, "NOMAD_CLIENT_KEY": key}
    trust = {"NOMAD_CACERT": certificate}
    name = {"NOMAD_TLS_SERVER_NAME": "server.global.nomad"}

    with RecordingProxy(real, context, "/below") as proxy:
        for lacking in client | trust, client | name, trust | name:
            assert copy_once(stack, proxy.address, real.mirror_token, **lacking).returncode == 1
        assert proxy.seen == []
        done = copy_once(stack, proxy.address, real.mirror_token, NOMAD_SKIP_VERIFY="1", **client)
        assert done.returncode == 0, done.stderr

        # The mirror, the workers and nginx each connect.
        names.clear()
        proxy.heads.clear()
        dev = new_stack(workers=1).start("--mirror", proxy.address, env={
            "ALLOCD_MIRROR_TOKEN": real.mirror_token, **client, **trust, **name})
        await_equal(dev, real)
        wait_until(lambda: dev.get("/v1/allocations", token=real.token).status == 200)
        assert json_of(dev.get("/v1/regions", token=real.token)) == ["global"]
        dev.close()
        assert names == {"server.global.nomad"}
        assert {re.search(r"Host: (\S+)", head)[1] for head in proxy.heads} == {
            f"server.global.nomad:{proxy.server_address[1]}"}
