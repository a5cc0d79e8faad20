"""What the router says of the routes of Nomad that allocd lacks."""
from urllib.parse import quote

from alloc_records import UNKNOWN
from job_runs import register
from job_specs import group, job
from replies import ok


def test_a_missing_route_is_named_and_never_taken_for_an_id(stack):
    register(stack, job(group(Count=0), name="a/b"))
    for method, path, feature in [
            ("GET", "job/a/b/actions", "job actions"),
            ("GET", "job/a%2Fb/services", "listing services by job"),
            ("PUT", "job/a/b/stable", "job versions"),
            ("DELETE", "job/a/b/versions/golden/tag", "job versions"),
            ("POST", "jobs/parse", "parsing job files on the server"),
            ("GET", "node/pool/allocations", "managing node pools"),
            ("PUT", f"node/{UNKNOWN}/purge", "purging a node"),
            ("DELETE", "evaluations", "deleting evaluations"),
            ("PUT", "acl/token/onetime", "one-time tokens"),
            ("GET", f"deployment/allocations/{UNKNOWN}", "deployments")]:
        reply = stack.request(method, f"/v1/{path}")
        assert (reply.status, reply.text) == (400, f"allocd does not support {feature}")
    assert not ok(stack.get("/v1/job/a/b")).json()["Stop"]
    assert stack.put("/v1/evaluations").status == 405


def test_a_job_may_be_named_like_a_missing_route(stack):
    for name in "plan", "scale/up", "a/tags":
        register(stack, job(group(Count=0), name=name))
        assert ok(stack.get(f"/v1/job/{quote(name, safe='')}")).json()["ID"] == name


def test_a_search_names_the_kind_of_record_that_it_lacks(stack):
    reply = stack.put("/v1/search", {"Context": "plugins"})
    assert reply.status == 400 and 'allocd does not support searching "plugins"' in reply.text
