"""The life of a signing key: its rotation, its retirement, and its removal."""
import os
import signal
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import jwt
import pytest

from acl_records import client, may, put_policy
from blocking_queries import park
from durations import SECOND
from event_stream import Subscriber
from exec_session import Exec
from fake_node import add_node, place
from identities import JWKS, files_with, identity, token_of, verify, wanted, workload
from job_runs import (await_event, await_output, await_status, events, fetch, messages, pids_of,
                      run, set_flag, until_flag)
from job_specs import batch, group, job, task
from polling import wait_until
from private_schema.access import replace_signing_key, retire_signing_keys
from private_schema.counter import last_index
from replies import ok, printed

KEYRING = "/v1/operator/keyring"
WEB = {"Namespace": "default", "JobID": "web"}


def key_of(token):
    return jwt.get_unverified_header(token)["kid"]


def keys(stack):
    return ok(stack.get(KEYRING + "/keys")).json()


def published(stack):
    return {key["kid"] for key in ok(stack.get(JWKS, token=None)).json()["keys"]}


def rotate(stack, query=""):
    return ok(stack.put(KEYRING + "/rotate" + query)).json()["Key"]["KeyID"]


def remove(stack, key, query="?force=true", **options):
    return stack.delete(f"{KEYRING}/key/{key}{query}", **options)


def await_replacement(stack, path, old):
    wait_until(lambda: path.read_text() != old, what="a new token")
    assert key_of(path.read_text()) in published(stack)


def test_the_cli_removes_a_key_that_is_in_use(stack, nomad):
    _, token = workload(add_node(stack))
    key, command = key_of(token), ("operator", "root", "keyring", "remove")
    force = [] if nomad.version == "1.6.3" else ["-force"]
    assert "call rotate first" in nomad(*command, *force, key).stderr
    rotate(stack)
    assert "give the whole ID" in nomad(*command, *force, key[:8]).stderr
    if force:
        assert "root key in use" in nomad(*command, key).stderr
    ok(stack.get("/v1/services", token=token))
    assert printed(nomad(*command, *force, key)).strip() == f"Removed encryption key {key}"
    assert key not in published(stack)
    assert stack.get("/v1/services", token=token).status == 403


def test_each_keyring_route_needs_its_own_right(stack):
    unused = rotate(stack, f"?publish_time={2 ** 62}")
    for rules, statuses in [('policy = "read"', [200, 403, 403]),
                            ('capabilities = ["keyring-read"]', [200, 403, 403]),
                            ('capabilities = ["keyring-rotate"]', [403, 400, 403]),
                            ('capabilities = ["keyring-delete"]', [403, 403, 404]),
                            ('policy = "write"', [200, 400, 404]),
                            ('policy = "write" capabilities = ["deny"]', [403] * 3)]:
        token = client(stack, f"operator {{ {rules} }}").secret
        assert [stack.get(KEYRING + "/keys", token=token).status,
                stack.put(KEYRING + "/rotate?publish_time=x", token=token).status,
                remove(stack, uuid.uuid4(), token=token).status] == statuses, rules
    assert remove(stack, unused, "?force=perhaps").status == remove(stack, "").status == 400
    reply = ok(remove(stack, unused, "?force=false"))
    assert reply.json() == {"Index": reply.index}


def test_removal_ends_a_token_that_is_cached_or_waiting(stack):
    node = add_node(stack)
    put_policy(stack, "web", JobACL=WEB)
    alloc, old = workload(node)
    rotate(stack)
    new = token_of(node, alloc)
    paths = ["/v1/allocations", f"/v1/allocation/{alloc['ID']}", "/v1/services"] * 8
    assert {stack.get(path, token=old).status for path in paths} == {200}
    waiters = [park(stack, path, token=old) for path in paths[:3]]
    verifier = park(stack, JWKS, token=None)
    with Subscriber(stack, token=old) as subscriber:
        ok(remove(stack, key_of(old)))
        assert {stack.get(path, token=old).status for path in paths} == {403}
        assert [each.answer().status for each in waiters] == [403] * 3
        assert subscriber.line() is None
    assert key_of(old) not in ok(verifier.answer()).text
    assert {stack.get(path, token=new).status for path in paths} == {200}


def test_an_agent_replaces_the_tokens_of_a_removed_key_and_no_others(stack, agent):
    put_policy(stack, "web", may("default", "alloc-exec", "alloc-node-exec"), JobACL=WEB)
    alloc = run(stack, job(group(
        task(Identity={"File": True, "Env": True}),
        task("trap 'echo told' WINCH; echo up; while :; do sleep 1 & wait; done", "signal",
             Identities=[identity("api", File=True, ChangeMode="signal", ChangeSignal="SIGWINCH")]),
        task("echo $NOMAD_TOKEN; exec sleep 600", "restart",
             Identity={"Env": True, "ChangeMode": "restart"}))))
    path = agent.path(alloc, "t/secrets/nomad_token")
    await_output(agent, alloc, "up\n", "signal")
    await_output(agent, alloc, "\n", "restart")
    old = path.read_text()
    session = Exec(stack, alloc, "echo up; sleep 600", token=old)
    session.expect(b"up")

    rotate(stack)
    later = run(stack, job(group(task(Identity={"Env": True, "ChangeMode": "restart"})), name="b"))
    assert path.read_text() == old
    ok(remove(stack, key_of(old)))
    await_replacement(stack, path, old)
    await_output(agent, alloc, "told\n", "signal")
    wait_until(lambda: len(agent.output(alloc, "restart").split()) == 2)
    assert [stack.get("/v1/services", token=each).status
            for each in agent.output(alloc, "restart").split()] == [403, 200]
    assert session.finish().close == (1011, "Permission denied")
    assert "NOMAD_TOKEN is invalid until" in messages(await_event(stack, alloc, "Identity"))[-1]
    assert "Restart Signaled" not in events(fetch(stack, later)) + events(fetch(stack, alloc))


def test_an_agent_that_was_down_replaces_them_when_it_returns(stack, agent):
    alloc = run(stack, job(group(task(Identity={"File": True, "ChangeMode": "restart"}))))
    path = agent.path(alloc, "t/secrets/nomad_token")
    old = path.read_text()
    crashed = run(stack, job(group(task("echo $NOMAD_TOKEN; exec sleep 600", Identity={"Env": True},
                                        RestartPolicy={"Delay": 10**7})), name="crashed"))
    await_output(agent, crashed, "\n")
    agent.stop(signal.SIGKILL)
    os.kill(*pids_of(crashed), signal.SIGKILL)
    rotate(stack)
    ok(remove(stack, key_of(old)))

    agent.start()
    await_event(stack, alloc, "Started", count=2)
    await_replacement(stack, path, old)
    wait_until(lambda: agent.output(crashed).count("\n") == 2)
    ok(stack.get("/v1/services", token=agent.output(crashed).split()[1]))


def test_no_token_stays_on_disk_after_its_task(stack, agent):
    placed = identity("api", 2, File=True, Filepath="local/deep/token")
    alloc = run(stack, batch(task(until_flag(), Identities=[placed]),
                             task(until_flag("last"), "u", Identities=[placed])))
    ended, running = (agent.path(alloc, name, "local/deep/token") for name in "tu")
    wait_until(lambda: ended.exists() and running.exists())
    header = ended.read_text().split(".")[0]
    set_flag(agent, alloc)
    await_event(stack, alloc, "Terminated")
    for _ in range(2):
        await_replacement(stack, running, running.read_text())
    assert not ended.exists()
    set_flag(agent, alloc, "last")
    await_status(stack, alloc, "complete")
    assert files_with(header, agent.directory) == []


@pytest.mark.parametrize("ttl", [0, 600])
def test_a_key_is_needed_for_as_long_as_its_token_lives(stack, ttl):
    node, key = add_node(stack), rotate(stack)
    alloc, = place(stack, job(group(task(Identities=[identity("api", ttl), identity("brief", 2)]))))
    token_of(node, alloc, "api")
    counter = last_index(stack)
    token_of(node, alloc, "brief")
    assert last_index(stack) == counter
    active = rotate(stack)

    def retires_in(seconds):
        retire_signing_keys(stack, seconds)
        assert active in published(stack)
        return key not in published(stack)
    assert not retires_in(500)
    node.report("complete", alloc)
    assert retires_in(500) == (ttl == 0)
    assert retires_in(700)


def test_a_removed_key_hands_out_no_token_that_it_was_signing(stack):
    node = add_node(stack)
    alloc, token = workload(node)
    with ThreadPoolExecutor() as pool, closing(stack.connect()) as removal:
        spare = rotate(stack, f"?publish_time={2 ** 62}")
        replace_signing_key(removal, key_of(token), spare)
        signing = pool.submit(node.put, "/identities", {"Identities": [wanted(alloc)]})
        wait_until(lambda: stack.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'"
                                     " AND mode = 'ShareLock' AND NOT granted"))
        removal.commit()
        assert signing.result().status == 503
    assert key_of(token_of(node, alloc)) == spare


def test_keys_rotate_and_retire_by_themselves(new_stack):
    stack = new_stack(workers=3).start(env={"ALLOCD_IDENTITY_KEY_ROTATION": "2s"})
    node = add_node(stack)
    alloc, = place(stack, job(group(task(Identities=[identity("api", 2)]))))
    lasting = token_of(node, alloc)
    seen, expiries = {}, {}

    def one_has_retired():
        token = token_of(node, alloc, "api")
        expiries[key_of(token)] = verify(stack, token, verify_exp=False)["exp"] * SECOND
        now = {key["KeyID"]: key for key in keys(stack)}
        moment = time.time_ns()
        seen.update(now)
        assert all(key in now for key, expiry in expiries.items() if expiry > moment)
        return expiries.keys() - now.keys()
    wait_until(one_has_retired, what="a key to retire")

    later = [key for key in seen.values() if key["PublishTime"]]
    assert len(later) >= max(2, len(seen) - 1)
    assert all(key["PublishTime"] - key["CreateTime"] == SECOND for key in later)
    assert all(b["PublishTime"] - a["PublishTime"] >= 2 * SECOND for a, b in zip(later, later[1:]))
    assert stack.get(JWKS).headers["Cache-Control"] == "max-age=0"

    ok(stack.get("/v1/services", token=lasting))
    node.report("complete", alloc)
    wait_until(lambda: key_of(lasting) not in published(stack), what="its key to retire")


def test_an_agent_replaces_the_tokens_of_a_changed_shared_secret(new_stack, new_agent, tmp_path):
    secret = tmp_path / "secret"
    secret.write_text("a" * 32)
    settings = {"ALLOCD_IDENTITY_SECRET_FILE": str(secret)}
    stack = new_stack(workers=1).start(env=settings)
    agent = new_agent(stack=stack).start()
    alloc = run(stack, job(group(task(Identity={"File": True}))))
    path = agent.path(alloc, "t/secrets/nomad_token")
    old = path.read_text()
    ok(stack.get("/v1/services", token=old))

    secret.write_text("b" * 32)
    os.kill(*stack.pids("worker"), signal.SIGKILL)
    wait_until(lambda: path.read_text() != old, what="a new token")
    assert key_of(path.read_text()) == key_of(old) == "hs256"
    assert [stack.get("/v1/services", token=each).status
            for each in (old, path.read_text())] == [403, 200]
    assert agent.log().count("replacing identities") == 1
