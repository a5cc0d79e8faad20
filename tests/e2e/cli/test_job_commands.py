"""The stock CLI's commands for jobs, evaluations, nodes and services."""
import json
import re

import pytest

from acl_records import put_namespace
from fake_node import add_node, ids, live, place
from job_runs import allocs_of, register
from job_specs import job, sized
from replies import ok, printed
from stack import SAMPLES

# They tell of one cluster's history, and not of the job.
HISTORY = ["CreateIndex", "ModifyIndex", "JobModifyIndex", "SubmitTime", "NomadTokenID", "Status",
           "Stable"]


def job_file(name):
    return SAMPLES / f"jobs/{name}.nomad.hcl"


def without_history(stored):
    return {name: value for name, value in stored.items() if name not in HISTORY}


def recorded_job(prefix):
    return next(each["Job"] for each in json.loads((SAMPLES / "allocations.json").read_text())
                if each["JobID"].startswith(prefix))


@pytest.mark.parametrize("name", ["idle", "flaky", "monitor", "shop"])
def test_a_stored_job_equals_nomads(stack, nomad, name):
    if (name, nomad.version) == ("shop", "1.6.3"):
        pytest.skip("the file has blocks that are newer than this release")
    real = recorded_job(name)
    put_namespace(stack, "prod")
    printed(nomad("job", "run", "-detach", job_file(name)))
    stored = ok(stack.get(f"/v1/job/{name}?namespace={real['Namespace']}")).json()
    if name == "shop":  # recorded with a block that the file lacks
        real["TaskGroups"][0]["Tasks"][2]["Identities"] = None
    assert without_history(stored) == without_history(real)


def test_a_job_is_run_shown_stopped_and_purged(stack, nomad):
    node = add_node(stack)
    assert printed(nomad("job", "run", job_file("idle"))).count("created: node") == 3
    allocs = live(stack, "idle")
    node.report("running", *allocs)
    assert re.search(r"idle +service +50 +running", printed(nomad("job", "status")))
    for command in [["job", "status"], ["job", "allocs"], ["status"]]:
        shown = printed(nomad(*command, "idle"))
        assert all(each[:8] in shown for each in ids(allocs))

    inspected = json.loads(printed(nomad("job", "inspect", "idle")))["Job"]
    assert register(stack, inspected)["Warnings"] == ""
    assert stack.get("/v1/job/idle").json()["Version"] == 0

    assert 'finished with status "complete"' in printed(nomad("job", "stop", "idle"))
    assert "dead (stopped)" in printed(nomad("job", "status", "idle"))
    assert live(stack, "idle") == []
    printed(nomad("job", "stop", "-purge", "idle"))
    assert stack.get("/v1/job/idle").status == 404


def test_a_run_that_finds_no_room_says_why(stack, nomad):
    add_node(stack, memory=70)
    done = nomad("job", "run", job_file("idle"))
    assert done.returncode == 2 and 'Dimension "memory" exhausted on 1 nodes' in done.stdout
    first = stack.get("/v1/job/idle/evaluations").json()[0]
    for command in [["eval", "status", first["ID"][:8]], ["job", "status", "idle"]]:
        assert 'Dimension "memory" exhausted' in printed(nomad(*command))


def test_a_dispatch_runs_a_child_like_nomads(stack, nomad):
    add_node(stack)
    printed(nomad("job", "run", job_file("report")))
    shown = printed(nomad("job", "dispatch", "-meta", "customer=acme", "report", "-", input="{}"))
    child = re.search(r"report/dispatch-\d+-[0-9a-f]{8}", shown)[0]
    assert len(live(stack, child)) == 1 and allocs_of(stack, "report") == []
    stored = ok(stack.get(f"/v1/job/{child}")).json()
    assert (stored["Payload"], stored["Meta"]) == ("e30=", {"customer": "acme", "seconds": "40"})
    if nomad.version == "1.11.3":
        assert stored["TaskGroups"] == recorded_job("report/")["TaskGroups"]
    assert child in printed(nomad("job", "status", "report"))
    printed(nomad("job", "stop", child))
    assert live(stack, child) == []


def test_alloc_stop_follows_the_replacement(stack, nomad):
    add_node(stack)
    [old] = place(stack, job())
    shown = printed(nomad("alloc", "stop", old["ID"][:8]))
    [new] = live(stack)
    assert new["ID"] != old["ID"] and f'Allocation "{new["ID"][:8]}" created' in shown


def test_nodes_services_and_prefixes_are_shown(stack, nomad):
    node = add_node(stack)
    [alloc] = place(stack, sized())
    node.serve(alloc, "db")
    assert re.search(f"{node.id[:8]} .* ready", printed(nomad("node", "status")))
    for command in [["node", "status", node.id[:8]], ["status", node.id[:8]],
                    ["status", alloc["ID"][:8]], ["service", "info", "db"]]:
        assert alloc["ID"][:8] in printed(nomad(*command))
    assert "job-register" in printed(nomad("status", alloc["EvalID"][:8]))
    assert re.search(r"db +\[blue\]", printed(nomad("service", "list")))


def test_system_gc_takes_only_what_has_finished(stack, nomad):
    node = add_node(stack)
    node.report("complete", *place(stack, job(name="done", Type="batch")))
    node.report("complete", *place(stack, job()))
    kept = live(stack)
    printed(nomad("system", "gc"))
    assert ids(stack.get("/v1/jobs").json()) == ["web"]
    assert ids(stack.get("/v1/allocations").json()) == ids(kept)
    assert ids(stack.get("/v1/evaluations").json()) == [kept[0]["EvalID"]]
