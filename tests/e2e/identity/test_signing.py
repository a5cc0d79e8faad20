"""Signing workload identities: their claims, who gets them, and the published keys."""
import base64
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import jwt
import pytest

from blocking_queries import await_parked, park
from fake_node import add_node, live, place, settle
from identities import (JWKS, dump, identity, put_variable, secret, sign, token_of, verify, wanted,
                        workload)
from job_runs import register
from job_specs import group, job, task
from private_schema.allocs import amend_allocs
from replies import ok, printed

OWN = "/v1/var/nomad/jobs/web"
VAULT_NODE = {"nomad.version": "1.11.3", "vault.east.address": "http://127.0.0.1:1"}


def service(name, **members):
    return {"Name": name, "Provider": "nomad", "Identity": identity("mesh"), **members}


def test_each_kind_of_identity_has_nomads_claims(stack, node):
    alloc, = place(stack, job(group(
        task(Identity={"Name": "default", "Audience": ["ignored"]},
             Identities=[identity("api", 60, Audience=["example", "other"]), identity("ever", 0)],
             Services=[service("${NOMAD_TASK_NAME}-admin")]), Services=[service("front")])))
    kinds = [(wanted(alloc), "nomadproject.io", None),
             (wanted(alloc, "api"), ["example", "other"], 60),
             (wanted(alloc, "ever"), "example", None),
             (wanted(alloc, "mesh", "", "front"), "example", 3600),
             (wanted(alloc, "mesh", "t", "t-admin"), "example", 3600)]
    ids = set()
    for (name, audience, ttl), item in zip(kinds, sign(node, *[kind[0] for kind in kinds])):
        claims = verify(stack, item["JWT"], audience)
        now, owner = claims["iat"], name["Service"] or "t"
        ids.add(uuid.UUID(claims.pop("jti")))
        assert claims == {
            "aud": audience, "iat": now, "nbf": now, "iss": stack.address,
            "sub": f"global:default:web:g:{owner}:{name['Identity']}", "nomad_job_id": "web",
            "nomad_namespace": "default", "nomad_allocation_id": alloc["ID"],
            "nomad_service" if name["Service"] else "nomad_task": owner,
            **({"exp": now + ttl} if ttl else {})}
        assert item["Expiration"] == claims.get("exp", 0) * 10**9
        assert set(jwt.get_unverified_header(item["JWT"])) == {"alg", "kid", "typ"}
    assert len(ids) == len(kinds)


def test_a_dispatched_job_claims_its_parents_id(stack, node):
    register(stack, job(Type="batch", ParameterizedJob={"Payload": "optional"}))
    child = ok(stack.put("/v1/job/web/dispatch", {"JobID": "web"})).json()["DispatchedJobID"]
    token = token_of(node, live(stack, child)[0])
    claims = verify(stack, token, "nomadproject.io")
    assert (claims["nomad_job_id"], claims["sub"]) == ("web", "global:default:web:g:t:default")
    assert stack.get(OWN, token=token).status == 404


def test_consul_identities_claim_the_nearest_namespace(stack, node):
    names = [identity("consul_default"), identity("other")]
    alloc, = place(stack, job(group(
        task(Identities=names), task(name="u", Identities=names, Consul={"Namespace": "inner"}),
        Consul={"Namespace": "outer"})))
    items = sign(node, wanted(alloc, "consul_default"), wanted(alloc, "consul_default", "u"),
                 wanted(alloc, "other"))
    assert [verify(stack, each["JWT"]).get("consul_namespace") for each in items] == [
        "outer", "inner", None]


def test_each_item_has_its_own_rejection(stack, node):
    spec = job(group(task(Services=[service("own")])), group(name="h", Services=[service("far")]))
    alloc, finished = place(stack, spec)
    node.report("complete", finished)
    items = sign(node, wanted({"ID": str(uuid.uuid4())}), wanted(alloc, task="absent"),
                 wanted(alloc, task=""), wanted(alloc, "absent"), wanted(alloc, "mesh", "", "far"),
                 wanted(alloc, "mesh", "", "own"), wanted(finished), wanted(alloc))
    assert [each.get("Rejection") for each in items] == [
        "allocation not found", *["task not found"] * 2, *["identity not found"] * 3,
        "allocation has finished", None]
    assert ["JWT" in each for each in items] == [False] * 7 + [True]


def test_only_the_owning_node_gets_a_token(stack, node):
    alloc, token = workload(node)
    other = add_node(stack)
    assert sign(other, wanted(alloc))[0]["Rejection"] == "allocation not found"
    for caller in [None, stack.token, other.secret, token]:
        body = {"Identities": [wanted(alloc)]}
        assert stack.put(node.path("/identities"), body, token=caller).status == 403


def test_a_bad_batch_is_400(node):
    for body in [{}, {"Identities": []}]:
        reply = node.put("/identities", body)
        assert (reply.status, reply.text) == (400, "no identities requested")
    for names in [[None], [{"AllocID": "x"}], [{"Task": 1}], [wanted({"ID": node.id})] * 257]:
        assert node.put("/identities", {"Identities": names}).status == 400


def test_signing_waits_for_the_minimum_index_only_for_an_unknown_allocation(stack, node):
    name, late = wanted(workload(node)[0]), add_node(stack)
    settle(stack)
    query = f"?index={stack.get('/v1/allocations').index}&wait="
    assert "JWT" in sign(node, name, query=query + "5m")[0]
    assert sign(late, name, query=query + "50ms")[0]["Rejection"] == "allocation not found"

    with ThreadPoolExecutor() as pool:
        answer = pool.submit(sign, late, name, query=query + "30s")
        await_parked(stack, others=1)
        assert not answer.done()
        amend_allocs(stack, NodeID=late.id)
        assert verify(stack, answer.result(20)[0]["JWT"], "nomadproject.io")


def test_discovery_and_the_keys_need_no_token(stack):
    found = ok(stack.get("/.well-known/openid-configuration", token=None)).json()
    assert (found["issuer"], found["jwks_uri"]) == (stack.address, stack.address + JWKS)
    reply = ok(stack.get(JWKS, token=None))
    assert reply.index and reply.headers["Cache-Control"].startswith("max-age=")
    assert {frozenset(key) for key in reply.json()["keys"]} == {
        frozenset(["use", "kty", "kid", "alg", "n", "e"])}
    assert stack.put(JWKS).status == 405


def test_rotation_breaks_no_live_token(stack, node, nomad):
    alloc, old = workload(node)
    waiter = park(stack, JWKS, token=None)
    now = [] if nomad.version == "1.6.3" else ["-now"]
    printed(nomad("operator", "root", "keyring", "rotate", *now))
    new = token_of(node, alloc)
    before, after = (jwt.get_unverified_header(each)["kid"] for each in (old, new))
    assert after in waiter.answer().text
    listed = printed(nomad("operator", "root", "keyring", "list", "-verbose")).splitlines()
    states = dict(line.split()[:2] for line in listed)
    assert (states[before], states[after]) == ("inactive", "active")
    for token in (old, new):
        assert verify(stack, token, "nomadproject.io")
        ok(stack.get("/v1/services", token=token))
    assert stack.put("/v1/operator/keyring/rotate", token=new).status == 403
    assert stack.get("/v1/operator/keyring/keys", token=None).status == 403


@pytest.mark.parametrize("nomad", ["1.11.3"], indirect=True)
def test_a_prepublished_key_does_not_sign_yet(stack, node, nomad):
    printed(nomad("operator", "root", "keyring", "rotate", "-prepublish", "24h"))
    key = ok(stack.get("/v1/operator/keyring/keys")).json()[-1]
    assert key["State"] == "prepublished" and key["KeyID"] in stack.get(JWKS).text
    assert jwt.get_unverified_header(workload(node)[1])["kid"] != key["KeyID"]


def test_worker_settings_give_hs256_an_issuer_and_vault_claims(new_stack, tmp_path):
    shared = "0123456789abcdef" * 2
    (tmp_path / "secret").write_text(shared + "\n")
    stack = new_stack().start(env={
        "ALLOCD_IDENTITY_SECRET_FILE": str(tmp_path / "secret"),
        "ALLOCD_OIDC_ISSUER": "https://allocd.example",
        "ALLOCD_VAULT_CLAIMS": "east.who=${job.id}/${task.name}@${node.datacenter},west.no=1"})
    node = add_node(stack, Attributes=VAULT_NODE)
    vault = {"Cluster": "east", "Namespace": "team", "Role": "app"}
    alloc, = place(stack, job(group(task(Vault=vault))))
    token = token_of(node, alloc, "vault_east")
    claims = jwt.decode(token, shared, ["HS256"], audience="vault.io",
                        issuer="https://allocd.example", options={"require": ["exp"]})
    assert (claims["vault_namespace"], claims["vault_role"]) == ("team", "app")
    assert claims["extra_claims"] == {"who": "web/t@dc1"}
    assert not {"vault_role", "extra_claims"} & set(
        jwt.decode(token_of(node, alloc), shared, ["HS256"], audience="nomadproject.io"))
    assert stack.get("/v1/services", token=token).status == 403
    ok(stack.get("/v1/services", token=token_of(node, alloc)))
    assert "hs256" in ok(node.get("/keys")).json()

    assert {key["kty"] for key in stack.get(JWKS).json()["keys"]} == {"RSA"}
    shown = stack.get(JWKS).text + stack.get("/v1/operator/keyring/keys").text
    assert "hs256" not in shown.lower() and shared not in shown + dump(stack) + stack.log()


def test_a_dump_holds_no_key_token_or_variable(stack, node):
    _, token = workload(node)
    put_variable(stack, "nomad/jobs/web", planted_name="planted-value")
    ok(stack.get(OWN, token=token))
    text = dump(stack)
    assert "nomad/jobs/web" in text and "BEGIN PUBLIC KEY" in text
    for plain in ["PRIVATE KEY", "planted_name", "planted-value", token.split(".")[2]]:
        for form in [plain, plain.encode().hex(), base64.b64encode(plain.encode()).decode()[:12]]:
            assert form not in text + stack.log()


def test_all_faults_in_identities_and_secrets_are_reported_together(stack):
    reply = stack.put("/v1/jobs", {"Job": job(group(task(
        Identity={"TTL": 10**10},
        Identities=[identity("a b"), identity("x", ChangeMode="signal"), identity("x"),
                    identity("far", File=True, Filepath="../x"), identity("vault_a", 0)],
        Secrets=[secret("a-b"), secret(), secret(), secret("e", ""), secret("p", provider="aws"),
                 secret("v", "a(b)", "vault"), secret("n", namespace="{x}"),
                 secret("lead", "/nomad/jobs"), secret("twice", "a//b"),
                 {**secret("env"), "Env": {"a": "b"}}])))})
    assert reply.status == 400
    missing = [fault for fault in [
        "ttl for default identity not yet supported", "it needs a name", "change_signal",
        "repeats a name", "filepath", "it needs a ttl", "secret name must match regex",
        'Duplicate secret "s" found', "secret path cannot be empty",
        "unknown secret provider type", "needs a vault block", "template delimiters",
        "namespace is not a valid name", "nomad provider cannot use the env block",
        json.dumps("lead"), json.dumps("twice")] if fault not in reply.text]
    assert not missing, reply.text
