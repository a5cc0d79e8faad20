"""A job that reaches the node itself needs alloc-node-exec to be submitted."""
import pytest

from acl_records import client, may, put_namespace
from fake_node import add_node, ids, live, place
from job_runs import register
from job_specs import group, job
from replies import ok, printed
from stack import SAMPLES

WRITE = 'namespace "default" { policy = "write" }'
NODE_EXEC = may("default", "alloc-node-exec")


def is_refused(reply):
    return reply.status == 403 and reply.text.startswith("Permission denied") \
        and 'alloc-node-exec in namespace "default"' in reply.text


def parameterized():
    return job(name="report", Type="batch", ParameterizedJob={"MetaOptional": ["day"]})


@pytest.mark.parametrize("rules", [
    WRITE, 'namespace "*" { policy = "write" }\nnode { policy = "write" }',
    may("default", "submit-job") + may("other", "submit-job", "alloc-node-exec")])
def test_no_form_of_submission_passes_without_the_capability(stack, rules):
    put_namespace(stack, "other")
    token = client(stack, rules).secret
    for path, spec in [("/v1/jobs", job()), ("/v1/job/web", job()), ("/v1/jobs", job(Stop=True)),
                       ("/v1/jobs", job(group(Count=0))), ("/v1/jobs", parameterized()),
                       ("/v1/jobs?namespace=default", job(Namespace="other"))]:
        assert is_refused(stack.put(path, {"Job": spec}, token=token)), (path, spec)
    assert ok(stack.get("/v1/jobs?namespace=*")).json() == []


def test_the_capability_counts_only_beside_submit_job(stack):
    alone = client(stack, NODE_EXEC).secret
    assert stack.put("/v1/jobs", {"Job": job()}, token=alone).status == 403
    register(stack, job(), token=client(stack, WRITE, NODE_EXEC).secret)


def test_a_stored_job_goes_on_and_can_be_stopped_but_not_changed_or_started(stack):
    token = client(stack, WRITE).secret
    node = add_node(stack)
    [first] = place(stack, job())
    assert is_refused(stack.put("/v1/jobs", {"Job": job(Meta={"a": "b"})}, token=token))

    ok(stack.put(f"/v1/allocation/{first['ID']}/stop", token=token))
    node.report("complete", first)
    assert len(set(ids(live(stack))) - {first["ID"]}) == 1

    ok(stack.delete("/v1/job/web", token=token))
    assert is_refused(stack.put("/v1/jobs", {"Job": job()}, token=token))
    assert live(stack) == []


def test_a_dispatcher_cannot_put_shell_syntax_into_the_childs_id(stack):
    def dispatch(prefix, token):
        return stack.put("/v1/job/report/dispatch",
                         {"IdPrefixTemplate": prefix, "Meta": {"day": "1; 2"}}, token=token)
    register(stack, parameterized())
    token = client(stack, may("default", "dispatch-job")).secret

    for prefix in ["", "eu-west_1.a"]:
        ok(dispatch(prefix, token))
    for prefix in ["$(id)", "a;b", "`a`", "'", "../a", "*"]:
        assert is_refused(dispatch(prefix, token)), prefix
    ok(dispatch("a;b", client(stack, WRITE, NODE_EXEC).secret))


def test_the_cli_says_what_is_missing(stack, nomad):
    command = ["job", "run", "-detach", SAMPLES / "jobs/idle.nomad.hcl"]
    refused = nomad(*command[:2], f"-token={client(stack, WRITE).secret}", *command[2:])
    assert refused.returncode and "alloc-node-exec" in refused.stderr
    printed(nomad(*command[:2], f"-token={client(stack, WRITE, NODE_EXEC).secret}", *command[2:]))
