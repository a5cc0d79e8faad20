"""The link from nginx to an agent: its grants, its TLS, and agents that do not answer."""
import base64
import hashlib
import hmac
import http.client
import json
import signal
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from exec_session import Exec
from job_runs import run, run_listeners
from job_specs import job
from polling import wait_until
from private_schema.nodes import mark_nodes_down, node_address
from replies import ok, outcome
from streams import of_alloc, of_files

UNKNOWN = {"ID": "11111111-2222-3333-4444-555555555555"}


@pytest.fixture
def alloc(stack, agent):
    return run_listeners(stack, agent)


def test_the_agent_serves_only_a_fresh_grant_for_that_very_request(stack, agent, alloc):
    address = node_address(stack)
    path = of_files(alloc, "cat", path="alloc/logs/t.stdout.0")

    def grant(life=30, key=agent.identity["SecretID"]):
        payload = base64.b64encode(json.dumps({
            "Action": "cat", "AllocID": alloc["ID"], "Nonce": str(uuid.uuid4()),
            "Ticket": "", "Audited": False,
            "URI": hashlib.sha256(path.encode()).hexdigest().upper(),
            "Expires": time.time_ns() + life * 10**9}).encode())
        code = base64.urlsafe_b64encode(hmac.digest(key.encode(), payload, "sha256"))
        return {"X-Node-Grant": (payload + b"." + code).decode()}

    def ask(headers, path=path):
        with closing(http.client.HTTPConnection(address.removeprefix("http://"))) as link:
            link.request("GET", path, headers=headers)
            reply = link.getresponse()
            return reply.status, reply.read().decode()

    denied, once = (403, "Permission denied"), grant()
    assert ask(once, path.replace("stdout", "stderr")) == denied
    assert ask(once) == (200, "up\n")
    assert ask(once) == (403, "Permission denied: the grant has been used")
    assert "the grant has expired" in ask(grant(life=-1))[1]
    for headers in ({}, {"X-Nomad-Token": stack.token}, {"X-Node-Grant": "."},
                    grant(key=UNKNOWN["ID"])):
        assert ask(headers) == denied
    assert stack.get(path, token=None, headers=grant()).status == 403
    assert not {"X-Node-Grant", "X-Node-Address"} & set(ok(stack.get(path)).headers)
    assert ok(stack.get(f"/v1/node/{agent.id}")).json()["HTTPAddr"] == ""


def test_a_node_cannot_use_anothers_calls(stack, new_agent, agent, alloc):
    other = new_agent().start()
    secret = other.identity["SecretID"]
    for node in agent, other:
        calls = f"/v1/internal/node/{node.id}"
        assert stack.get(f"{calls}/predecessor?alloc={alloc['ID']}", token=secret).status == 403
        for call in "recheck", "outcome":
            assert stack.put(f"{calls}/{call}", {"Ticket": "made up"}, token=secret).status == 403


def test_an_agent_serves_over_tls(stack, new_agent, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=node",
                    "-keyout", key, "-out", certificate], check=True, capture_output=True)
    new_agent("--tls-cert", certificate, "--tls-key", key).start()
    alloc = run(stack, job())
    assert node_address(stack).startswith("https:")
    ok(stack.get(of_files(alloc, "ls")))
    seen = Exec(stack, alloc, "head -c 3000000 /dev/zero; exit 2").finish()
    assert (len(seen.stdout), seen.exit_code, seen.close) == (3000000, 2, (1000, ""))


def test_a_frozen_agent_gives_an_error_and_holds_no_worker(stack, agent, alloc):
    count = 40
    agent.process.send_signal(signal.SIGSTOP)
    try:
        with ThreadPoolExecutor(count) as pool:
            asked = [pool.submit(stack.put, of_alloc(alloc, "gc")) for _ in range(count)]
            wait_until(lambda: stack.sql("SELECT count(*) FROM allocd.audit") == [(count,)])
            ok(stack.put("/v1/namespace", {"Name": "meanwhile"}))
            assert not any(each.done() for each in asked)
    finally:
        agent.process.send_signal(signal.SIGCONT)
    for reply in (each.result() for each in asked):
        assert reply.status == 502 and "the node's agent does not answer" in reply.text
        assert reply.headers["Content-Type"].startswith("text/plain")


def test_a_stopped_agent_is_502_until_its_node_is_down_and_then_404(stack, agent, alloc):
    assert agent.stop() == 0
    assert stack.get(of_alloc(alloc, "stats")).status == 502
    mark_nodes_down(stack)
    assert outcome(stack.get(of_alloc(alloc, "stats"))) == (
        404, f"No path to node {agent.id}: it is down")
