"""What is refused, and in which words."""
import json
import socket

import pytest

from alloc_records import RUNNING, UNKNOWN, load_samples
from replies import ok

ALLOC = f"/v1/allocation/{RUNNING}"


@pytest.mark.parametrize("request_line, status, text", [
    ("GET /v1/allocations?stale=x&per_page=x", 400,
     "Expect `true` or `false` for `stale` query string parameter"),
    ("GET /v1/allocations?per_page=x&wait=x", 400,
     "Expect a number for `per_page` query string parameter"),
    ("GET /v1/allocations?per_page=-1", 400, "`per_page`"),
    ("GET /v1/allocations?per_page=2147483648", 400, "`per_page`"),
    ("GET /v1/allocations?wait=5&index=x", 400, "Invalid wait time"),
    ("GET /v1/allocations?index=-1", 400, "Invalid index"),
    (f"GET {ALLOC}?index={2 ** 64}", 400, "Invalid index"),
    ("GET /v1/allocations?resources=x", 400, 'Failed to parse value of "resources" (x) as a bool'),
    ("GET /v1/allocations?region=mars", 400, "No path to region"),
    ("GET /v1/allocations?prefix=zz", 400, "Invalid UUID"),
    ("GET /v1/allocations?prefix=-----", 400, 'UUID should have maximum of 4 "-"; got 5'),
    (f"GET /v1/allocations?prefix={RUNNING}0", 400, "UUID have 36 characters; got 37"),
    (f"GET /v1/allocations?prefix={'0' * 33}", 400, "more than 32 digits"),
    ("GET /v1/allocations?namespace=prod%00x", 400, "%00"),
    ("GET /v1/allocations?namespace=%zz", 400, "hexadecimal"),
    ("GET /v1/allocations?namespace=%ff", 400, "not UTF-8"),
    ("GET /v1/allocation/%ff", 400, "not UTF-8"),
    pytest.param("GET /v1/allocations?" + "a&" * 101, 400, "limit of 100", id="parameters"),
    pytest.param("GET /v1/allocations?a=" + "a" * 33_000, 414, "32 KiB", id="long"),
    pytest.param("GET /v1/allocations?a=" + "a" * 60_000, 414, "32 KiB", id="longer"),
    ("GET /v1/allocation/", 400, "UUID must be 36 characters"),
    ("GET /v1/allocation/5a88a1f5", 400, "UUID must be 36 characters"),
    (f"GET /v1/allocation/{'z' * 36}", 400, "Invalid UUID"),
    ("GET /v1/allocation/5a/services", 400, "UUID must be 36 characters"),
    ("GET /v1/evaluation/5a", 400, "UUID must be 36 characters"),
    (f"GET /v1/evaluation/{UNKNOWN}", 404, "eval not found"),
    ("PUT /v1/allocation/5a/stop", 400, "UUID must be 36 characters"),
    (f"PUT /v1/allocation/{UNKNOWN}/stop", 404, "allocation not found"),
    (f"PUT {ALLOC}/stop?no_shutdown_delay=yes", 400, '"no_shutdown_delay" (yes)'),
    (f"PUT {ALLOC}/stop?reschedule=2", 400, '"reschedule" (2)'),
    (f"PUT {ALLOC}/stop?region=mars", 400, "No path to region"),
    (f"GET {ALLOC}/stop", 405, "Invalid method"),
    (f"DELETE {ALLOC}", 405, "Invalid method"),
    ("POST /v1/allocations", 405, "Invalid method"),
    ("OPTIONS /v1/allocations", 405, "Invalid method"),
    ("BREW /v1/allocations", 405, "Invalid method"),
    (f"GET {ALLOC}/x", 404, "resource not found"),
    (f"GET {ALLOC}/", 404, "resource not found"),
])
def test_a_mistake_gets_plain_text_and_has_no_effect(stack, request_line, status, text):
    load_samples(stack)
    before = stack.get("/v1/allocations").index
    reply = stack.request(*request_line.split())
    assert reply.status == status and text in reply.text
    assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
    assert stack.get("/v1/allocations").index == before


@pytest.mark.parametrize("path", ["/v1/allocations/", "/v1/nothing", "/", "//example.invalid/"])
def test_an_unknown_path_is_a_404_that_names_it(stack, path):
    reply = stack.get(path)
    assert (reply.status, reply.text) == (404, f'allocd does not support the path "{path}"')


def test_head_is_not_allowed(stack):
    assert stack.request("HEAD", "/v1/allocations").status == 405


@pytest.mark.parametrize("path, location", [
    ("/v1/allocation", "/v1/allocation/"), ("//v1///allocations?a=//", "/v1/allocations?a=//")])
def test_a_path_that_is_nearly_right_is_redirected(stack, path, location):
    reply = stack.get(path)
    assert (reply.status, reply.headers["Location"]) == (307, location)


def test_input_just_under_the_limits_is_served(stack):
    load_samples(stack)
    assert stack.get("/v1/allocations?a=".ljust(32 << 10, "a")).status == 200
    body = json.dumps({"Allocs": {RUNNING: {"Migrate": True}}}).ljust(8 << 20)
    assert stack.put("/v1/allocations/desired-transition", body).status == 200
    reply = stack.put("/v1/allocations/desired-transition", body + " ")
    assert reply.status == 413 and "8 MiB" in reply.text


@pytest.mark.parametrize("token", [UNKNOWN, "not a token"])
@pytest.mark.parametrize("request_line", [
    "GET /v1/allocations", f"GET {ALLOC}", f"GET {ALLOC}/services", f"PUT {ALLOC}/stop",
    "PUT /v1/allocations/desired-transition"])
def test_a_request_with_a_bad_token_is_denied(stack, request_line, token):
    load_samples(stack)
    reply = stack.request(*request_line.split(), token=token)
    assert (reply.status, reply.text) == (403, "Permission denied")
    assert ok(stack.get("/v1/evaluations?namespace=*")).json() == []


def test_where_a_token_may_stand(stack):
    def status(*headers, query=""):
        with socket.create_connection(("127.0.0.1", stack.port)) as link:
            link.sendall("\r\n".join([f"GET /v1/allocations?{query} HTTP/1.0", *headers, "", ""])
                         .encode())
            return int(link.makefile().readline().split()[1])

    good, bad = stack.token, UNKNOWN
    assert status(f"Authorization: bEARER {good}") == 200
    assert status(f"X-Nomad-Token: {good}", f"Authorization: Bearer {bad}") == 200
    assert status(f"X-Nomad-Token: {bad}", f"Authorization: Bearer {good}") == 403
    assert status(f"X-Nomad-Token: {good}", f"X-Nomad-Token: {bad}") == 200
    assert status(f"X-Nomad-Token: {good}, {bad}") == 200
    assert status(f"X-Nomad-Token: {bad}, {good}") == 403
    assert status(f"Authorization: Basic {good}") == 403
    assert status(query=f"token={good}") == 403
