"""Variables, by the stock CLI and by HTTP."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from acl_records import client, put_namespace
from blocking_queries import Waiter, park, still_waiting
from identities import put_variable
from replies import ok, printed


def holder(stack, path, *uses):
    return client(stack, f'''namespace "default" {{
        variables {{ path "{path}" {{ capabilities = {json.dumps(uses)} }} }} }}''').secret


def listed(stack, query="", **options):
    return [each["Path"] for each in ok(stack.get("/v1/vars" + query, **options)).json()]


def test_the_cli_puts_gets_lists_and_purges_with_check_and_set(stack, nomad):
    def get():
        return json.loads(printed(nomad("var", "get", "-out=json", "app/db")))

    printed(nomad("var", "put", "app/db", "user=a b", "password=#$\"x\""))
    printed(nomad("var", "put", "other", "a=1"))
    first = get()
    assert first["Items"] == {"user": "a b", "password": '#$"x"'}
    assert printed(nomad("var", "list", "-out=terse", "app")).split() == ["app/db"]

    check = f"-check-index={first['ModifyIndex']}"
    assert "conflict" in nomad("var", "put", "app/db", "user=b").stderr.lower()
    printed(nomad("var", "put", check, "app/db", "user=c"))
    assert nomad("var", "put", check, "app/db", "user=d").returncode == 1
    assert nomad("var", "purge", check, "app/db").returncode == 1
    assert (get()["Items"], get()["CreateIndex"]) == ({"user": "c"}, first["CreateIndex"])

    printed(nomad("var", "purge", f"-check-index={get()['ModifyIndex']}", "app/db"))
    assert "not found" in nomad("var", "get", "app/db").stderr.lower()
    put_namespace(stack, "prod")
    printed(nomad("var", "put", "-namespace=prod", "app/db", "a=1"))
    assert (listed(stack), listed(stack, "?namespace=prod")) == (["other"], ["app/db"])


def test_of_racing_writers_with_one_index_one_wins(stack):
    with ThreadPoolExecutor(6) as pool:
        replies = pool.map(lambda n: stack.put("/v1/var/a?cas=0", {"Items": {"n": n}}), "123456")
        assert sorted(each.status for each in replies) == [200] + [409] * 5


@pytest.mark.parametrize("use, statuses", [
    ("list", [403, 403, 403]), ("read", [200, 403, 403]), ("write", [403, 200, 403]),
    ("destroy", [403, 403, 204])])
def test_each_use_needs_its_capability_on_the_path(stack, use, statuses):
    put_namespace(stack, "prod")
    token, body = holder(stack, "app/*", use), {"Items": {"a": "2"}}
    for path, expected in [("app/db", statuses), ("apple", [403] * 3),
                           ("app/db?namespace=prod", [403] * 3)]:
        ok(stack.put(f"/v1/var/{path}", body))
        assert [stack.get(f"/v1/var/{path}", token=token).status,
                stack.put(f"/v1/var/{path}", body, token=token).status,
                stack.delete(f"/v1/var/{path}", token=token).status] == expected


def test_a_namespace_in_the_body_needs_rights_of_its_own(stack):
    put_namespace(stack, "prod")
    body = {"Namespace": "prod", "Items": {"a": "1"}}
    assert stack.put("/v1/var/a", body, token=holder(stack, "*", "write")).status == 403


def test_a_conflict_shows_no_items_to_one_who_may_not_read(stack):
    put_variable(stack, "a", key="planted")
    token = holder(stack, "a", "write", "destroy")
    for reply in [stack.put("/v1/var/a?cas=0", {"Items": {"b": "1"}}, token=token),
                  stack.delete("/v1/var/a?cas=1", token=token)]:
        assert reply.status == 409 and "planted" not in reply.text


def test_pages_and_filters_show_only_what_may_be_listed(stack):
    for path in ["a/open", "b/hidden", "c/hidden", "d/open", "e/hidden"]:
        put_variable(stack, path, key="planted")
    token = holder(stack, "*/open", "list")
    first = ok(stack.get("/v1/vars?per_page=1", token=token))
    assert first.headers["X-Nomad-NextToken"] == "default.d/open" and "planted" not in first.text
    last = ok(stack.get("/v1/vars?per_page=1&next_token=default.d/open", token=token))
    assert last.json()[0]["Path"] == "d/open" and "X-Nomad-NextToken" not in last.headers
    assert listed(stack, "?filter=Path+contains+hidden", token=token) == []
    assert listed(stack, "?reverse=true", token=token) == ["d/open", "a/open"]
    assert stack.get("/v1/vars", token=None).status == 403


def test_a_wait_ends_when_its_own_variable_comes_changes_or_goes(stack):
    waiter, listing = park(stack, "/v1/var/a"), park(stack, "/v1/vars")
    put_variable(stack, "a", n="1")
    assert waiter.answer().json()["Items"] == {"n": "1"} and len(listing.answer().json()) == 1
    waiter = Waiter(stack, "/v1/var/a")
    put_variable(stack, "b", n="1")
    assert still_waiting(stack, waiter)
    put_variable(stack, "a", n="2")
    assert waiter.answer().json()["Items"] == {"n": "2"}
    waiter = park(stack, "/v1/var/a")
    assert stack.delete("/v1/var/a").status == 204
    assert waiter.answer().status == 404


def test_items_come_back_as_they_were_written(stack):
    items = {"": "", "nul": "a\0b", "é\n": "\U0001f600\\\"${x}", "long": "x" * 65000}
    put_variable(stack, "a", **items)
    assert stack.get("/v1/var/a").json()["Items"] == items
    assert ok(stack.put("/v1/var/a", {"Items": {"a": None}})).json()["Items"] == {"a": ""}


def test_bad_variables_are_400_and_the_reply_holds_no_value(stack):
    good = {"Items": {"a": "planted"}}
    for path, body in [("a.b", good), ("x" * 129, good), ("nomad", good), ("nomad/other", good),
                       ("a?cas=x", good), ("a?lock-acquire", good), ("a?namespace=absent", good),
                       ("a?namespace=*", good), ("a", {}), ("a", {"Items": {"a": ["planted"]}}),
                       ("a", {"Items": "planted"}), ("a", '{"Items": {"a": "planted'),
                       ("a", {"Items": {"a": "planted" * 10000}})]:
        reply = stack.put(f"/v1/var/{path}", body)
        assert reply.status == 400 and "planted" not in reply.text, (path, reply.text)
    assert listed(stack, "?namespace=*") == []
