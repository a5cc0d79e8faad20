"""Stats, checks, restart, signal and gc; who may ask; and nodes that do not answer."""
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

from acl_records import client, may
from exec_session import Exec
from job_runs import await_allocs, events, fetch, run
from job_specs import group, job, task
from polling import wait_until
from private_schema import mark_nodes_down, node_address
from replies import ok, printed
from streams import of_alloc, of_files

UNKNOWN = {"ID": "11111111-2222-3333-4444-555555555555"}
LISTENER = ("trap 'echo usr1' USR1; trap 'exit' INT TERM; echo up; "
            "while :; do sleep 600 & wait; done")


@pytest.fixture
def alloc(stack, agent):
    alloc = run(stack, job(group(task(LISTENER), task(LISTENER, name="u"))))
    await_outputs(agent, alloc, "up\n", "up\n")
    return alloc


def await_outputs(agent, alloc, *texts):
    wait_until(lambda: (agent.output(alloc), agent.output(alloc, "u")) == texts, what=texts)


def answer(reply):
    return reply.status, reply.text


def finish_batch(stack, name):
    return run(stack, job(group(task("true")), name=name, Type="batch"), "complete")


def test_stats_cover_a_tasks_whole_process_tree(stack, agent):
    hog = "x = b'x' * (64 << 20); print(1, flush=True)\nwhile True: pass"
    alloc = run(stack, job(group(task(f'(/usr/bin/python3 -c "{hog}" &); exec sleep 600'),
                                 task(name="u"))))
    wait_until(lambda: agent.output(alloc))
    stats = ok(stack.get(of_alloc(alloc, "stats"))).json()
    busy, idle = (stats["Tasks"][name]["ResourceUsage"] for name in "tu")
    assert busy["MemoryStats"]["RSS"] > 64 << 20 > idle["MemoryStats"]["RSS"] > 0
    assert stats["ResourceUsage"]["MemoryStats"]["RSS"] == sum(
        each["MemoryStats"]["RSS"] for each in (busy, idle))

    def of_task(name):
        return ok(stack.get(of_alloc(alloc, "stats", task=name))).json()
    wait_until(lambda: of_task("t")["ResourceUsage"]["CpuStats"]["Percent"] > 0)
    assert (list(of_task("u")["Tasks"]), of_task("absent")["Tasks"]) == (["u"], {})


def test_checks_are_served_at_both_paths_until_it_stops(stack, agent):
    check = {"Name": "up", "Type": "tcp", "Interval": 10**9, "Timeout": 10**9}
    service = {"Name": "web", "Provider": "nomad", "PortLabel": "http", "Checks": [check]}
    alloc = run(stack, job(group(Networks=[{"DynamicPorts": [{"Label": "http"}]}],
                                 Services=[service])))
    for path in of_alloc(alloc, "checks"), f"/v1/allocation/{alloc['ID']}/checks":
        [(key, result)] = wait_until(lambda: ok(stack.get(path)).json()).items()
        assert (len(key), result["Check"], result["Mode"]) == (32, "up", "healthiness")
    ok(stack.delete("/v1/job/web"))
    await_allocs(stack, "complete")
    assert ok(stack.get(path)).json() is None


def test_a_restart_takes_one_task_or_all(stack, agent, alloc):
    path = of_alloc(alloc, "restart")
    assert ok(stack.put(path, {"taskname": "u"})).json() == {"Index": 0}
    await_outputs(agent, alloc, "up\n", "up\n" * 2)
    for count, body in enumerate([None, {"AllTasks": True}], 2):
        wait_until(lambda: [(state["State"], state["Restarts"]) for _, state in sorted(
            fetch(stack, alloc)["TaskStates"].items())] == [
                ("running", count - 2), ("running", count - 1)])
        ok(stack.post(path, body))
        await_outputs(agent, alloc, "up\n" * count, "up\n" * (count + 1))


def test_a_signal_reaches_one_task_or_all(stack, agent, alloc):
    ok(stack.put(of_alloc(alloc, "signal"), {"Task": "t", "Signal": "usr1"}))
    await_outputs(agent, alloc, "up\nusr1\n", "up\n")
    ok(stack.put(of_alloc(alloc, "signal"), {"Signal": "SIGUSR1"}))
    await_outputs(agent, alloc, "up\nusr1\nusr1\n", "up\nusr1\n")


def test_a_mistaken_request_has_no_effect(stack, alloc):
    assert stack.get(of_alloc(alloc, "restart")).status == 405
    for action, body, status, phrase in [
            ("restart", {"TaskName": "x"}, 404, "Could not find task runner for task: x"),
            ("restart", {"TaskName": "t", "AllTasks": True}, 400, "task name cannot be set"),
            ("restart", {"AllocID": UNKNOWN["ID"]}, 400, "does not match"),
            ("restart", "{", 400, ""),
            ("signal", None, 400, "Request body is empty"),
            ("signal", {"Signal": "SIGNONE"}, 400, "unknown signal"),
            ("signal", {}, 400, "unknown signal"),
            ("signal", {"Task": "x", "Signal": "HUP"}, 404, "Task not found"),
            ("gc", None, 409, "not eligible for GC")]:
        reply = stack.put(of_alloc(alloc, action), body)
        assert reply.status == status and phrase in reply.text, (action, body, reply.text)

    ok(stack.delete("/v1/job/web"))
    await_allocs(stack, "complete")
    assert not {"Restart Signaled", "Signaling"} & set(events(fetch(stack, alloc)))
    assert answer(stack.put(of_alloc(alloc, "restart"))) == (
        409, "restart of an alloc that should not run")
    assert answer(stack.put(of_alloc(alloc, "signal"), {"Signal": "HUP"})) == (
        409, "Task not running")


def test_each_route_needs_its_capability_in_the_allocations_namespace(stack, agent):
    alloc = finish_batch(stack, "web")
    log = {"path": "alloc/logs/t.stdout.0", "follow": "false"}
    routes = [("GET", of_alloc(alloc, action), {"read-job"}) for action in ("stats", "checks")]
    routes += [("PUT", of_alloc(alloc, action), {"alloc-lifecycle"})
               for action in ("restart", "signal")]
    routes += [("GET", of_files(alloc, action, **log), {"read-fs"})
               for action in ("ls", "stat", "cat", "readat", "stream")]
    routes += [("GET", of_files(alloc, "logs", task="t", type="stdout"), {"read-fs", "read-logs"}),
               ("GET", of_alloc(alloc, "gc"), {"submit-job", "gc-allocation"})]
    every = set().union(*(needs for *_, needs in routes))
    for method, path, needs in routes:
        others = client(stack, may("default", *every - needs), may("other", *every)).secret
        for token in others, None:
            assert stack.request(method, path + "&namespace=other", token=token).status == 403, path
        for need in needs:
            token = client(stack, may("default", need)).secret
            assert stack.request(method, path, token=token).status not in (403, 500), path
        assert stack.request(method, path.replace(alloc["ID"], UNKNOWN["ID"]),
                             {"Signal": "HUP"}).status == 404, path
        assert stack.request(method, path.replace(alloc["ID"], "nonsense")).status == 400, path


def test_a_node_is_named_by_its_id_and_needs_node_rights(stack, new_agent):
    first, _ = new_agent().start(), new_agent().start()
    reader = client(stack, 'node { policy = "read" }').secret
    stats = ok(stack.get(f"/v1/client/stats?node_id={first.id}", token=reader)).json()
    assert stats["Memory"]["Total"] > 0 and stats["CPU"] and stats["Uptime"] > 0
    assert stack.get(f"/v1/client/stats?node_id={first.id}", token=None).status == 403
    assert stack.put(f"/v1/client/gc?node_id={first.id}", token=reader).status == 403
    for action in "stats", "gc":
        assert answer(stack.get(f"/v1/client/{action}")) == (
            400, "No local Node and node_id not provided")
        assert answer(stack.get(f"/v1/client/{action}?node_id={UNKNOWN['ID']}")) == (
            404, f"Unknown node {UNKNOWN['ID']}")


def test_gc_removes_the_files_of_what_has_finished_and_keeps_the_record(stack, agent, alloc):
    first, second = finish_batch(stack, "first"), finish_batch(stack, "second")
    for _ in range(2):
        assert answer(stack.get(of_alloc(first, "gc"))) == (200, "")
        assert [agent.path(each).exists() for each in (alloc, first, second)] == [True, False, True]
    assert answer(stack.put(f"/v1/client/gc?node_id={agent.id}")) == (200, "")
    assert [agent.path(each).exists() for each in (alloc, second)] == [True, False]
    assert fetch(stack, first)["ClientStatus"] == "complete"
    assert stack.get(of_files(first, "ls")).status == 404


def test_an_agent_collects_the_oldest_past_its_count(stack, new_agent):
    agent = new_agent("--gc-max-allocs", 2, "--gc-disk-percent", 100).start()
    allocs = [run(stack, job()), *(finish_batch(stack, name) for name in "abc")]
    wait_until(lambda: not agent.path(allocs[1]).exists())
    assert [agent.path(each).exists() for each in allocs] == [True, False, True, True]


def test_an_agent_collects_while_its_disk_is_too_full(stack, new_agent):
    agent = new_agent("--gc-disk-percent", 0).start()
    running, finished = run(stack, job()), finish_batch(stack, "batch")
    wait_until(lambda: not agent.path(finished).exists())
    assert agent.path(running).exists()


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
    assert answer(stack.get(of_alloc(alloc, "stats"))) == (
        404, f"No path to node {agent.id}: it is down")


def test_the_cli_shows_usage_signals_and_restarts(nomad, agent, alloc):
    assert "Memory Stats" in printed(nomad("alloc", "status", "-stats", alloc["ID"]))
    assert "Host Resource Utilization" in printed(nomad("node", "status", agent.id))
    printed(nomad("alloc", "checks", alloc["ID"]))
    printed(nomad("alloc", "signal", "-s", "SIGUSR1", alloc["ID"], "t"))
    printed(nomad("alloc", "restart", alloc["ID"], "u"))
    await_outputs(agent, alloc, "up\nusr1\n", "up\nup\n")
