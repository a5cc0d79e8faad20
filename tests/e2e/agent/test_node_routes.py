"""Stats, checks, restart and signal, and who may ask for them."""
import pytest

from acl_records import client, may
from job_runs import await_allocs, await_outputs, events, fetch, finish_batch, run, run_listeners
from job_specs import group, job, task
from polling import wait_until
from replies import ok, outcome, printed
from streams import of_alloc, of_files

UNKNOWN = {"ID": "11111111-2222-3333-4444-555555555555"}


@pytest.fixture
def alloc(stack, agent):
    return run_listeners(stack, agent)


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
    assert outcome(stack.put(of_alloc(alloc, "restart"))) == (
        409, "restart of an alloc that should not run")
    assert outcome(stack.put(of_alloc(alloc, "signal"), {"Signal": "HUP"})) == (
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
        assert outcome(stack.get(f"/v1/client/{action}")) == (
            400, "No local Node and node_id not provided")
        assert outcome(stack.get(f"/v1/client/{action}?node_id={UNKNOWN['ID']}")) == (
            404, f"Unknown node {UNKNOWN['ID']}")


def test_the_cli_shows_usage_signals_and_restarts(nomad, agent, alloc):
    assert "Memory Stats" in printed(nomad("alloc", "status", "-stats", alloc["ID"]))
    assert "Host Resource Utilization" in printed(nomad("node", "status", agent.id))
    printed(nomad("alloc", "checks", alloc["ID"]))
    printed(nomad("alloc", "signal", "-s", "SIGUSR1", alloc["ID"], "t"))
    printed(nomad("alloc", "restart", alloc["ID"], "u"))
    await_outputs(agent, alloc, "up\nusr1\n", "up\nup\n")
