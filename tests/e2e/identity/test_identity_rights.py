"""What a workload identity may do, and for how long."""
import uuid

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from acl_records import put_namespace, put_policy
from blocking_queries import park
from fake_node import live, place
from identities import identity, put_variable, token_of, verify, workload
from job_specs import group, job, task
from polling import wait_until
from replies import ok, printed

OWN = "/v1/var/nomad/jobs/web"


def paths(rules, namespace="default"):
    blocks = "".join(f'path "{path}" {{ capabilities = ["{use}"] }}\n'
                     for path, use in rules.items())
    return f'namespace "{namespace}" {{ variables {{ {blocks} }} }}'


def test_tokens_that_allocd_did_not_sign_are_refused(stack, node):
    _, token = workload(node)
    claims = verify(stack, token, "nomadproject.io")
    own = {"kid": jwt.get_unverified_header(token)["kid"]}
    key = rsa.generate_private_key(65537, 2048)
    ok(stack.get("/v1/services", token=token))
    for wrong in [jwt.encode(claims, None, "none", own), jwt.encode(claims, key, "RS256", own),
                  jwt.encode(claims, key, "RS256", {"kid": str(uuid.uuid4())}),
                  jwt.encode(claims, "", "HS256", {"kid": "hs256"}),
                  jwt.encode(claims, key, "RS256"), token + "==", token[:-8], ".", "a.b.c"]:
        assert stack.get("/v1/services", token=wrong).status == 403, wrong


def test_an_identity_reads_services_and_its_own_variables_alone(stack, node):
    put_namespace(stack, "other")
    _, token = workload(node)
    own = ["nomad/jobs", "nomad/jobs/web", "nomad/jobs/web/g", "nomad/jobs/web/g/t"]
    foreign = ["nomad/jobs/web-2", "nomad/jobs/web/h", "nomad/jobs/web/g/u", "web"]
    for path in own + foreign:
        put_variable(stack, path, a="1")
        put_variable(stack, path, "other", a="1")
        assert stack.get(f"/v1/var/{path}", token=token).status == (200 if path in own else 403)
        assert stack.get(f"/v1/var/{path}?namespace=other", token=token).status == 403
    listed = ok(stack.get("/v1/vars?namespace=*", token=token)).json()
    assert [(each["Namespace"], each["Path"]) for each in listed] == [("default", p) for p in own]
    ok(stack.get("/v1/services", token=token))
    for reply in [stack.put(OWN, {"Items": {"a": "2"}}, token=token),
                  stack.delete(OWN, token=token), stack.get("/v1/allocations", token=token),
                  stack.get("/v1/acl/tokens", token=token), stack.get("/v1/nodes", token=token)]:
        assert reply.status == 403


def test_a_policy_attaches_to_exactly_its_job_group_and_task(stack, node):
    put_namespace(stack, "other")
    tokens = [workload(node)[1], workload(node, "web-2")[1], workload(node, Namespace="other")[1]]
    for attachment, statuses in [({}, [404, 403, 403]), ({"Group": "h"}, [403] * 3),
                                 ({"Group": "g", "Task": "t"}, [404, 403, 403]),
                                 ({"Group": "g", "Task": "u"}, [403] * 3),
                                 ({"JobID": "web-2"}, [403, 404, 403])]:
        put_policy(stack, "shared", paths({"shared/*": "read"}),
                   JobACL={"Namespace": "default", "JobID": "web", **attachment})
        assert [stack.get("/v1/var/shared/a", token=each).status for each in tokens] == statuses


def test_the_cli_attaches_a_policy_to_a_task(stack, node, nomad):
    _, token = workload(node)
    put_variable(stack, "shared", a="1")
    printed(nomad("acl", "policy", "apply", "-namespace", "default", "-job", "web", "-group", "g",
                  "-task", "t", "shared", "-", input=paths({"shared": "read"})))
    assert printed(nomad("var", "get", "-item=a", "shared", env={"NOMAD_TOKEN": token})) == "1"


@pytest.mark.parametrize("rules", [paths({"nomad/jobs/web": "deny"}), paths({"nomad/*": "deny"}),
                                   'namespace "default" { policy = "deny" }'])
def test_a_deny_beats_implicit_rights_even_during_a_wait(stack, node, rules):
    _, token = workload(node)
    put_variable(stack, "nomad/jobs/web", a="1")
    waiter = park(stack, OWN, token=token)
    put_policy(stack, "no", rules, JobACL={"Namespace": "default", "JobID": "web"})
    assert waiter.answer().status == 403
    assert "nomad/jobs/web" not in stack.get("/v1/vars", token=token).text


def test_an_identity_outlives_a_stop_but_not_its_allocation(stack, node):
    alloc, token = workload(node)
    put_variable(stack, "nomad/jobs/web", a="1")
    ok(stack.delete("/v1/job/web"))
    assert live(stack) == [] and token_of(node, alloc)
    waiter = park(stack, OWN, token=token)
    node.report("complete", alloc)
    assert waiter.answer().status == 403
    assert stack.get(OWN, token=token).status == 403


def test_an_identity_that_expires_during_a_wait_gets_nothing(stack, node):
    put_variable(stack, "nomad/jobs/web", a="1")
    brief = identity("brief", 4, Audience=["nomadproject.io"])
    alloc, = place(stack, job(group(task(Identities=[brief]))))
    token = token_of(node, alloc, "brief")
    woken = park(stack, OWN, token=token)
    timed_out = park(stack, "/v1/vars", token=token, wait="4500ms")
    wait_until(lambda: stack.get(OWN, token=token).status == 403)
    assert timed_out.answer().status == 403
    put_variable(stack, "nomad/jobs/web", a="2")
    assert woken.answer().status == 403
