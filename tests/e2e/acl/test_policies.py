"""The routes of ACL policies."""
import re

import pytest

from acl_records import READ_DEFAULT, new_token, put_policy
from blocking_queries import park, still_waiting
from private_schema.access import store_rules_unchecked
from replies import names_of, ok, one_fault, printed

LIST, SELF = "/v1/acl/policies", "/v1/acl/policy/self"
DEFAULT = "/v1/namespace/default"


def test_the_cli_manages_a_policy(stack, nomad, tmp_path):
    (tmp_path / "rules.hcl").write_text(READ_DEFAULT)
    printed(nomad("acl", "policy", "apply", "-description=Can look", "-namespace=default",
                  "-job=web", "readers", tmp_path / "rules.hcl"))

    info = printed(nomad("acl", "policy", "info", "readers"))
    assert READ_DEFAULT in info and re.search("JobID += web", info)
    assert re.search("readers +Can look", printed(nomad("acl", "policy", "list")))
    if nomad.version != "1.6.3":
        secret = new_token(stack, "readers")["SecretID"]
        assert "readers" in printed(nomad("acl", "policy", "self", env={"NOMAD_TOKEN": secret}))

    printed(nomad("acl", "policy", "delete", "readers"))
    assert "404 (ACL policy not found)" in nomad("acl", "policy", "info", "readers").stderr


def test_a_policy_has_nomads_members(stack):
    rules = '# é \\ "\r\nnode { policy = "read" }\n'
    made = put_policy(stack, "p", rules, Description="d", JobACL={"namespace": "prod", "x": 1})
    policy = stack.get("/v1/acl/policy/p").json()
    stub = {"Name": "p", "Description": "d", "Hash": policy["Hash"],
            "JobACL": {"Namespace": "prod", "JobID": "", "Group": "", "Task": ""},
            "CreateIndex": made.index, "ModifyIndex": made.index}

    assert (made.body, made.headers["Content-Type"]) == (b"", None)
    assert stack.get(LIST).json() == [stub]
    assert policy == {**stub, "Rules": rules, "RulesJSON": {
        "Agent": None, "ExtraKeysHCL": None, "HostVolumes": None, "Namespaces": None,
        "Node": {"Policy": "read"}, "NodePools": None, "Operator": None, "Plugin": None,
        "Quota": None, "Raw": rules, "Sentinel": None}}

    replaced = put_policy(stack, "p", "")
    [after] = stack.get(LIST).json()
    assert after == {**stub, "Description": "", "JobACL": None, "ModifyIndex": replaced.index,
                     "Hash": after["Hash"]}
    assert after["Hash"] != stub["Hash"]


@pytest.mark.parametrize("members, fault", [
    ({"Name": "a_b"}, "invalid name 'a_b'"),
    ({"Name": "a/b"}, "invalid name 'a/b'"),
    ({"Description": "x" * 257}, "description longer than 256"),
    ({"JobACL": {"JobID": "j"}}, "namespace must be set to set job ID"),
    ({"JobACL": {"Namespace": "n", "Group": "g"}}, "job ID must be set to set group"),
    ({"JobACL": {"Namespace": "n", "JobID": "j", "Task": "t"}}, "group must be set to set task"),
    ({"JobACL": {"Namespace": "n", "JobID": "j" * 2049}}, "JobACL.JobID longer than 2048"),
])
def test_an_invalid_policy_is_refused_in_nomads_words(stack, members, fault):
    body = {"Name": "p", "Rules": READ_DEFAULT, **members}
    reply = stack.put(f"/v1/acl/policy/{body['Name']}", body)

    assert (reply.status, reply.text) == (400, one_fault("policy 0 invalid", fault))
    assert stack.get(LIST).json() == []


def test_a_name_has_at_most_128_characters(stack):
    put_policy(stack, "x" * 128)

    assert "invalid name" in stack.put(f"/v1/acl/policy/{'x' * 129}", {"Name": "x" * 129}).text


def test_bad_rules_give_their_line_and_leave_the_policy_as_it_was(stack):
    put_policy(stack, "p")
    reply = stack.put("/v1/acl/policy/p", {
        "Name": "p", "Rules": '\n\nnamespace "default" { capabilities = ["fly"] }'})

    assert reply.status == 400 and re.search(r"failed to parse rules: .*\b3\b.*fly", reply.text)
    assert stack.get("/v1/acl/policy/p").json()["Rules"] == READ_DEFAULT


@pytest.mark.parametrize("method, path, status, text", [
    ("GET", "/v1/acl/policy/none", 404, "ACL policy not found"),
    ("DELETE", "/v1/acl/policy/none", 200, ""),
    ("GET", "/v1/acl/policy/", 400, "Missing Policy Name"),
    ("GET", "/v1/acl/policy", 307, ""),
    ("PUT", "/v1/acl/policy/other", 400, "ACL policy name does not match request path"),
    ("PUT", SELF, 405, "Invalid method"),
    ("PUT", LIST, 405, "Invalid method"),
])
def test_a_wrong_path_or_method(stack, method, path, status, text):
    reply = stack.request(method, path, {"Name": "self"})

    assert (reply.status, reply.text) == (status, text)


def test_the_list_is_in_byte_order_and_takes_a_literal_prefix(stack):
    for name in ["web-2", "db", "web", "Web"]:
        put_policy(stack, name)

    assert names_of(stack.get(f"{LIST}?per_page=1")) == ["Web", "db", "web", "web-2"]
    assert names_of(stack.get(f"{LIST}?prefix=web")) == ["web", "web-2"]
    assert names_of(stack.get(f"{LIST}?prefix=_")) == []


def test_a_caller_sees_only_the_policies_that_it_holds(stack):
    for name in ["anonymous", "web", "web-2"]:
        put_policy(stack, name)
    secret = new_token(stack, "web", "missing", 'a"b,{c}')["SecretID"]

    assert names_of(stack.get(LIST, token=secret)) == ["web"]
    assert names_of(stack.get(SELF, token=secret)) == ["web"]
    assert names_of(stack.get(LIST, token=None)) == ["anonymous"]
    assert names_of(stack.get(SELF)) == ["anonymous", "web", "web-2"]
    assert stack.get(SELF, token=None).status == 403
    assert ok(stack.get(SELF, token=new_token(stack, "missing")["SecretID"])).json() is None
    assert [stack.get(f"/v1/acl/policy/{name}", token=secret).status
            for name in ["web", "anonymous", "missing", "web-2"]] == [200, 200, 404, 403]
    assert stack.put("/v1/acl/policy/web", {"Name": "web"}, token=secret).status == 403
    assert stack.delete("/v1/acl/policy/web", token=secret).status == 403


def test_a_token_has_a_policys_rights_only_while_it_exists(stack):
    secret = new_token(stack, "readers")["SecretID"]
    assert stack.get(DEFAULT, token=secret).status == 403

    put_policy(stack, "readers")
    assert stack.get(DEFAULT, token=secret).status == 200

    ok(stack.delete("/v1/acl/policy/readers"))
    assert stack.get(DEFAULT, token=secret).status == 403


def test_the_anonymous_policy_is_for_callers_without_a_token_only(stack):
    put_policy(stack, "anonymous")

    assert stack.get(DEFAULT, token=None).status == 200
    assert stack.get(DEFAULT, token=new_token(stack)["SecretID"]).status == 403


def test_rules_that_were_broken_by_hand_can_be_read(stack):
    put_policy(stack, "p")
    store_rules_unchecked(stack, "p", "{")
    policy = ok(stack.get("/v1/acl/policy/p")).json()

    assert (policy["Rules"], policy["RulesJSON"]) == ("{", None)


def test_reads_wait_for_their_own_policy(stack):
    put_policy(stack, "p")
    listing, one = park(stack, LIST), park(stack, "/v1/acl/policy/p")
    missing = park(stack, "/v1/acl/policy/q")

    put_policy(stack, "q")
    assert names_of(listing.answer()) == ["p", "q"]
    assert missing.answer().json()["Name"] == "q"
    assert still_waiting(stack, one)

    ok(stack.delete("/v1/acl/policy/p"))
    assert one.answer().status == 404


def test_a_clients_list_wakes_when_its_token_gains_a_policy(stack):
    put_policy(stack, "p")
    token = new_token(stack)
    waiter = park(stack, LIST, token=token["SecretID"])

    ok(stack.put("/v1/acl/token", {**token, "Policies": ["p"]}))
    assert names_of(waiter.answer()) == ["p"]
