"""Secret blocks with the provider `vault`: a real Vault, and a mock for what it cannot show."""
import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt import PyJWK

import vault_server
from identities import JWKS, files_with, identity, secret, verify
from job_runs import (allocs_of, await_alloc, await_output, await_status, event, events, messages,
                      register, run, stop_job)
from job_specs import batch, task
from polling import wait_until

AWKWARD = "-----BEGIN KEY-----\na+/=\n-----END KEY-----\n a=\"b\" #c $HOME ${NOMAD_DC} é\\"
POLICY = "".join(f'path "{path}" {{ capabilities = ["read"] }}\n'
                 for path in ["secret/data/app/*", "old/app/*", "transit/*"])


def trust(stack, vault):
    if vault.version != "1.1.3":
        return {"jwks_url": stack.address + JWKS}
    return {"jwt_validation_pubkeys": [
        PyJWK(key).key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()
        for key in stack.get(JWKS).json()["keys"]]}


@pytest.fixture(scope="module", params=vault_server.VERSIONS)
def running_vault(request, tmp_path_factory):
    path = vault_server.find(request.param)
    if not path:
        is_needed = os.environ.get("CI") == "true" and request.param == vault_server.VERSIONS[0]
        give_up = pytest.fail if is_needed else pytest.skip
        give_up(f"NOT TESTED with vault {request.param}: put it on PATH, or install micromamba")
    vault = vault_server.Vault(path, request.param, tmp_path_factory.mktemp("vault"))
    try:
        vault.await_ready()
        vault.write("sys/auth/jwt-nomad", type="jwt")
        vault.write("sys/mounts/old", type="kv", options={"version": "1"})
        vault.write("sys/mounts/transit", type="transit")
        yield vault
    finally:
        vault.close()


@pytest.fixture
def vault(running_vault, stack):
    running_vault.write("auth/jwt-nomad/config", default_role="app", **trust(stack, running_vault))
    running_vault.write("sys/policy/app", policy=POLICY)
    running_vault.write("auth/jwt-nomad/role/app", role_type="jwt", bound_audiences="vault.io",
                        user_claim="nomad_job_id", bound_claims={"nomad_job_id": "web"},
                        policies="app")
    return running_vault


@pytest.fixture
def agent(new_agent, vault):
    return new_agent("--vault", vault.address).start()


def reader(*paths, key="a", name="web", vault=None, **config):
    """A job that prints that key of each path, with | after it."""
    return batch(task(
        'printf %s "$VALUE"', Vault=vault or {"Role": "app"},
        Secrets=[secret(f"s{i}", path, "vault", **config) for i, path in enumerate(paths)],
        Env={"VALUE": "".join(f"${{secret.s{i}.{key}}}|" for i in range(len(paths)))}), name=name)


def await_message(stack, text):
    alloc, = wait_until(lambda: allocs_of(stack))
    return await_alloc(stack, alloc, lambda now: now.get("TaskStates")
                       and any(text in each for each in messages(now)))


def test_both_kv_versions_arrive_byte_for_byte_and_no_token_is_left(stack, vault, agent):
    vault.write("secret/data/app/db", data={"a": AWKWARD, "unused": "planted"})
    vault.write("secret/data/app/a b?", data={"a": [1, True]})
    vault.write("old/app/db", a="first", data={"a": "decoy"})
    before = vault.call("LIST", "auth/token/accessors")["data"]["keys"]
    spec = reader("secret/data/app/db", "secret/app/db", "secret/app/a b?", "old/app/db",
                  vault={"Env": False})
    alloc = run(stack, spec, "complete")
    assert await_output(agent, alloc, "first|") == f"{AWKWARD}|{AWKWARD}|[1,true]|first|"
    assert set(vault.call("LIST", "auth/token/accessors")["data"]["keys"]) <= set(before)
    assert files_with("planted", agent.directory.parent) == []


def test_deleted_and_forbidden_secrets_are_named_and_waited_for(stack, vault, agent):
    vault.write("secret/data/app/gone", data={"a": "old"})
    vault.call("DELETE", "secret/data/app/gone")
    vault.write("secret/data/theirs", data={"a": "two"})
    register(stack, reader("secret/app/gone", "secret/theirs"))
    await_message(stack, '"secret/app/gone" does not exist')
    alloc = await_message(stack, '"secret/theirs" is forbidden to this task')
    vault.write("secret/data/app/gone", data={"a": "one"})
    vault.write("sys/policy/app", policy='path "secret/*" { capabilities = ["read"] }')
    await_output(agent, alloc, "one|two|")


def test_a_refused_login_or_another_engine_fails_the_task(stack, vault, agent):
    vault.write("transit/keys/a", type="aes256-gcm96")
    for spec, cause in [(reader("old/app/db", name="web-2"), "auth/jwt-nomad/login failed"),
                        (reader("transit/keys/a", key="name"), "is not in a KV engine")]:
        alloc = run(stack, spec, "failed")
        assert cause in event(alloc, "Setup Failure")["DisplayMessage"]


class KeyRelay(BaseHTTPRequestHandler):
    """Gives the server's `keys`, or 502 while it has none."""

    def do_GET(self):
        self.send_response(200 if self.server.keys else 502)
        self.end_headers()
        self.wfile.write(self.server.keys)

    def log_message(self, *_):
        pass


def test_a_task_waits_while_vault_cannot_get_the_signing_keys(stack, vault, agent):
    vault.write("old/app/db", a="read")
    with ThreadingHTTPServer(("127.0.0.1", 0), KeyRelay) as relay:
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        relay.keys = stack.get(JWKS).body
        if vault.version == "1.1.3":
            other = rsa.generate_private_key(65537, 2048).public_key()
            source = {"jwt_validation_pubkeys": [
                other.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()]}
        else:
            source = {"jwks_url": f"http://127.0.0.1:{relay.server_port}/keys"}
        vault.write("auth/jwt-nomad/config", **source)
        relay.keys = b""
        register(stack, reader("old/app/db"))
        alloc = await_message(stack, "Vault answers 400")
        relay.shutdown()
    vault.write("auth/jwt-nomad/config", **trust(stack, vault))
    await_output(agent, alloc, "read|")


class Mock(BaseHTTPRequestHandler):
    """KV version 1 with one secret. It gives `troubles`, which are statuses, first."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.path, self.headers, json.loads(body or "{}")))
        if self.server.hangs:
            self.rfile.read()
            return
        answer = json.dumps({"auth": {"client_token": "issued"},
                             "data": {"a": "mocked", "type": "kv", "path": "kv/"}}).encode()
        self.send_response(self.server.troubles.pop(0) if self.server.troubles else 200)
        self.send_header("Content-Length", str(len(answer)))
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(answer)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mock():
    with ThreadingHTTPServer(("127.0.0.1", 0), Mock) as server:
        server.seen, server.troubles, server.hangs = [], [], False
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


def test_the_block_picks_the_cluster_and_its_namespace_or_the_jobs_is_sent(stack, new_agent, mock):
    new_agent("--vault", f"http://{mock.address}/wrong,east=http://{mock.address}",
              "--vault-auth-path", "other").start()
    for name, own, jobs, sent in [("a", "own", "jobs", "own"), ("b", "", "jobs", "jobs"),
                                  ("c", "", "", None)]:
        mock.seen.clear()
        spec = reader("kv/a", name=name, vault={"Cluster": "east", "Namespace": own, "Role": "r"})
        run(stack, {**spec, "VaultNamespace": jobs}, "complete")
        (path, _, login), *rest = mock.seen
        assert (path, login["role"]) == ("/v1/auth/other/login", "r")
        assert verify(stack, login["jwt"], "vault.io")["sub"].endswith(":t:vault_east")
        assert {headers["X-Vault-Namespace"] for _, headers, _ in mock.seen} == {sent}
        assert {headers["X-Vault-Token"] for _, headers, _ in rest} == {"issued"}


def test_a_sealed_or_busy_vault_is_waited_for_and_no_redirect_is_followed(stack, new_agent, mock):
    agent = new_agent("--vault", f"http://{mock.address}").start()
    mock.troubles += [503, 200, 429, 200, 307]
    await_output(agent, run(stack, reader("kv/a"), "complete"), "mocked|")
    assert not mock.troubles and "/elsewhere" not in [path for path, _, _ in mock.seen]


def test_a_stop_cancels_a_call_that_vault_does_not_answer(stack, new_agent, mock):
    new_agent("--vault", f"http://{mock.address}").start()
    mock.hangs = True
    register(stack, reader("kv/a"))
    wait_until(lambda: mock.seen)
    stop_job(stack)
    seen = events(await_status(stack, allocs_of(stack)[0], "complete"))
    assert seen == ["Received", "Task Setup", "Killing"]


def test_vaults_certificate_must_be_signed_by_vault_ca(stack, new_agent, mock, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=vault",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate],
                   check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    mock.get_request = lambda: (context.wrap_socket(mock.socket.accept()[0], server_side=True), 0)
    agent = new_agent("--vault", f"https://{mock.address}").start()
    register(stack, reader("kv/a"))
    alloc = await_message(stack, "certificate")
    agent.stop()
    assert mock.seen == []
    agent.settings += ("--vault-ca", certificate)
    await_output(agent.start(), alloc, "mocked|")


def test_no_login_is_tried_with_an_identity_that_has_expired(fresh_stack, new_agent, mock):
    stack = fresh_stack
    agent = new_agent("--vault", f"http://{mock.address}", stack=stack).start()
    mock.troubles += [503] * 1000
    spec = reader("kv/a")
    spec["TaskGroups"][0]["Tasks"][0]["Identities"] = [identity("vault_default", 2)]
    register(stack, spec)
    alloc = await_message(stack, "Vault answers 503")
    stack.close()
    wait_until(lambda: files_with("yet to be renewed", agent.directory / "state"))
    mock.troubles.clear()
    stack.start()
    await_output(agent, alloc, "mocked|")
