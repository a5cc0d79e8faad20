"""A mirror answers as the Nomad that it follows does, and with all that Nomad has acknowledged."""
import json
import re
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import nomad_cli
from metrics import metrics
from mirror_process import UP_TO_DATE, await_equal, cleaned, forwarded, gaps, reads
from nomad_cli import newest_only
from polling import wait_until
from private_schema.ingest import mirrored_versions
from replies import json_of, ok
from streams import open_stream

READER = 'namespace "default" { policy = "read" }'
ROLLING = {"MaxParallel": 2, "MinHealthyTime": 10 ** 8}
TOPICS = "&".join(f"topic={each}" for each in
                  ("Allocation", "Deployment", "Evaluation", "Job", "Node", "Service"))


def deploy(real, name, **members):
    real.register(name, update=ROLLING, **members)
    version = json_of(real.get(f"/v1/job/{name}"))["Version"]
    wait_until(lambda: {"JobVersion": version, "Status": "successful"}.items()
               <= (json_of(real.get(f"/v1/job/{name}/deployment")) or {}).items(), 60)


def test_reads_equal_nomads_through_the_life_of_a_job(stack, real, mirror):
    await_equal(stack, real)
    deploy(real, "life")
    first, = real.allocs("life")
    await_equal(stack, real)
    deploy(real, "life", count=2)
    await_equal(stack, real)
    deploy(real, "life", count=2, meta={"new": "process"})
    await_equal(stack, real)
    real.end("life")
    await_equal(stack, real)

    ok(real.delete("/v1/job/life?purge=true"))
    await_equal(stack, real)
    deploy(real, "life")
    await_equal(stack, real)
    real.end("life")
    real.collect("/v1/job/life")
    await_equal(stack, real)

    states = [(state["DesiredStatus"], state["ClientStatus"])
              for state in json_of(stack.get(f"/v1/allocation/{first['ID']}/history"))]
    assert list(dict.fromkeys(states)) == [("run", "pending"), ("run", "running"),
                                           ("stop", "running"), ("stop", "complete")]
    versions = [(version, (job["Meta"] or {}).get("new"))
                for version, job in mirrored_versions(stack, "life")]
    assert versions == [(0, None), (1, None), (2, "process"), (3, "process"), (0, None), (1, None)]
    shown = stack.sql("SELECT * FROM allocd.job_versions WHERE job_id = 'life'")
    assert len(shown) == len(versions) and "process" not in str(shown)
    assert "left out" not in mirror.log() and gaps(stack) == []


def test_a_dispatched_job_with_a_slash_in_its_service(stack, real, new_mirror):
    real.register("report", Type="batch", ParameterizedJob={}, service="${NOMAD_JOB_NAME}")
    child = json_of(real.put("/v1/job/report/dispatch", {"Payload": "aGk="}))["DispatchedJobID"]
    wait_until(lambda: json_of(real.get(f"/v1/job/{child}/services")))
    new_mirror().await_log(UP_TO_DATE)
    await_equal(stack, real)
    assert (child,) in stack.sql("SELECT name FROM allocd.services")
    real.end(child)
    await_equal(stack, real)


def test_the_copy_answers_callers_with_nomads_tokens(stack, real, proxy, mirror):
    token = real.new_token(READER, 'node { policy = "read" }')["SecretID"]
    job = real.alloc["JobID"]
    query = "/v1/jobs?filter=ParentID+%3D%3D+%22%22+and+Stop+%3D%3D+false"

    def is_answered_here():
        proxy.seen.clear()
        return (reads(stack, token=token) == reads(real, token=token)
                and json_of(stack.get(query, token=token)) == json_of(real.get(query))
                and not forwarded(proxy, token))

    wait_until(is_answered_here)
    for path in f"/v1/job/{job}/versions", f"/v1/service/{job}?choose=1|a":
        assert json_of(stack.get(path, token=token)) == json_of(real.get(path))
        assert path in forwarded(proxy, token)
    assert stack.get("/v1/job/missing", token=token).body == real.get("/v1/job/missing").body
    assert "/v1/job/missing" in forwarded(proxy, token)


def test_a_read_sees_what_nomad_has_acknowledged(stack, real, mirror):
    for number in range(15):
        token = real.token if number % 2 else stack.token
        name = f"fresh-{number}"
        ok(real.put(f"/v1/namespace/{name}", {"Name": name}))
        ok(stack.get(f"/v1/namespace/{name}", token=token))

        real.register("fresh", name, count=0, meta={"number": str(number)})
        job = json_of(stack.get(f"/v1/job/fresh?namespace={name}", token=token))
        assert job["Meta"] == {"number": str(number)}
        made = json_of(real.delete(f"/v1/job/fresh?namespace={name}&purge=true"))
        assert stack.get(f"/v1/job/fresh?namespace={name}", token=token).status == 404
        ok(stack.get(f"/v1/evaluation/{made['EvalID']}", token=token))

        ok(real.delete(f"/v1/namespace/{name}"))
        assert stack.get(f"/v1/namespace/{name}", token=token).status == 404

    alloc = real.run()
    for token in real.token, stack.token:
        index = json_of(real.put(f"/v1/allocation/{alloc['ID']}/stop"))["Index"]
        assert stack.get(f"/v1/allocation/{alloc['ID']}", token=token).index >= index
    real.end(alloc["JobID"])
    real.collect(f"/v1/allocation/{alloc['ID']}")
    assert stack.get(f"/v1/allocation/{alloc['ID']}").status == 404


def test_watches_wait_here_on_nomads_indexes(stack, real, proxy, mirror):
    name = f"watched-{uuid.uuid4().hex[:8]}"
    deploy(real, name)
    alloc = json_of(real.get(f"/v1/allocation/{real.allocs(name)[0]['ID']}"))
    await_equal(stack, real)
    paths = ["jobs", "allocations", "evaluations", "deployments", f"allocation/{alloc['ID']}",
             f"node/{alloc['NodeID']}/allocations",
             f"deployment/allocations/{alloc['DeploymentID']}",
             f"evaluation/{alloc['EvalID']}/allocations", f"service/{name}",
             *(f"job/{name}{part}" for part in
               ("", "/summary", "/allocations", "/evaluations", "/deployment", "/deployments"))]
    indexes = {path: real.get(f"/v1/{path}").index for path in paths}
    with ThreadPoolExecutor(len(paths)) as pool:
        watches = {path: pool.submit(stack.get, f"/v1/{path}?index={index}&stale", token=real.token)
                   for path, index in indexes.items()}
        wait_until(lambda: metrics(stack)["allocd_waiters"] == len(paths))
        deploy(real, name, meta={"new": "process"})
        for path, watch in watches.items():
            assert indexes[path] < ok(watch.result()).index <= real.get(f"/v1/{path}").index, path
    assert forwarded(proxy, real.token) == []
    real.end(name)


def events_until(server, query, last):
    events = []
    with closing(open_stream(server, f"/v1/event/stream?{query}")) as stream:
        while not events or events[-1]["Index"] < last:
            events += json.loads(stream.readline()).get("Events", [])
    return cleaned([each for each in events if each["Index"] < last])


def test_the_event_stream_is_nomads(stack, real, mirror):
    first = real.get("/v1/evaluations").index + 1
    deploy(real, "told")
    real.end("told")
    last = json_of(real.delete("/v1/job/told"))["JobModifyIndex"]
    for topics in TOPICS, "topic=Job:told&topic=Allocation:told":
        query = f"index={first}&{topics}"
        events = events_until(stack, query, last)
        assert events == events_until(real, query, last)
    assert {each["Topic"] for each in events} == {"Job", "Allocation"}

    token = real.new_token(READER)["SecretID"]
    assert "Events" not in stack.get("/v1/event/stream?topic=Node&index=1", token=token).text


@newest_only
def test_an_idle_cluster_costs_no_listing(real, proxy, mirror, stack):
    await_equal(stack, real)

    def is_a_quiet_while():
        proxy.seen.clear()
        wait_until(lambda: sum(path.startswith("/v1/nodes?") for path, _ in proxy.seen) >= 3)
        return all("prefix=" in path or "-index?" in path or "/acl/" in path
                   for path, _ in proxy.seen)

    wait_until(is_a_quiet_while)


def words_of(output):
    """The CLI prints the entries of a map in any order, and ages by its own clock."""
    return sorted(re.sub(r"\S+ (ago|from now)\b|,", "", output).split())


def test_the_cli_prints_the_same(stack, real, mirror):
    job, alloc = real.alloc["JobID"], real.alloc
    await_equal(stack, real)
    for command in [("job", "status", "-short", job), ("job", "inspect", job), ("node", "status"),
                    ("job", "allocs", "-verbose", job), ("eval", "list", "-verbose"),
                    ("eval", "status", "-verbose", alloc["EvalID"][:8]), ("deployment", "list"),
                    ("service", "info", job), ("namespace", "status", "default")]:
        cli = nomad_cli.Nomad(real.binary, real.version, stack)
        ours = cli(*command, env={"NOMAD_TOKEN": real.token})
        theirs = cli(*command, env={"NOMAD_TOKEN": real.token, "NOMAD_ADDR": real.address})
        assert ours.returncode == 0, ours.stderr
        assert words_of(ours.stdout) == words_of(theirs.stdout)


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
        for each in ("/v1/allocations", path,
                     f"/v1/evaluation/{real.alloc['EvalID']}?namespace=other"):
            assert stack.get(each, token=token).status == real.get(each, token=token).status != 200
        assert stack.get(f"{path}/history", token=token).status in (403, 404)


@newest_only
@pytest.mark.parametrize("route, status", [("token", 500), ("policy", 500), ("policy", 403),
                                           ("policy", 200), ("role", 429), ("role", 403)])
def test_a_token_is_refused_unless_nomad_tells_all_its_rights(stack, real, proxy, mirror, route,
                                                              status):
    denial = real.policy('namespace "default" { policy = "deny" }')
    role = json_of(real.put("/v1/acl/role", {"Name": denial, "Policies": [{"Name": denial}]}))
    token = real.new_token(READER, Roles=[{"ID": role["ID"]}])["SecretID"]
    name = {"token": "self", "policy": denial, "role": role["ID"]}[route]
    proxy.refuse = lambda path: status if path == f"/v1/acl/{route}/{name}" else None
    history = f"/v1/allocation/{real.alloc['ID']}/history"
    assert stack.get(history, token=token).status == (403 if status == 403 else 503)
    assert stack.get("/v1/allocations", token=token).status == 403


@newest_only
def test_a_token_is_checked_once_and_its_deletion_shows_in_time(stack, real, proxy, mirror):
    token = real.new_token(READER)
    for _ in range(3):
        ok(stack.get("/v1/allocations", token=token["SecretID"]))
    assert proxy.seen.count(("/v1/acl/token/self", token["SecretID"])) <= stack.workers
    ok(real.delete(f"/v1/acl/token/{token['AccessorID']}"))
    wait_until(lambda: stack.get("/v1/allocations", token=token["SecretID"]).status == 403, 30)
