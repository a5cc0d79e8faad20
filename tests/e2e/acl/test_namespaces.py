"""The routes of namespaces."""
import json
import re

import pytest

from acl_records import new_token, put_namespace, put_policy
from alloc_records import allocation, load, services_of
from blocking_queries import park, still_waiting
from private_schema.allocs import count_stored_services
from replies import ids_of, names_of, ok, one_fault, printed

LIST, PROD = "/v1/namespaces", "/v1/namespace/prod"
BLANK = {"Capabilities": None, "ConsulConfiguration": None, "Description": "", "Meta": None,
         "NodePoolConfiguration": None, "Quota": "", "VaultConfiguration": None}


def content(reply):
    return {name: value for name, value in ok(reply).json().items()
            if name not in ["CreateIndex", "ModifyIndex", "Hash"]}


def test_the_cli_manages_a_namespace(nomad, tmp_path):
    (tmp_path / "prod.hcl").write_text(
        'name = "prod"\nmeta { team = "web" }\ncapabilities { enabled_task_drivers = ["exec"] }\n')
    printed(nomad("namespace", "apply", tmp_path / "prod.hcl"))
    printed(nomad("namespace", "apply", "-description=Live", "prod"))

    assert re.search("default +Default shared namespace\nprod +Live",
                     printed(nomad("namespace", "list")))
    status = printed(nomad("namespace", "status", "pro"))
    assert "team = web" in status and re.search("Drivers += exec", status)
    assert json.loads(printed(nomad("namespace", "inspect", "prod")))["Meta"] == {"team": "web"}

    printed(nomad("namespace", "delete", "prod"))
    assert "prod" not in printed(nomad("namespace", "list"))


def test_a_namespace_has_nomads_members_and_is_replaced_whole(stack):
    made = put_namespace(stack, "prod", description="é", Meta={"a": None, "b": "c"}, Unknown=1,
                         Capabilities={"EnabledTaskDrivers": []})
    first = stack.get(PROD)
    assert content(first) == {
        **BLANK, "Name": "prod", "Description": "é", "Meta": {"a": "", "b": "c"},
        "Capabilities": {"DisabledNetworkModes": None, "DisabledTaskDrivers": None,
                         "EnabledNetworkModes": None, "EnabledTaskDrivers": []}}
    assert stack.get(LIST).json()[1] == first.json()

    replaced = ok(stack.post(PROD, {"Name": "prod"}))
    second = stack.get(PROD)
    assert content(second) == {**BLANK, "Name": "prod"}
    assert (second.json()["CreateIndex"], second.index) == (made.index, replaced.index)
    assert second.json()["Hash"] != first.json()["Hash"]


def test_an_imported_namespace_reads_like_any_other(stack):
    load(stack, [allocation(Namespace="prod")])
    imported = stack.get(PROD)
    put_namespace(stack, "prod")

    assert content(imported) == {**BLANK, "Name": "prod"}
    assert imported.json()["Hash"] == stack.get(PROD).json()["Hash"]


@pytest.mark.parametrize("members, fault", [
    ({"Name": ""}, 'invalid name "". Must match regex ^[a-zA-Z0-9-]{1,128}$'),
    ({"Name": "*"}, 'invalid name "*". Must match regex ^[a-zA-Z0-9-]{1,128}$'),
    ({"Description": "x" * 257}, "description longer than 256"),
    ({"Meta": {"k": "x" * 65536}}, "Meta is larger than the limit of 64 KiB"),
    ({"Capabilities": {"EnabledTaskDrivers": ["x"] * 20000}},
     "Capabilities is larger than the limit of 64 KiB"),
    ({"NodePoolConfiguration": {}},
     "invalid node pool configuration: Node Pools Governance is unlicensed."),
    ({"VaultConfiguration": {}}, "invalid vault configuration: Multi-Cluster Vault is unlicensed."),
    ({"ConsulConfiguration": {}},
     "invalid consul configuration: Multi-Cluster Consul is unlicensed."),
])
def test_an_invalid_namespace_is_refused_in_nomads_words(stack, members, fault):
    body = {"Name": "prod", **members}
    reply = stack.put("/v1/namespace", body)

    assert (reply.status, reply.text) == (400,
                                          one_fault(f'Invalid namespace "{body["Name"]}"', fault))
    assert names_of(stack.get(LIST)) == ["default"]


@pytest.mark.parametrize("method, path, status, text", [
    ("GET", PROD, 404, "Namespace not found"),
    ("DELETE", PROD, 404, "namespace not found"),
    ("DELETE", "/v1/namespace/default", 400, "can not delete default namespace"),
    ("PUT", PROD, 400, 'namespace "prod" using non-existent quota "q"'),
    ("PUT", "/v1/namespace/other", 400, "Namespace name does not match request path"),
    ("PUT", "/v1/namespace/", 400, "Missing Namespace Name"),
    ("GET", "/v1/namespace", 405, "Invalid method"),
    ("PUT", LIST, 405, "Invalid method"),
])
def test_other_refusals(stack, method, path, status, text):
    reply = stack.request(method, path, {"Name": "prod", "Quota": "q"})

    assert (reply.status, reply.text) == (status, text)


def test_a_caller_sees_only_the_namespaces_in_which_it_has_a_right(stack):
    for name in ["prod", "prod-eu", "prod-us", "test"]:
        put_namespace(stack, name)
    put_policy(stack, "p", 'namespace "prod*" { policy = "write" }\n'
                           'namespace "prod-eu" { policy = "deny" }')
    secret = new_token(stack, "p")["SecretID"]

    assert names_of(stack.get(LIST, token=secret)) == ["prod", "prod-us"]
    assert names_of(stack.get(f"{LIST}?prefix=prod-")) == ["prod-eu", "prod-us"]
    assert names_of(stack.get(LIST, token=None)) == []
    assert [stack.get(f"/v1/namespace/{name}", token=secret).status
            for name in ["prod", "prod-x", "prod-eu", "test", "x"]] == [200, 404, 403, 403, 403]
    assert stack.put(PROD, {"Name": "prod"}, token=secret).status == 403
    assert stack.delete(PROD, token=secret).status == 403


@pytest.mark.parametrize("status", ["pending", "running", "unknown"])
def test_an_unfinished_allocation_keeps_its_namespace(stack, status):
    [alloc] = load(stack, [allocation(Namespace="prod", ClientStatus=status, DesiredStatus="stop")])
    reply = stack.delete(PROD)

    assert (reply.status, reply.text) == (
        409, 'namespace "prod" has non-terminal jobs in regions: [global]: '
             f'allocation {alloc["ID"]} has not finished')
    assert stack.get(PROD).status == 200


def test_finished_records_outlive_their_namespace(stack):
    alloc = allocation(Namespace="prod", ClientStatus="complete")
    load(stack, [alloc, *services_of(alloc["ID"])])
    stop = f"/v1/allocation/{alloc['ID']}/stop"
    evaluation = ok(stack.put(stop)).json()["EvalID"]

    ok(stack.delete(PROD))
    assert names_of(stack.get(LIST)) == ["default"]
    assert ids_of(stack.get("/v1/allocations?namespace=prod")) == [alloc["ID"]]
    assert count_stored_services(stack) > 0
    ok(stack.get(f"/v1/evaluation/{evaluation}"))
    ok(stack.put(stop))

    load(stack, [allocation(Namespace="prod")])
    ok(stack.get(PROD))


def test_reads_wait_for_their_own_namespace(stack):
    put_namespace(stack, "test")
    listing, missing = park(stack, LIST), park(stack, PROD)
    one = park(stack, "/v1/namespace/test")

    load(stack, [allocation(Namespace="prod")])
    assert names_of(listing.answer()) == ["default", "prod", "test"]
    assert missing.answer().status == 200
    assert still_waiting(stack, one)

    ok(stack.delete("/v1/namespace/test"))
    assert one.answer().status == 404
