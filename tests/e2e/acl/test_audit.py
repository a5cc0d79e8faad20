"""The rows of allocd.audit."""
import pytest

from acl_records import client, may, new_token, put_policy
from exec_session import Exec
from job_runs import await_allocs, run
from job_specs import job
from polling import wait_until
from private_schema.audit import plant_audit, rewind_audit_ring
from replies import ok
from streams import migrate_token, of_alloc, of_files

DENIED = "403 Permission denied"
RING = 10_000


@pytest.fixture
def alloc(stack, agent):
    return run(stack, job())


@pytest.fixture
def operator(stack):
    put_policy(stack, "operators", 'node { policy = "write" }\n' + may(
        "default", "alloc-lifecycle", "alloc-exec", "alloc-node-exec", "submit-job", "read-job"))
    return new_token(stack, "operators", Name="operator")


def trail(stack, columns="action, task, detail, allowed, outcome"):
    return stack.sql(f"SELECT {columns} FROM allocd.audit ORDER BY id")


def test_each_allowed_action_leaves_a_row_with_its_outcome(stack, agent, alloc, operator):
    token = {"token": operator["SecretID"]}
    Exec(stack, alloc, "exit 3", **token).finish()
    ok(stack.put(of_alloc(alloc, "signal"), {"Task": "t", "Signal": "SIGCONT"}, **token))
    stack.put(of_alloc(alloc, "restart"), {"TaskName": "x"}, **token)
    ok(stack.put(of_alloc(alloc, "restart"), {"AllTasks": True}, **token))
    ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop", **token))
    await_allocs(stack, "complete", "running")
    ok(stack.get(of_files(alloc, "ls")))
    ok(stack.get(of_alloc(alloc, "snapshot"), token=migrate_token(agent, alloc)))
    ok(stack.put(of_alloc(alloc, "gc"), **token))
    ok(stack.put("/v1/client/gc", **token))

    assert trail(stack) == [
        ("exec", "t", '["/bin/sh", "-c", "exit 3"]', True, "exit 3"),
        ("signal", "t", "SIGCONT", True, "ok"),
        ("restart", "x", None, True, "404 Could not find task runner for task: x"),
        ("restart", None, "all tasks", True, "ok"),
        *((action, None, None, True, "ok") for action in ("stop", "snapshot", "gc", "gc"))]
    who = operator["AccessorID"], "operator", "127.0.0.1", agent.id
    what = "default", "web", alloc["ID"]
    assert trail(stack, "accessor_id, token_name, source, node_id, namespace, job_id, "
                        "allocation_id") == [
        *[who + what] * 5, (None, "migrate token", *who[2:], *what), who + what, who + (None,) * 3]


@pytest.mark.parametrize("has_token", [True, False])
def test_each_refused_action_leaves_a_row(stack, agent, alloc, has_token):
    caller = client(stack)
    token = {"token": caller.secret if has_token else None}
    Exec(stack, alloc, ["id"], **token).finish()
    stack.put(of_alloc(alloc, "signal"), {"Task": "t", "Signal": "SIGKILL"}, **token)
    stack.put(of_alloc(alloc, "restart"), {"TaskName": "t"}, **token)
    stack.put(f"/v1/allocation/{alloc['ID']}/stop", **token)
    stack.put(of_alloc(alloc, "gc"), **token)
    stack.put(f"/v1/client/gc?node_id={agent.id}", **token)
    stack.get(of_alloc(alloc, "snapshot"), **token)

    assert trail(stack) == [
        ("exec", "t", '["id"]', False, DENIED), ("signal", "t", "SIGKILL", False, DENIED),
        ("restart", "t", None, False, DENIED),
        *((action, None, None, False, DENIED) for action in ("stop", "gc", "gc", "snapshot"))]
    assert trail(stack, "accessor_id, node_id") == [
        *[(caller.accessor if has_token else None, agent.id)] * 6, (None, agent.id)]


def test_an_exec_is_put_down_to_the_token_of_its_first_frame(stack, alloc, operator):
    stranger = client(stack)
    for token in operator["SecretID"], stranger.secret, "":
        session = Exec(stack, alloc, ["true"], ws_handshake="true")
        session.send({"version": 1, "auth_token": token})
        session.finish()
    assert trail(stack, "accessor_id, allowed, outcome") == [
        (operator["AccessorID"], True, "exit 0"), (stranger.accessor, False, DENIED),
        (None, False, DENIED)]


def test_an_exec_that_is_abandoned_says_so(stack, alloc):
    with Exec(stack, alloc, "echo up; cat") as session:
        session.expect(b"up")
    wait_until(lambda: trail(stack, "outcome") == [("the caller left",)])


def refuse_anonymously(stack, count):
    plant_audit(stack, allowed=False, count=count, Action="gc")


def test_anonymous_refusals_are_bounded_and_displace_no_other_row(stack, alloc):
    stack.put(of_alloc(alloc, "restart"), token=client(stack).secret)
    session = Exec(stack, alloc, ["true", "x" * 2000], token=None, ws_handshake="true")
    session.send({"version": 1, "auth_token": stack.token})
    session.finish()
    refuse_anonymously(stack, RING)
    for token in None, "11111111-2222-3333-4444-555555555555", "nonsense":
        Exec(stack, alloc, "x" * 20_000, token=token, task="y" * 5000).finish()
        stack.put(of_alloc({"ID": "z" * 5000}, "gc"), token=token)
        stack.get(of_alloc(alloc, "snapshot"), token=token)

    rows = trail(stack, "action, accessor_id, length(detail), length(audit::text)")
    assert len(rows) == RING + 2
    assert [(action, size) for action, who, size, _ in rows if who] == [
        ("restart", None), ("exec", 2012)]
    assert max(size for _, who, _, size in rows if not who) < 2048


def test_an_exec_whose_row_was_displaced_does_not_run(stack, agent, alloc):
    session = Exec(stack, alloc, "touch ran", token=None, ws_handshake="true")
    rewind_audit_ring(stack)
    refuse_anonymously(stack, 1)
    session.send({"version": 1, "auth_token": stack.token})
    assert session.finish().close[1] == "the server cannot confirm the token"
    assert not agent.path(alloc, "t/ran").exists()
