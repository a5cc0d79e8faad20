"""A namespace with a deleted one's name starts empty, and the old records stay for management."""
import re
from contextlib import closing
from types import SimpleNamespace
from urllib.parse import quote

import psycopg2
import pytest

from acl_records import client, may, put_namespace, put_policy
from alloc_history import changed, history_of, task_states
from alloc_records import allocation, load, new_id, services_of
from blocking_queries import Waiter, park
from event_stream import Subscriber
from fake_node import add_node, ids, place, settle
from identities import workload
from job_runs import allocs_of, fetch, register, run
from job_specs import group, job, task
from polling import wait_until
from private_schema.access import (delete_namespace, delete_namespace_row, insert_namespace,
                                   rename_namespace, truncate_namespaces)
from private_schema.allocs import amend_allocs
from private_schema.counter import STEP_ROWS
from private_schema.ingest import drop, mirror_namespaces
from replies import ids_of, names_of, ok, printed
from sql_cookbook import as_reader
from route_table import get_routes
from streams import of_files

PROD = "/v1/namespace/prod"
MARKER = "old-secret"
VIEWS = ["allocations", "allocation_history", "task_states", "task_events", "services", "audit"]


def everything_in(label):
    return (f'namespace "{label}" {{ policy = "write" }}\nnode {{ policy = "read" }}\n'
            + may(label, "alloc-node-exec"))


def remake(stack):
    ok(stack.delete(PROD))
    put_namespace(stack, "prod")


def finished(**members):
    return allocation(**{"Namespace": "prod", "ClientStatus": "complete", **members})


def archive_of(stack, alloc):
    [(archive,)] = as_reader(stack, f"""SELECT DISTINCT archive FROM allocd.allocation_history
                                         WHERE alloc_id = '{alloc["ID"]}'""")
    return archive


def in_prod(stack, **options):
    return ids_of(stack.get("/v1/allocations?namespace=prod&collected=true", **options))


def marked(**members):
    return job(group(task(Env={"KEY": MARKER})), Namespace="prod", Meta={"key": MARKER}, **members)


def plant(stack, node):
    """Fills prod with every kind of record, all finished, and with markers wherever text fits."""
    put_namespace(stack, "prod")
    states = task_states({"Type": "Terminated", "Time": 1, "DisplayMessage": MARKER}, state="dead")
    [kept], [purged] = place(stack, marked()), place(stack, marked(name=f"{MARKER}-purged"))
    node.serve(kept, MARKER)
    for name in ["web", f"{MARKER}-purged"]:
        ok(stack.delete(f"/v1/job/{name}?namespace=prod"))
    node.report("complete", kept, purged, TaskStates=states)
    ok(stack.put(f"/v1/allocation/{kept['ID']}/stop"))
    ok(stack.delete(f"/v1/job/{MARKER}-purged?namespace=prod&purge=true"))
    imported = finished(JobID=MARKER, NodeID=node.id, TaskStates=states)
    stray = {**services_of(allocation()["ID"])[0], "ServiceName": MARKER}
    load(stack, [imported, stray])
    settle(stack)
    evals = ids_of(stack.get("/v1/evaluations?namespace=prod"))
    return SimpleNamespace(allocs=ids([kept, purged, imported]), evals=evals, node=node.id)


def read_routes():
    return [each for each in get_routes()
            if not re.match("/v1/(internal|acl|event|operator|metrics)|/.well-known", each)]


def every_read(old):
    subjects = {"alloc": old.allocs, "client": old.allocs, "eval": old.evals[:1],
                "node": [old.node], "job": ["web", MARKER], "service": [MARKER]}
    for pattern in read_routes():
        kind = next((each for each in subjects if pattern.startswith(f"/v1/{each}")), None)
        for subject in subjects.get(kind, ["prod"]) if "{" in pattern else [""]:
            path = re.sub(r"\{.*?\}", subject, pattern)
            for namespace in ["prod", "*"]:
                yield f"{path}?namespace={namespace}&collected=true&meta=true"
            if pattern.endswith("s") and kind != "client":
                for query in [f"prefix={old.allocs[0][:8]}", "per_page=1&reverse=true",
                              "next_token=1.", "filter=" + quote('Namespace matches "prod"')]:
                    yield f"{path}?namespace=*&{query}"


def leaks(stack, old, token, paths):
    """The reads whose answers hold something of the old namespace that the request did not."""
    replies = {path: stack.get(path, token=token) for path in paths}
    for namespace in ["prod", "*"]:
        path = f"/v1/search?namespace={namespace}"
        replies[path] = stack.put(path, {"Context": "all"}, token=token)
    assert all(reply.status < 500 for reply in replies.values())
    return [path for path, reply in replies.items()
            if any(marker in reply.text + str(reply.headers) and (reply.status == 200
                                                                  or marker not in path)
                   for marker in [MARKER, *old.allocs, *old.evals])]


def test_no_read_shows_the_old_records_to_a_client_or_a_workload(stack):
    node = add_node(stack)
    old = plant(stack, node)
    paths = list(every_read(old))
    exact, glob = (client(stack, everything_in(label)).secret for label in ["prod", "*"])
    before = leaks(stack, old, exact, paths)  # which also fills the caches
    assert len(before) > 40

    remake(stack)
    put_policy(stack, "attached", everything_in("*"), JobACL={"Namespace": "prod"})
    _, identity = workload(node, name="newcomer", Namespace="prod")
    archive = archive_of(stack, {"ID": old.allocs[0]})
    by_archive = [path.replace("=prod&", f"={archive}&") for path in paths if "=prod&" in path]
    assert leaks(stack, old, exact, paths) == []
    for token in [glob, identity]:
        assert leaks(stack, old, token, before + by_archive) == []
        with Subscriber(stack, "topic=Allocation&namespace=*&index=1", token=token) as events:
            assert events.events(1)[0]["Payload"]["Allocation"]["JobID"] == "newcomer"

    # Management still has whatever does not go by the name, which is now the new one's.
    for_management = [path.replace("=prod&", f"={archive}&") for path in before]
    assert set(leaks(stack, old, stack.token, for_management)) >= {
        path for path in for_management if not path.startswith("/v1/search?namespace=prod")}
    assert len(in_prod(stack)) == 1


def test_the_views_tell_the_old_records_from_the_new(stack):
    node = add_node(stack)
    old = plant(stack, node)
    before = {view: as_reader(stack, f"TABLE allocd.{view}") for view in VIEWS}
    remake(stack)

    archive = archive_of(stack, {"ID": old.allocs[0]})
    assert re.fullmatch(r"prod~\d+", archive)
    for view, rows in before.items():
        after = as_reader(stack, f"TABLE allocd.{view}")
        assert as_reader(stack, f"SELECT DISTINCT namespace, archive FROM allocd.{view}") == [
            ("prod", archive)], view
        assert sorted(str(row).replace(repr(archive), "None") for row in after) == sorted(
            map(str, rows)), view
    assert archive_of(stack, *place(stack, marked())) is None


def test_logs_and_files_are_closed_to_the_new_namespace(stack, agent, nomad):
    put_namespace(stack, "prod")
    alloc = run(stack, job(group(task(f"echo {MARKER}")), Type="batch", Namespace="prod"),
                "complete")
    token = client(stack, everything_in("*")).secret
    reads = [of_files(alloc, "logs", task="t", type="stdout", plain="true"),
             of_files(alloc, "cat", path="alloc/logs/t.stdout.0")]
    assert all(MARKER in stack.get(path, token=token).text for path in reads)

    remake(stack)
    assert [stack.get(path, token=token).status for path in reads] == [403, 403]
    assert MARKER in printed(nomad("alloc", "logs", "-namespace=*", alloc["ID"]))
    assert "complete" in printed(nomad("job", "status", "-namespace=*", "web"))
    assert "No running jobs" in printed(nomad("job", "status", "-namespace=prod"))


def test_a_job_with_an_old_ones_id_shares_nothing_with_it(stack):
    def dispatch():
        path = "/v1/job/report/dispatch?namespace=prod&idempotency_token=once"
        return ok(stack.put(path, {})).json()["DispatchedJobID"]
    node = add_node(stack)
    put_namespace(stack, "prod")
    web = job(group(EphemeralDisk={"Sticky": True, "Migrate": True}), Namespace="prod",
              Type="batch")
    report = job(name="report", Namespace="prod", Type="batch", ParameterizedJob={})
    register(stack, report)
    child = dispatch()
    [first] = place(stack, web)
    node.report("complete", first, *allocs_of(stack, child, "prod"))
    ok(stack.delete("/v1/job/report?namespace=prod"))
    settle(stack)
    remake(stack)

    [second] = place(stack, web)
    register(stack, report)
    assert ids(allocs_of(stack, "web", "prod")) == [second["ID"]] and second["JobVersion"] == 0
    assert not fetch(stack, second).get("PreviousAllocation")
    jobs = {each["ID"]: each for each in ok(stack.get("/v1/jobs?namespace=prod")).json()}
    assert sorted(jobs) == ["report", "web"]
    assert jobs["web"]["JobSummary"]["Summary"]["g"]["Complete"] == 0
    assert jobs["report"]["JobSummary"]["Children"]["Dead"] == 0
    assert ok(stack.get("/v1/job/report?namespace=prod")).json()["Version"] == 0
    assert dispatch() != child


def test_what_management_does_in_an_archive_stays_there_and_starts_nothing(stack):
    node = add_node(stack)
    put_namespace(stack, "prod")
    [alloc] = place(stack, marked(Type="batch"))
    node.report("complete", alloc)
    remake(stack)
    archive = archive_of(stack, alloc)

    made = ok(stack.put(f"/v1/allocation/{alloc['ID']}/stop?reschedule=true")).json()["EvalID"]
    assert ok(stack.get(f"/v1/evaluation/{made}")).json()["Status"] == "canceled"
    amend_allocs(stack, ClientStatus="running")
    assert fetch(stack, alloc)["ClientStatus"] == "complete"
    assert stack.put(f"/v1/jobs?namespace={archive}", {"Job": job()}).status == 400
    for query in ["", "&purge=true"]:
        ok(stack.delete(f"/v1/job/web?namespace={archive}{query}"))
        for kind in ["jobs", "evaluations", "allocations"]:
            assert ok(stack.get(f"/v1/{kind}?namespace=prod&collected=true")).json() == []
    assert ok(stack.get("/v1/jobs?namespace=*")).json() == []


def test_parked_reads_see_the_old_records_go_and_the_new_ones_come(stack):
    [old] = load(stack, [finished()])
    token = client(stack, everything_in("prod")).secret
    listing = park(stack, "/v1/allocations?namespace=prod", token=token)
    one = park(stack, f"/v1/allocation/{old['ID']}", token=token)
    ok(stack.delete(PROD))
    assert (ids_of(listing.answer()), one.answer().status) == ([], 404)

    assert in_prod(stack) == [old["ID"]]
    of_management = Waiter(stack, "/v1/allocations?namespace=prod")
    [new] = load(stack, [finished()])
    assert new["ID"] in ids_of(of_management.answer())
    assert in_prod(stack) == in_prod(stack, token=token) == [new["ID"]]


def by_api(stack):
    remake(stack)


def by_import(stack):
    ok(stack.delete(PROD))
    load(stack, services_of(allocation()["ID"]))


def by_hand(stack):
    with closing(stack.connect()) as connection, connection:
        delete_namespace_row(connection, "prod")
        insert_namespace(connection, "prod")


def by_renaming(stack):
    with closing(stack.connect()) as connection, connection:
        insert_namespace(connection, "next")
        rename_namespace(connection, "prod", new_id())
        rename_namespace(connection, "next", "prod")


def test_every_way_of_remaking_gives_an_archive_of_its_own(stack):
    archives = set()
    for way in [by_api, by_import, by_hand, by_renaming]:
        allocs = load(stack, [finished() for _ in range(60)])
        way(stack)
        assert "prod" in names_of(stack.get("/v1/namespaces")) and in_prod(stack) == [], way
        archives.add(archive := archive_of(stack, allocs[0]))
        assert sorted(ids_of(stack.get(f"/v1/allocations?namespace={archive}"))) == sorted(
            ids(allocs))
    assert len(archives) == 4


def test_psql_cannot_delete_what_still_runs_or_name_an_archive(stack):
    put_namespace(stack, "prod")
    register(stack, marked())
    with pytest.raises(psycopg2.Error, match="is not dead"):
        delete_namespace_row(stack, "prod")
    with pytest.raises(psycopg2.Error, match="cannot be truncated"):
        truncate_namespaces(stack)
    with pytest.raises(psycopg2.Error, match="no_archive"):
        insert_namespace(stack, "a~1")


def test_old_records_that_are_imported_again_stay_archived(stack):
    kept, collected = finished(), finished()
    load(stack, [kept, collected])
    drop(stack, collected)
    remake(stack)

    running = {"ClientStatus": "running", "TaskStates": task_states({"Type": "Started"})}
    load(stack, [changed(kept, **running), changed(collected, **running), *services_of(kept["ID"])])
    assert in_prod(stack) == [] == ok(stack.get("/v1/services?namespace=prod")).json()
    assert archive_of(stack, kept) == archive_of(stack, collected) is not None
    assert history_of(stack, kept)[-1]["ClientStatus"] == "running"


def test_a_mirror_goes_by_nomads_indexes(stack):
    def nomad_has(index):
        mirror_namespaces(stack, [{"Name": "prod", "CreateIndex": index}])
    nomad_has(5)
    old, early = load(stack, [finished(index=10), finished(index=30)])
    nomad_has(20)
    late_old, late = load(stack, [finished(index=11), finished(index=31)])

    assert in_prod(stack) == ids([early, late])
    assert archive_of(stack, early) is None
    assert archive_of(stack, old) == archive_of(stack, late_old) is not None


def test_a_large_history_moves_in_bounded_steps_that_the_workers_finish(stack):
    allocs = load(stack, [finished() for _ in range(700)])
    drop(stack, *allocs[:400])
    left = """SELECT (SELECT count(*) FROM allocd.allocations WHERE archive IS NULL)
                     + (SELECT count(*) FROM allocd.allocation_history WHERE archive IS NULL)"""
    with closing(stack.connect()) as connection:
        delete_namespace(connection, "prod")
        # An allocation counts as four rows of a step, and is in both views.
        assert connection.sql(left) == [(300 + 1100 - 2 * (STEP_ROWS // 4),)]
        connection.commit()
    wait_until(lambda: stack.sql(left) == [(0,)], what="the records to move")


def test_a_lost_allocation_does_not_come_back_into_an_archive(stack):
    node = add_node(stack)
    put_namespace(stack, "prod")
    alloc, identity = workload(node, Namespace="prod")
    node.report("running", alloc)
    node.fall_silent()
    ok(stack.delete("/v1/job/web?namespace=prod"))
    settle(stack)
    remake(stack)

    ok(node.put("/heartbeat"))
    assert (node.status(), fetch(stack, alloc)["ClientStatus"]) == ("ready", "lost")
    assert stack.get("/v1/vars?namespace=prod", token=identity).status == 403


def test_the_planner_knows_how_many_rows_a_namespace_has_in_a_view(fresh_stack):
    states = task_states({"Type": "Terminated", "Time": 1}, state="dead")
    load(fresh_stack, [finished(TaskStates=states) for _ in range(400)])
    fresh_stack.sql("ANALYZE")
    for view in ["allocations", "allocation_history", "task_events"]:
        [([plan],)] = as_reader(fresh_stack, f"""EXPLAIN (FORMAT JSON) SELECT FROM allocd.{view}
                                                  WHERE namespace = 'prod'""")
        # The planner counts a row for each empty partition, and guesses at what retention hides.
        assert plan["Plan"]["Plan Rows"] == pytest.approx(400, abs=2), view
