"""What nodes call, and the key that seals their secrets."""
import base64
import stat
import subprocess
import uuid

import pytest

from acl_records import client
from bare_server import bare_server
from blocking_queries import park, still_waiting
from fake_node import FakeNode, add_node, ids, place, settle
from job_runs import fetch
from job_specs import job, sized
from replies import ok, printed
from stack import run_allocd


def test_registration_needs_node_write(stack):
    node = FakeNode(stack)
    for token in [None, node.secret, client(stack, 'node { policy = "read" }').secret]:
        assert node.register(token=token).status == 403
    terms = ok(node.register(token=client(stack, 'node { policy = "write" }').secret)).json()
    assert terms["Region"] == "global" and terms["HeartbeatTTL"] > 0
    assert node.status() == "ready"


def test_an_id_and_a_secret_belong_to_one_node(stack):
    node = add_node(stack)
    assert FakeNode(stack, ID=node.id).register().status == 403
    assert FakeNode(stack, SecretID=node.secret).register().status == 403
    ok(node.register())
    ok(node.put("", {"Node": {**node.description, "Name": "renamed"}}))
    assert node.put("", {"Node": FakeNode(stack).description}).status == 403
    assert [each["Name"] for each in stack.get("/v1/nodes").json()] == ["renamed"]


@pytest.mark.parametrize("members, phrase", [
    ({"ID": "x"}, "ID"), ({"SecretID": ""}, "SecretID"), ({"Datacenter": ""}, "Datacenter"),
    ({"cpu": -1}, "out of range"), ({"ports": 0}, "dynamic ports"), ({"Meta": 1}, "Meta"),
])
def test_a_bad_description_is_refused(stack, members, phrase):
    reply = FakeNode(stack, **members).register()
    assert reply.status == 400 and phrase in reply.text


def test_a_node_sees_and_changes_only_its_own(stack):
    node = add_node(stack)
    [alloc] = place(stack, job())
    other = add_node(stack)
    update = {"Allocs": [{"ID": alloc["ID"], "ClientStatus": "failed"}]}
    for token in [None, other.secret, stack.token]:
        for method, rest, body in [("PUT", "", {"Node": node.description}),
                                   ("PUT", "/heartbeat", None), ("PUT", "/updates", update),
                                   ("GET", "/allocations", None),
                                   ("GET", f"/batch?ids={alloc['ID']}", None)]:
            assert stack.request(method, node.path(rest), body, token=token).status == 403, rest
    assert other.get(f"/batch?ids={alloc['ID']}").status == 403
    assert other.put("/updates", update).status == 403
    assert other.get("/allocations").json() == {}
    assert fetch(stack, alloc)["ClientStatus"] == "pending"
    assert stack.get("/v1/jobs", token=node.secret).status == 403


def test_the_watch_tells_of_the_servers_changes(stack):
    node = add_node(stack)
    waiter = park(stack, node.path("/allocations"), token=node.secret)
    [alloc] = place(stack, job())
    seen = waiter.answer().json()
    assert list(seen) == [alloc["ID"]]
    node.report("running", alloc)
    assert node.get("/allocations").json() == seen

    ok(stack.delete("/v1/job/web"))
    settle(stack)
    assert node.get("/allocations").json()[alloc["ID"]] > seen[alloc["ID"]]
    waiter = park(stack, node.path("/allocations"), token=node.secret)
    ok(stack.delete("/v1/job/web?purge=true"))
    node.report("complete", alloc)
    assert waiter.answer().json() == {}


def test_a_batch_waits_until_one_that_it_names_is_past_the_index(stack):
    node = add_node(stack)
    first, second, unnamed = place(stack, sized(3))
    path = node.path(f"/batch?ids={second['ID']},{uuid.uuid4()},{first['ID']}")
    waiter = park(stack, path, token=node.secret)
    node.report("running", unnamed)
    assert still_waiting(stack, waiter)
    written = node.report("running", first).json()["Index"]
    reply = waiter.answer()
    assert reply.index == written
    assert reply.json() == [fetch(stack, second), fetch(stack, first)]


def test_a_batch_names_1_to_500_allocations(stack):
    node = add_node(stack)
    many = [str(uuid.uuid4()) for _ in range(501)]
    assert ok(node.get("/batch?ids=" + ",".join(many[:500]))).json() == []
    for names in [[], ["x"], many]:
        assert node.get("/batch?ids=" + ",".join(names)).status == 400


def test_a_repeated_report_changes_nothing_and_a_finished_status_is_final(stack):
    node = add_node(stack)
    [alloc] = place(stack, job(Type="batch"))
    node.serve(alloc, "db")
    before = fetch(stack, alloc), stack.get("/v1/service/db").json()
    node.serve(alloc, "db")
    assert (fetch(stack, alloc), stack.get("/v1/service/db").json()) == before

    node.report("complete", alloc, {"ID": str(uuid.uuid4())})
    node.report("running", alloc)
    assert fetch(stack, alloc)["ClientStatus"] == "complete"


def test_the_last_ten_events_are_kept_and_none_is_made_up(stack):
    node = add_node(stack)
    [alloc] = place(stack, job())
    node.report("running", alloc, TaskStates={
        "t": {"Events": [{"Time": number} for number in range(12)]}, "u": {"Events": None}})
    states = fetch(stack, alloc)["TaskStates"]
    assert [event["Time"] for event in states["t"]["Events"]] == list(range(2, 12))
    assert not states["u"]["Events"]


def test_a_report_replaces_the_allocations_services(stack):
    node = add_node(stack)
    [alloc] = place(stack, job())
    node.serve(alloc, "db", "cache")
    node.serve(alloc, "db")
    [service] = stack.get(f"/v1/allocation/{alloc['ID']}/services").json()
    assert [service[name] for name in ["ServiceName", "NodeID", "JobID", "Datacenter"]] == [
        "db", node.id, "web", "dc1"]


@pytest.mark.parametrize("members", [
    {"ClientStatus": "lost"}, {"ID": "x"}, {"TaskStates": {"t": 1}}, {"Services": [None]},
    {"Services": [{"ID": "_nomad-task-of-another", "ServiceName": "db"}]},
])
def test_one_bad_update_refuses_the_whole_report(stack, members):
    node = add_node(stack)
    updates = [{"ID": each, "ClientStatus": "running"} for each in ids(place(stack, sized(2)))]
    assert node.put("/updates", {"Allocs": [updates[0], {**updates[1], **members}]}).status == 400
    assert fetch(stack, updates[0])["ClientStatus"] == "pending"


def test_a_nodes_secret_is_in_no_dump_and_no_answer(stack):
    node = add_node(stack)
    dump = subprocess.run(["pg_dump", stack.database], capture_output=True, text=True, check=True,
                          timeout=60).stdout
    assert node.id in dump
    secret = node.secret.encode()
    for form in [node.secret, secret.hex(), base64.b64encode(secret).decode()]:
        assert form not in dump + stack.get(f"/v1/node/{node.id}").text + stack.log()


def test_keygen_makes_a_private_file_and_never_replaces_one(tmp_path):
    path = tmp_path / "key"
    printed(run_allocd("keygen", path))
    key = path.read_text()
    assert len(base64.b64decode(key)) == 32 and stat.S_IMODE(path.stat().st_mode) == 0o600
    again = run_allocd("keygen", path)
    assert again.returncode != 0 and "exists" in again.stderr and path.read_text() == key
    assert printed(run_allocd("keygen")) not in ("", key)


def test_a_worker_without_the_right_key_refuses_to_start(stack, tmp_path):
    for name in ["right", "wrong"]:
        printed(run_allocd("keygen", tmp_path / name))
    with bare_server(stack, "--key-file", tmp_path / "right") as bare:
        for settings, phrase in [(["--key-file", "wrong"], "wrong shared key"),
                                 ([], "name its file with --key-file")]:
            done = run_allocd("serve", "--database", bare.database, "--socket", "other.sock",
                              *settings, cwd=tmp_path, timeout=30)
            assert done.returncode != 0 and phrase in done.stderr


def test_without_a_key_registration_says_what_to_do(stack):
    with bare_server(stack) as bare:
        bare.token = ok(bare.put("/v1/acl/bootstrap")).json()["SecretID"]
        reply = FakeNode(bare).register()
        assert reply.status == 503 and "allocd keygen" in reply.text
