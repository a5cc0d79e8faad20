"""Only an identity for the audience nomadproject.io is a caller here."""
from acl_records import may, put_policy
from exec_session import Exec
from fake_node import add_node, place
from identities import identity, put_variable, token_of
from job_runs import run
from job_specs import group, job, task

OURS = "nomadproject.io"
WEB = {"Namespace": "default", "JobID": "web"}


def test_only_allocds_audience_opens_the_api(stack):
    node = add_node(stack)
    put_variable(stack, "nomad/jobs/web", a="1")
    put_policy(stack, "web", JobACL=WEB)
    accepted = [[OURS], ["billing.example", OURS]]
    refused = [["billing.example"], ["a", "b"], None, [""], [OURS + ".example"], [OURS.upper()],
               [f"a,{OURS}"], [OURS + "\0"]]
    alloc, = place(stack, job(group(task(Identities=[
        identity(f"i{n}", Audience=each) for n, each in enumerate(accepted + refused)]))))
    for n, audience in enumerate(accepted + refused):
        token = token_of(node, alloc, f"i{n}")
        ways = [{"token": token}, {"token": None, "headers": {"Authorization": f"Bearer {token}"}}]
        paths = ["/v1/var/nomad/jobs/web", "/v1/services", "/v1/allocations"]
        statuses = {stack.get(path, **way).status for way in ways * 2 for path in paths}
        assert statuses == {200 if audience in accepted else 403}, audience


def test_another_audience_cannot_exec(stack, agent):
    put_policy(stack, "web", may("default", "alloc-exec", "alloc-node-exec"), JobACL=WEB)
    alloc = run(stack, job(group(task(Identity={"File": True},
                                      Identities=[identity("api", File=True)]))))
    for name, code in [("nomad_token", 1000), ("nomad_api.jwt", 1008)]:
        token = agent.path(alloc, "t/secrets", name).read_text()
        assert Exec(stack, alloc, "true", token=token).finish().close[0] == code
        session = Exec(stack, alloc, "true", token=None, ws_handshake="true")
        session.send({"version": 1, "auth_token": token})
        assert session.finish().close[0] == code
