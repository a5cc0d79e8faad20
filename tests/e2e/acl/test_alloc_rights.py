"""Who may see and stop which allocations."""
from urllib.parse import quote

import pytest

from acl_records import client, may, set_policy
from alloc_records import RUNNING, SHOP, UNKNOWN, allocation, load, load_samples, services_of
from blocking_queries import park, still_waiting
from durations import SECOND
from polling import wait_until
from private_schema.access import delete_token, expire_token, store_rules_unchecked
from private_schema.upgrades import all_stored_rows
from replies import ids_of

ALLOC = f"/v1/allocation/{RUNNING}"
READER = may("default", "read-job")


def everything(reply):
    return reply.status, reply.body, {k: v for k, v in reply.headers.items() if k != "Date"}


def namespaces_of(reply):
    assert reply.status == 200, reply.text
    return {row["Namespace"] for row in reply.json()}


def test_read_job_opens_the_reads_and_not_the_stop(stack):
    load_samples(stack)
    token = client(stack, READER).secret
    eval_id = stack.put(f"{ALLOC}/stop").json()["EvalID"]
    for path in ["/v1/allocations", ALLOC, f"{ALLOC}/services", f"/v1/evaluation/{eval_id}"]:
        assert stack.get(path, token=token).body == stack.get(path).body
    assert stack.put(f"{ALLOC}/stop", token=token).status == 403
    assert stack.put(f"/v1/allocation/{UNKNOWN}/stop", token=token).status == 404


@pytest.mark.parametrize("rules", [
    [], [""], [may("default", "list-jobs")], [may("prod", "read-job")],
    [may("Default", "read-job")],
    [READER, 'namespace "default" { policy = "deny" }'],
    [may("*", "read-job"), may("def*", "list-jobs")],
    ['node { policy = "write" }\noperator { policy = "write" }'],
])
def test_without_read_job_a_get_is_exactly_a_missing_allocation(stack, rules):
    load_samples(stack)
    token = client(stack, *rules).secret
    assert stack.get("/v1/allocations", token=token).status == 403
    assert stack.get(f"{ALLOC}/services", token=token).status == 403
    hidden = stack.get(ALLOC, token=token)
    assert hidden.status == 404
    assert everything(hidden) == everything(stack.get(f"/v1/allocation/{UNKNOWN}", token=token))


def test_a_hidden_allocation_wakes_no_waiter(stack):
    load_samples(stack)
    waiter, witness = park(stack, ALLOC, token=None), park(stack, ALLOC)
    stack.put(f"{ALLOC}/stop")
    assert witness.answer().status == 200
    assert still_waiting(stack, waiter)


def test_rights_count_in_the_objects_namespace_not_the_requested_one(stack):
    load_samples(stack)
    load(stack, services_of(SHOP))
    eval_id = stack.put(f"/v1/allocation/{SHOP}/stop").json()["EvalID"]
    before = stack.get(f"/v1/allocation/{SHOP}").index
    token = client(stack, 'namespace "default" { policy = "write" }').secret
    for query in ["namespace=default", "namespace=*"]:
        assert stack.get(f"/v1/allocation/{SHOP}?{query}", token=token).status == 404
        assert stack.get(f"/v1/allocation/{SHOP}/services?{query}", token=token).status == 404
        assert stack.get(f"/v1/evaluation/{eval_id}?{query}", token=token).status == 403
        assert stack.put(f"/v1/allocation/{SHOP}/stop?{query}", token=token).status == 403
    assert stack.get(f"/v1/allocation/{SHOP}").index == before
    assert stack.put(f"{ALLOC}/stop?namespace=prod", token=token).status == 200


def test_only_management_sets_transitions(stack):
    load_samples(stack)
    token = client(stack, 'namespace "*" { policy = "write" }').secret
    reply = stack.put("/v1/allocations/desired-transition", {"Allocs": {RUNNING: {}}}, token=token)
    assert reply.status == 403


@pytest.mark.parametrize("rules, namespaces", [
    (may("prod", "read-job"), {"prod"}),
    (may("de*", "read-job"), {"default", "dev"}),
    (may("*", "read-job") + may("dev", "deny"), {"default", "prod"}),
    (may("nowhere", "read-job"), set()),
])
def test_every_namespace_means_those_that_the_token_may_read(stack, rules, namespaces):
    load_samples(stack)
    token = client(stack, rules).secret
    assert namespaces_of(stack.get("/v1/allocations?namespace=*", token=token)) == namespaces


def test_rows_of_other_namespaces_have_no_influence(stack):
    token = client(stack, may("prod", "read-job")).secret
    load(stack, [allocation(index, Namespace="prod") for index in [20, 100, 3000]])
    # This fails on any row whose DeploymentStatus has a null Healthy.
    trap = quote("DeploymentStatus.Healthy == true or ClientStatus == running")
    queries = ["per_page=1", "per_page=2&reverse=true", "next_token=4", "prefix=-&per_page=1",
               f"filter={trap}&per_page=2"]

    def answers():
        replies = [stack.get(f"/v1/allocations?namespace=*&{q}", token=token) for q in queries]
        return [(each.status, each.body, each.headers["X-Nomad-NextToken"]) for each in replies]

    alone = answers()
    load(stack, [allocation(index, DeploymentStatus={"Healthy": None})
                 for index in [5, 21, 50, 101, 4000]])
    assert answers() == alone and {status for status, _, _ in alone} == {200}
    assert stack.get(f"/v1/allocations?namespace=*&filter={trap}").status == 400


def test_a_waiter_on_every_namespace_sleeps_through_others_and_sees_new_ones(stack):
    load_samples(stack)
    token = client(stack, may("team-*", "read-job")).secret
    waiter = park(stack, "/v1/allocations?namespace=*", token=token)
    witness = park(stack, ALLOC)
    stack.put(f"{ALLOC}/stop")
    assert witness.answer().status == 200 and still_waiting(stack, waiter)
    record, = load(stack, [allocation(Namespace="team-a")])
    assert ids_of(waiter.answer()) == [record["ID"]]


def test_the_anonymous_policy_serves_those_without_a_token_and_no_others(stack):
    load_samples(stack)
    set_policy(stack, "anonymous", READER)
    assert stack.get(ALLOC, token=None).status == 200
    assert stack.put(f"{ALLOC}/stop", token=None).status == 403
    assert stack.get(ALLOC, token=UNKNOWN).status == 403
    assert stack.get("/v1/allocations", token=client(stack).secret).status == 403


REVOCATIONS = {
    "deleted": lambda stack, token: stack.delete(f"/v1/acl/token/{token.accessor}"),
    "deleted by hand": lambda stack, token: delete_token(stack, token.accessor),
    "expired": lambda stack, token: expire_token(stack, token.accessor),
    "policy changed": lambda stack, token: set_policy(stack, token.policies[0], ""),
    "policy deleted": lambda stack, token: stack.delete(f"/v1/acl/policy/{token.policies[0]}"),
}


@pytest.mark.parametrize("how", REVOCATIONS)
def test_a_revocation_holds_for_the_next_request_and_for_waiters(stack, how):
    load_samples(stack)
    token = client(stack, READER)
    listing, one = (park(stack, path, token=token.secret) for path in ["/v1/allocations", ALLOC])
    REVOCATIONS[how](stack, token)
    assert {stack.get("/v1/allocations", token=token.secret).status for _ in range(20)} == {403}
    assert listing.answer().status == 403
    assert one.answer().text in ["Permission denied", "alloc not found"]


def test_a_token_that_expires_during_a_wait_gets_nothing(stack):
    load_samples(stack)
    token = client(stack, READER)
    expire_token(stack, token.accessor, after=2 * SECOND)
    waiter = park(stack, ALLOC, token=token.secret)
    wait_until(lambda: stack.get(ALLOC, token=token.secret).status == 403)
    stack.put(f"{ALLOC}/stop")
    assert waiter.answer().status == 403


def test_equal_waiters_with_other_rights_share_nothing(stack):
    load_samples(stack)
    tokens = {name: client(stack, may(name, "read-job")).secret for name in ["prod", "dev"]}
    waiters = [(name, park(stack, "/v1/allocations?namespace=*", token=token))
               for name, token in [*tokens.items()] * 4]
    stack.sql("SELECT allocd.stop_allocation(id) FROM allocd.allocations")
    for name, waiter in waiters:
        assert namespaces_of(waiter.answer()) == {name}


def test_a_policy_broken_by_hand_opens_nothing(stack):
    token = client(stack, READER, may("default", "deny"))
    store_rules_unchecked(stack, token.policies[1], "{")
    assert stack.get("/v1/allocations", token=token.secret).status == 500


def test_an_identity_token_appears_nowhere(stack):
    record, = load(stack, [allocation(SignedIdentities={"web": "planted-marker"})])
    probe = quote('SignedIdentities.web contains "planted"')
    assert stack.get(f"/v1/allocations?filter={probe}").status == 400
    seen = [stack.get(f"/v1/allocation/{record['ID']}").text, stack.get("/v1/allocations").text,
            str(all_stored_rows(stack)), stack.log()]
    assert not any("planted-marker" in text for text in seen)
