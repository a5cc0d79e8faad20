"""Jobs over HTTP: what is refused, who may do what, and the lists."""
from urllib.parse import quote

import pytest

from acl_records import client, may, put_namespace
from bare_server import bare_server
from blocking_queries import park, with_query
from durations import SECOND
from fake_node import add_node, ids, live, place, settle
from job_runs import register
from job_specs import group, job, sized, task
from polling import wait_until
from replies import ok

NODE_READ = 'node { policy = "read" }'


def with_task(**members):
    return job(group(task(**members)))


def parameterized(**rules):
    return job(name="report", Type="batch", ParameterizedJob=rules)


@pytest.mark.parametrize("spec, phrase", [
    (with_task(Driver="docker"), 'group "g", task "t": driver "docker" is not supported'),
    (with_task(Templates=[{"DestPath": "x"}]), "template is not supported"),
    (with_task(Artifacts=[{"GetterSource": "x"}]), "artifact is not supported"),
    (job(group(Volumes={"v": {"Type": "host"}})), "volume is not supported"),
    (job(group(Networks=[{"Mode": "bridge"}])), 'network mode "bridge" is not supported'),
    (job(Update={"Canary": 1}), "update.canary is not supported"),
    (job(Type="batch", Periodic={"Spec": "@daily"}), "periodic is not supported"),
    (job(group(Services=[{"Name": "db"}])), "a Consul service is not supported"),
    (job(Type="sysbatch"), 'type "sysbatch" is not supported'),
    (job(Constraints=[{"Operand": "distinct_property"}]), '"distinct_property" is not supported'),
    (job(group(Count=-1)), "count must be between"),
    (job(group(), group()), "defined twice"),
    (job(group(task(name="../x"))), "slashes"),
    (job(Namespace="absent"), "nonexistent namespace"),
    (job(TaskGroups=[None]), "null"),
    (None, "Job must be specified"),
])
def test_a_job_that_cannot_run_is_refused_with_the_reason(stack, spec, phrase):
    reply = stack.put("/v1/jobs", {"Job": spec})
    assert reply.status == 400 and phrase in reply.text
    assert stack.get("/v1/jobs?namespace=*").json() == []


@pytest.mark.parametrize("spec, phrase", [
    (job(Spreads=[{"Attribute": "${node.datacenter}"}]), "spread has no effect"),
    (job(group(Affinities=[{"Weight": 50}])), 'group "g": affinity has no effect'),
    (job(Update={"Stagger": SECOND}), "update.stagger has no effect"),
    (job(Update={"ProgressDeadline": 900 * SECOND}), "update.progress_deadline has no effect"),
    (with_task(Colour="red"), "Colour"),
])
def test_a_preference_gives_a_warning(stack, spec, phrase):
    warnings = register(stack, spec)["Warnings"]
    assert warnings.startswith("1 warning:") and phrase in warnings


def test_only_a_change_makes_a_version_and_an_index_can_guard_it(stack):
    index = register(stack, job())["JobModifyIndex"]
    assert register(stack, job())["JobModifyIndex"] == index
    guarded = {"Job": sized(2), "EnforceIndex": True, "JobModifyIndex": index}
    ok(stack.put("/v1/job/web", guarded))
    assert stack.put("/v1/job/web", guarded).status == 409
    assert stack.put("/v1/job/other", {"Job": job()}).status == 400
    assert stack.put("/v1/jobs", {"Job": job(Type="batch")}).status == 400
    assert stack.get("/v1/job/web").json()["Version"] == 1


def test_a_dispatch_is_checked_against_its_parent_and_can_be_repeated(stack):
    register(stack, parameterized(Payload="forbidden", MetaRequired=["a"]))
    for body, phrase in [({}, "required meta keys: [a]"),
                         ({"Meta": {"a": "", "b": ""}}, "unpermitted metadata keys: [b]"),
                         ({"IdPrefixTemplate": "a\nb"}, "control character"),
                         ({"Meta": {"a": ""}, "Payload": "e30="}, "forbidden")]:
        reply = stack.put("/v1/job/report/dispatch", body)
        assert reply.status == 400 and phrase in reply.text
    for _ in range(2):
        ok(stack.put("/v1/job/report/dispatch?idempotency_token=x", {"Meta": {"a": ""}}))
    assert stack.get("/v1/job/report/summary").json()["Children"]["Pending"] == 1


def test_each_route_needs_its_capability_in_the_jobs_namespace(stack):
    put_namespace(stack, "other")
    register(stack, parameterized())
    evaluation = register(stack, job())["EvalID"]
    routes = {
        "list-jobs": [("GET", "/v1/jobs", None)],
        "read-job": [("PUT", "/v1/search", {"Context": "all"}),
                     ("PUT", "/v1/validate/job", {"Job": job()}),
                     *(("GET", f"/v1/{path}", None) for path in [
                         "job/web", "job/web/summary", "job/web/evaluations", "job/web/deployment",
                         "job/web/deployments", "evaluations", "services", "service/db"])],
        "dispatch-job": [("PUT", "/v1/job/report/dispatch", {})],
        "submit-job": [("PUT", "/v1/jobs", {"Job": job()}), ("DELETE", "/v1/job/web", None)],
    }
    for needed, calls in routes.items():
        holder = client(stack, may("default", needed, "alloc-node-exec")).secret
        lacker = client(stack, may("default", "alloc-node-exec", *(set(routes) - {needed})),
                        may("other", needed))
        for call in calls:
            assert stack.request(*call, token=lacker.secret).status == 403, call
            assert stack.request(*call, token=holder).status == 200, call

    outsider = client(stack, may("other", *routes), NODE_READ).secret
    assert stack.get(f"/v1/evaluation/{evaluation}", token=outsider).status == 403
    assert stack.put("/v1/system/gc", token=outsider).status == 403


def test_a_job_cannot_name_its_way_into_another_namespace(stack):
    put_namespace(stack, "other")
    token = client(stack, may("default", "submit-job", "alloc-node-exec")).secret
    body = {"Job": job(Namespace="other")}
    assert stack.put("/v1/jobs", body, token=token).status == 403
    ok(stack.put("/v1/jobs?namespace=default", body, token=token))
    assert stack.get("/v1/jobs?namespace=other").json() == []


def test_lists_across_namespaces_show_only_what_the_token_may_read(stack):
    put_namespace(stack, "other")
    node = add_node(stack)
    for namespace in ["default", "other"]:
        node.serve(*place(stack, job(Namespace=namespace)), "db")
    rules = may("other", "list-jobs", "read-job")
    token, without_nodes = client(stack, rules, NODE_READ).secret, client(stack, rules).secret
    for path in ["jobs", "evaluations", "services", "service/db", f"node/{node.id}/allocations"]:
        listed = ok(stack.get(f"/v1/{path}?namespace=*", token=token)).json()
        assert [each["Namespace"] for each in listed] == ["other"], path
    for path in ["nodes", f"node/{node.id}", f"node/{node.id}/allocations"]:
        assert stack.get(f"/v1/{path}", token=without_nodes).status == 403
    found = stack.put("/v1/search?namespace=*", {"Context": "all"}, token=without_nodes).json()
    assert {kind: len(each or []) for kind, each in found["Matches"].items()} == {
        "allocs": 1, "evals": 1, "jobs": 1, "nodes": 0}


def test_a_namespace_with_a_job_cannot_be_deleted(stack):
    put_namespace(stack, "other")
    register(stack, {**parameterized(), "Namespace": "other"})
    assert stack.delete("/v1/namespace/other").status in (400, 409)


def pages(stack, path):
    token = ""
    for _ in range(10):
        reply = ok(stack.get(with_query(path, f"per_page=1&next_token={quote(token)}")))
        yield from ids(reply.json())
        if not (token := reply.headers["X-Nomad-Nexttoken"]):
            return


def test_the_lists_page_both_ways_and_filter(stack):
    node = add_node(stack)
    for name in ["a", "a.b", "c/d"]:
        node.serve(*place(stack, job(name=name)), "db")
    for _ in range(2):
        add_node(stack)
    for path in ["/v1/jobs", "/v1/evaluations", "/v1/nodes", "/v1/service/db",
                 f"/v1/node/{node.id}/allocations"]:
        whole = ids(ok(stack.get(path)).json())
        assert len(whole) == 3, path
        assert list(pages(stack, path)) == whole
        assert list(pages(stack, f"{path}?reverse=true")) == whole[::-1]
        others = quote(f'ID != "{whole[1]}"')
        assert list(pages(stack, f"{path}?filter={others}")) == whole[::2]
        assert stack.get(f"{path}?filter=Absent==1").status == 400
    assert ids(stack.get("/v1/jobs?prefix=a").json()) == ["a", "a.b"]


@pytest.mark.parametrize("name", ["b\r\nX-Other:1", "b\tc"])
def test_an_id_that_cannot_be_a_page_token_is_refused(stack, name):
    reply = stack.put("/v1/jobs", {"Job": job(name=name)})
    assert reply.status == 400 and "control character" in reply.text


def test_blocking_reads_wake_on_what_they_show(stack):
    def expect_waking(paths, change):
        waiters = [park(stack, f"/v1/{path}") for path in paths]
        result = change()
        for waiter in waiters:
            assert ok(waiter.answer()).index > waiter.index
        settle(stack)
        return result

    node = expect_waking(["nodes"], lambda: add_node(stack))
    expect_waking([f"node/{node.id}"], node.register)
    [alloc] = expect_waking(
        ["jobs", "evaluations", "job/web/evaluations", f"node/{node.id}/allocations"],
        lambda: place(stack, job()))
    expect_waking(["jobs", "job/web/summary", "services", "service/db"],
                  lambda: node.serve(alloc, "db"))
    expect_waking(["job/web"], lambda: stack.delete("/v1/job/web"))


def test_gc_keeps_the_allocation_that_shows_a_slot_to_be_done(stack):
    node = add_node(stack)
    spec = job(group(Count=2), Type="batch")
    done, running = place(stack, spec)
    node.report("complete", done)
    ok(stack.put("/v1/system/gc"))
    assert ids(place(stack, spec)) == [running["ID"]]


def test_gc_forgets_a_node_that_is_down(stack):
    gone, kept = add_node(stack), add_node(stack)
    place(stack, sized(2))
    gone.fall_silent()
    ok(stack.put("/v1/system/gc"))
    assert ids(stack.get("/v1/nodes").json()) == [kept.id]
    assert len(live(stack)) == 2 and gone.put("/heartbeat").status == 403


def test_workers_collect_by_themselves_after_the_set_time(stack):
    with bare_server(stack, "--collect-after", "1s") as bare:
        bare.token = ok(bare.put("/v1/acl/bootstrap")).json()["SecretID"]
        for name in ["kept", "stopped"]:
            register(bare, job(name=name))
        ok(bare.delete("/v1/job/stopped"))
        wait_until(lambda: ids(bare.get("/v1/jobs").json()) == ["kept"])
