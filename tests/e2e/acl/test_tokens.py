"""ACL tokens: the bootstrap, their routes, their expiry, and keeping their secrets."""
import re
import subprocess
from datetime import datetime, timedelta, timezone
from pathlib import Path
from urllib.parse import quote

import pytest

from acl_records import new_token, put_policy
from alloc_records import UNKNOWN
from bare_server import bare_server
from blocking_queries import park, still_waiting
from durations import SECOND
from polling import wait_until
from private_schema.access import expire_token, insert_tokens, prune_tokens
from private_schema.counter import counter_row
from replies import field, names_of, ok, one_fault, printed
from stack import run_allocd

BOOTSTRAP, LIST, SELF = "/v1/acl/bootstrap", "/v1/acl/tokens", "/v1/acl/token/self"
CLIENT = {"Type": "client", "Policies": ["readers"]}
CHOSEN = "2B778DD9-f5f1-6f29-b4b4-9a5fa948757a"


def path_of(token):
    return f"/v1/acl/token/{token['AccessorID']}"


def all_pages(stack, query):
    found, token = [], ""
    while token is not None:
        reply = stack.get(f"{LIST}?{query}&next_token={token}")
        found += names_of(reply)
        token = reply.headers["X-Nomad-NextToken"]
    return found


def test_the_cli_manages_a_token(stack, nomad):
    put_policy(stack, "readers")
    made = printed(nomad("acl", "token", "create", "-name=ci", "-policy=readers", "-ttl=1h"))
    accessor, secret = field(made, "Accessor ID"), field(made, "Secret ID")
    own = printed(nomad("acl", "token", "self", env={"NOMAD_TOKEN": secret}))
    assert (field(own, "Accessor ID"), field(own, "Policies")) == (accessor, "[readers]")

    printed(nomad("acl", "token", "update", "-name=deploy", "-policy=other", accessor))
    info = printed(nomad("acl", "token", "info", accessor))
    assert (field(info, "Name"), field(info, "Policies")) == ("deploy", "[other]")
    assert field(info, "Expiry Time") == field(made, "Expiry Time") != "<none>"
    assert secret not in info
    assert re.search(rf"deploy +client +false +{accessor} +false",
                     printed(nomad("acl", "token", "list")))

    printed(nomad("acl", "token", "delete", accessor))
    assert stack.get(SELF, token=secret).status == 403


def test_a_token_has_nomads_members(stack):
    reply = stack.put("/v1/acl/token", {"name": "é\"", "type": "client", "SecretID": CHOSEN,
                                        "policies": ["b", "a", "b", None]})
    token = ok(reply).json()
    made_up = {name: token[name] for name in ["AccessorID", "SecretID", "Hash", "CreateTime"]}

    assert token == {**made_up, "Name": "é\"", "Type": "client", "Policies": ["b", "a", "b", ""],
                     "Roles": None, "Global": False, "ExpirationTTL": "", "ExpirationTime": None,
                     "CreateIndex": reply.index, "ModifyIndex": reply.index}
    assert token["SecretID"] != CHOSEN
    assert stack.get(SELF, token=token["SecretID"]).json() == token
    assert stack.get(path_of(token)).json() == {**token, "SecretID": ""}
    del token["SecretID"], token["ExpirationTTL"]
    assert stack.get(LIST).json()[-1] == token


def test_without_a_token_self_is_the_anonymous_token(stack):
    token = ok(stack.get(SELF, token=None)).json()

    assert (token["AccessorID"], token["Policies"]) == ("anonymous", ["anonymous"])
    assert token.keys() == stack.get(SELF).json().keys()


def test_a_client_reads_its_own_token_and_changes_none(stack):
    own, other = new_token(stack), new_token(stack)
    secret = own["SecretID"]

    assert stack.get(path_of(own), token=secret).status == 200
    for reply in [stack.get(path_of(other), token=secret), stack.get(LIST, token=secret),
                  stack.put(path_of(own), {**own, "Type": "management", "Policies": None},
                            token=secret),
                  stack.delete(path_of(own), token=secret)]:
        assert (reply.status, reply.text) == (403, "Permission denied")


@pytest.mark.parametrize("members, fault", [
    ({"Type": ""}, "token type must be client or management"),
    ({"Policies": []}, "client token missing policies or roles"),
    ({"Type": "management"}, "management token cannot be associated with policies or roles"),
    ({"Name": "x" * 257}, "token name too long"),
    ({"Policies": ["p"] * 257}, "more than the limit of 256 policies"),
    ({"Policies": ["p", "p" * 129]}, "Policies[1] is longer than 128"),
    ({"ExpirationTTL": "59s"}, "expiration time cannot be less than 1m0s in the future (was 59s)"),
    ({"ExpirationTTL": "25h"},
     "expiration time cannot be more than 24h0m0s in the future (was 25h0m0s)"),
])
def test_an_invalid_token_is_refused_in_nomads_words(stack, members, fault):
    reply = stack.put("/v1/acl/token", {**CLIENT, **members})

    assert (reply.status, reply.text) == (400, one_fault("token 0 invalid", fault))
    assert len(names_of(stack.get(LIST))) == 1


@pytest.mark.parametrize("members, phrase", [
    ({"Roles": [{"Name": "ops"}]}, "cannot find role ops"),
    ({"ExpirationTTL": "1d"}, 'invalid duration "1d"'),
    ({"ExpirationTTL": True}, 'invalid duration "true"'),
    ({"ExpirationTTL": "-1h"}, "3 errors occurred:\n\t* token expiration TTL '-1h0m0s' should not"),
    ({"ExpirationTTL": 2 ** 63 - 1}, "cannot be more than 24h0m0s"),
    ({"ExpirationTime": "1970-01-01T00:00:00Z"}, "cannot be before create time"),
    ({"ExpirationTime": "1000-01-01T00:00:00Z"}, "cannot be before create time"),
    ({"ExpirationTime": "9999-01-01T00:00:00Z"}, "cannot be more than 24h0m0s"),
    ({"ExpirationTime": "tomorrow"}, "ExpirationTime: expected a time"),
    ({"Policies": "readers"}, "Policies: expected an array"),
    ({"AccessorID": UNKNOWN}, f"cannot find token {UNKNOWN}"),
    ({"AccessorID": "x"}, "UUID must be 36 characters"),
])
def test_other_mistakes_name_their_cause(stack, members, phrase):
    reply = stack.put("/v1/acl/token", {**CLIENT, **members})

    assert reply.status == 400 and phrase in reply.text


def test_a_token_may_reach_every_limit(stack):
    token = new_token(stack, *(f"{n:0128}" for n in range(256)), Name="x" * 256,
                      ExpirationTTL="24h")

    assert stack.get(SELF, token=token["SecretID"]).json() == token


@pytest.mark.parametrize("method, path, status, text", [
    ("GET", BOOTSTRAP, 405, "Invalid method"),
    ("GET", "/v1/acl/token", 405, "Invalid method"),
    ("DELETE", SELF, 405, "Invalid method"),
    ("GET", "/v1/acl/token/", 400, "Missing Token Accessor"),
    ("GET", "/v1/acl/token/x", 400, "acl token lookup failed: .*UUID must be 36 characters"),
    ("GET", f"/v1/acl/token/{UNKNOWN}", 404, "ACL token not found"),
    ("PUT", f"/v1/acl/token/{UNKNOWN}", 400, "ACL token accessor does not match request path"),
    ("DELETE", f"/v1/acl/token/{UNKNOWN}", 400, f"Cannot delete nonexistent tokens: {UNKNOWN}"),
])
def test_a_wrong_path_or_method(stack, method, path, status, text):
    reply = stack.request(method, path, CLIENT)

    assert reply.status == status and re.match(text, reply.text)


def test_an_update_changes_rights_at_once_and_keeps_the_secret(stack):
    token = new_token(stack)
    reply = stack.put(path_of(token), {**token, "Type": "management", "Policies": None})
    updated = ok(reply).json()

    assert updated == {**token, "Type": "management", "Policies": None, "SecretID": "",
                       "Hash": updated["Hash"], "ModifyIndex": reply.index}
    assert updated["Hash"] != token["Hash"]
    assert stack.get(LIST, token=token["SecretID"]).status == 200


@pytest.mark.parametrize("members, fault", [
    ({"Global": True}, "cannot toggle global mode"),
    ({"ExpirationTTL": ""}, "cannot update expiration TTL"),
    ({"ExpirationTime": "2100-01-01T00:00:00Z"}, "cannot update expiration time"),
])
def test_an_update_cannot_change_scope_or_expiry(stack, members, fault):
    token = new_token(stack, ExpirationTTL="1h")
    reply = stack.put(path_of(token), {**token, **members})

    assert (reply.status, reply.text) == (400, one_fault("token 0 invalid", fault))


def test_an_update_that_leaves_out_the_expiration_time_keeps_it(stack):
    token = new_token(stack, ExpirationTTL="1h")
    reply = ok(stack.put(path_of(token), {**token, "ExpirationTime": None}))

    assert reply.json()["ExpirationTime"] == token["ExpirationTime"]


@pytest.mark.parametrize("ttl", ["90m", 5400 * 10 ** 9, 5.4e12])
def test_a_ttl_is_text_or_nanoseconds(stack, ttl):
    token = new_token(stack, ExpirationTTL=ttl)
    start, end = (datetime.fromisoformat(token[name]) for name in ["CreateTime", "ExpirationTime"])

    assert (token["ExpirationTTL"], end - start) == ("1h30m0s", timedelta(minutes=90))


def test_an_expiration_time_may_have_any_offset_and_gos_zero_time_is_none(stack):
    end = datetime.now(timezone(timedelta(hours=-7))) + timedelta(hours=1)
    token = new_token(stack, ExpirationTime=end.isoformat())

    assert (datetime.fromisoformat(token["ExpirationTime"]), token["ExpirationTTL"]) == (end, "")
    assert new_token(stack, ExpirationTime="0001-01-01T00:00:00Z")["ExpirationTime"] is None


def test_the_bounds_are_settings_and_an_expired_token_is_refused(stack):
    with bare_server(stack, "--token-min-ttl=1s", "--token-max-ttl=48h") as bare:
        bare.token = ok(bare.put(BOOTSTRAP)).json()["SecretID"]
        long, short = (new_token(bare, ExpirationTTL=ttl) for ttl in ["48h", "1s"])
        assert bare.put("/v1/acl/token", {**CLIENT, "ExpirationTTL": "49h"}).status == 400

        wait_until(lambda: bare.get(SELF, token=short["SecretID"]).status == 403)
        assert bare.get(SELF, token=long["SecretID"]).status == 200


def test_bounds_that_cross_are_refused():
    done = run_allocd("serve", "--database", "host=/nonexistent", "--token-min-ttl", "25h")

    assert done.returncode != 0
    assert "token-min-ttl (25h) is longer than token-max-ttl (24h)" in done.stderr


def test_pruning_deletes_only_tokens_that_expired_an_hour_ago(stack):
    for name, minutes in [("old", 61), ("recent", 59), ("live", -5)]:
        expire_token(stack, new_token(stack, Name=name)["AccessorID"], -minutes * 60 * SECOND)

    prune_tokens(stack)
    assert names_of(stack.get(LIST)) == ["Bootstrap Token", "recent", "live"]

    counter = counter_row(stack)
    prune_tokens(stack)
    assert counter_row(stack) == counter


def test_the_list_pages_in_both_directions(stack):
    tokens = [new_token(stack, Name=name) for name in "abcd"]
    names = ["Bootstrap Token", *"abcd"]
    first = stack.get(f"{LIST}?per_page=2")

    assert first.headers["X-Nomad-NextToken"] == "{CreateIndex}.{AccessorID}".format(**tokens[1])
    assert all_pages(stack, "per_page=2") == names
    assert all_pages(stack, "per_page=2&reverse=true") == names[::-1]
    assert names_of(stack.get(f"{LIST}?prefix={tokens[2]['AccessorID'][:7]}")) == ["c"]
    assert names_of(stack.get(f"{LIST}?next_token=z")) == []
    assert names_of(stack.get(f"{LIST}?next_token=z&reverse=true")) == names[::-1]


@pytest.mark.parametrize("order", ["", "prefix=0000", "reverse=true", "prefix=0000&reverse=true"])
def test_a_long_list_has_each_token_once(stack, order):
    insert_tokens(stack, 1200)
    names = [str(n) for n in range(1, 1201)][::-1 if "reverse" in order else 1]
    sevens = quote('Name matches "7$"')

    assert [name for name in all_pages(stack, order) if name.isdigit()] == names
    assert all_pages(stack, f"{order}&per_page=70&filter={sevens}") == [
        name for name in names if name.endswith("7")]


def test_a_malformed_page_token_is_sought_through_a_long_list(stack):
    insert_tokens(stack, 1200)

    assert names_of(stack.get(f"{LIST}?next_token=z")) == []


def test_a_filter_sees_every_member_but_the_secret(stack):
    token = new_token(stack, "web", Name="a", ExpirationTTL="1h")
    new_token(stack, "db", Name="b")

    for text, names in [('Policies contains "db"', ["b"]),
                        ("ExpirationTTL == 3600000000000", ["a"]),
                        ('Type == "client" and Global == false', ["a", "b"]),
                        (f'SecretID == "{token["SecretID"]}"', []), ('SecretID != ""', [])]:
        assert names_of(stack.get(f"{LIST}?filter={quote(text)}")) == names, text
    assert stack.get(f"{LIST}?filter={quote('Secret == 1')}").status == 400


def test_reads_wait_for_their_own_token(stack):
    token = new_token(stack)
    listing, one = park(stack, LIST), park(stack, path_of(token))
    own = park(stack, SELF, token=token["SecretID"])

    new_token(stack, Name="other")
    assert "other" in names_of(listing.answer())
    assert still_waiting(stack, one, own)

    ok(stack.put(path_of(token), {**token, "Name": "renamed"}))
    assert one.answer().json()["Name"] == own.answer().json()["Name"] == "renamed"

    one, own = park(stack, path_of(token)), park(stack, SELF, token=token["SecretID"])
    ok(stack.delete(path_of(token)))
    assert (one.answer().status, own.answer().status) == (404, 403)


def test_no_secret_is_in_a_dump_or_a_log(stack):
    """PostgreSQL logs every statement with its parameters meanwhile."""
    stack.sql("ALTER SYSTEM SET log_statement = 'all'")
    stack.sql("SELECT pg_reload_conf()")
    try:
        wait_until(lambda: stack.sql("SHOW log_statement") == [("all",)])
        with bare_server(stack) as bare:
            bare.token = ok(bare.put(BOOTSTRAP, {"BootstrapSecret": CHOSEN})).json()["SecretID"]
            token = new_token(bare)
            ok(bare.put(path_of(token), {**token, "Name": "marker"}))
            ok(bare.get(SELF, token=token["SecretID"]))

            program = Path(bare.sql("SELECT setting FROM pg_config WHERE name = 'BINDIR'")[0][0])
            dump = subprocess.check_output([program / "pg_dump", bare.database], text=True)
            worker_log = bare.log()
    finally:
        stack.sql("ALTER SYSTEM RESET log_statement")
        stack.sql("SELECT pg_reload_conf()")
    statements = (stack.directory / "postgres.log").read_text()

    assert "marker" in dump and "marker" in statements
    for secret in [CHOSEN.lower(), token["SecretID"]]:
        assert secret not in (dump + statements + worker_log).lower()
