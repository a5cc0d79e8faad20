"""What a request's body may cost, and who gets it parsed at all."""
import http.client
import json
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import costly_bodies as costly
from acl_records import READ_DEFAULT, client
from alloc_records import RUNNING, load_samples, new_id
from costly_bodies import MIB, TRANSITIONS, VALIDATE
from fake_node import add_node
from job_specs import job
from polling import wait_until
from private_schema.access import lock_tokens
from private_schema.nodes import node_address
from replies import ok

SIGNAL = f"/v1/client/allocation/{RUNNING}/signal"


def test_each_route_has_a_limit_that_fits_it(stack):
    for method, path, limit, words in [
            ("PUT", "/v1/acl/bootstrap", 64 << 10, "64 KiB"), ("PUT", SIGNAL, 64 << 10, "64 KiB"),
            ("POST", "/v1/search", 64 << 10, "64 KiB"), ("PUT", "/v1/var/a", MIB, "1 MiB"),
            ("PUT", "/v1/namespace", MIB, "1 MiB"), ("PUT", "/v1/job/a/dispatch", MIB, "1 MiB"),
            ("GET", "/v1/allocations", 64 << 10, "64 KiB")]:
        assert stack.request(method, path, "{}".ljust(limit)).status != 413
        refused = stack.request(method, path, "{}".ljust(limit + 1), token=None)
        assert refused.status == 413 and words in refused.text, path


def test_a_chunked_body_has_the_same_limit(stack):
    def search(size):
        with closing(socket.create_connection(("127.0.0.1", stack.port), 30)) as link:
            body = '{"Context":"jobs"}'.ljust(size)
            link.sendall(f"PUT /v1/search HTTP/1.1\r\nHost: a\r\nX-Nomad-Token: {stack.token}\r\n"
                         f"Transfer-Encoding: chunked\r\n\r\n"
                         f"{size:x}\r\n{body}\r\n0\r\n\r\n".encode())
            return int(link.recv(12).split()[1])
    assert (search(64 << 10), search(65 << 10)) == (200, 413)


def test_a_route_that_allocd_lacks_says_so_whatever_the_body(stack):
    assert "does not support" in stack.put("/v1/job/a/plan", "{}".ljust(2 * MIB)).text


def test_too_many_values_are_refused_whatever_their_shape(stack):
    for name, body in costly.crowds(3 * MIB).items():
        refused = stack.put(VALIDATE, body)
        assert refused.status == 413 and "too many values" in refused.text, name


def test_values_count_with_the_members_that_they_leave_out(stack):
    refused = add_node(stack).put("/updates", costly.repeated("null", MIB, "Allocs"))
    assert refused.status == 413 and "leaves out" in refused.text


def test_a_job_counts_with_its_defaults(stack):
    for name, body in costly.swelling_jobs().items():
        refused = stack.put("/v1/jobs", body)
        assert refused.status == 413 and "with its defaults" in refused.text, name


def test_a_policy_has_a_limit_on_values(stack):
    refused = stack.put("/v1/acl/policy/large", costly.policy("a = [" + "1," * 500_000 + "]"))
    assert refused.status == 400 and "200000 names and values" in refused.text


def test_an_error_lists_only_the_first_faults(stack):
    refused = stack.put("/v1/jobs", {"Job": {"ID": "j", "TaskGroups": [None] * 50_000}})
    assert "50001 errors" in refused.text and refused.text.count("\t* ") == 101


def test_the_largest_jobs_and_policies_are_served(stack):
    for name, body in costly.largest_jobs().items():
        assert ok(stack.put(VALIDATE, body)).json()["Error"] == "", name
    ok(stack.put("/v1/acl/policy/large", costly.largest_policy()))
    assert len(ok(stack.get("/v1/acl/policy/large")).json()["RulesJSON"]["Namespaces"]) == 26_500


def test_the_largest_batches_are_served(stack):
    node, updates = costly.most_updates(stack)
    ok(node.put("/updates", updates))

    # The last evaluation is at fault, so all the rest was read, and nothing need be written.
    body = json.loads(costly.most_transitions([new_id() for _ in range(10_000)]))
    body["Evals"][-1]["Status"] = "unheard-of"
    assert stack.put(TRANSITIONS, body).text.startswith("Evals[9999]: Status")


def test_a_caller_without_the_right_is_refused_before_the_body_is_parsed(stack):
    load_samples(stack)
    crowd = costly.repeated("{}", 2 * MIB)
    reader = client(stack, READ_DEFAULT).secret
    assert stack.put(VALIDATE, crowd, token=reader).status == 413
    for member in ['"Namespace":"prod"',
                   '"job":{"x":[{"Namespace":"default"}],"NAMESPACE":"prod"}']:
        assert stack.put(VALIDATE, f"{crowd[:-1]},{member}}}", token=reader).status == 403
    assert stack.put(VALIDATE, {"Job": job(Namespace="default")}, token=reader).status == 200
    assert "already done" in stack.put("/v1/acl/bootstrap", "not JSON", token=None).text


def test_bodies_wait_in_nginx_for_room_and_nobody_is_refused_for_a_strangers(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "1m"})
    [worker] = stack.pids("worker")

    def bytes_read():
        return int(Path(f"/proc/{worker}/io").read_text().split()[1])

    def send(path, body, token):
        link = http.client.HTTPConnection("127.0.0.1", stack.port, timeout=60)
        cleanup.callback(link.close)
        link.request("PUT", path, body, {"X-Nomad-Token": token})
        return link

    body = b'{"Job":{}}'.ljust(8 * MIB)
    before = bytes_read()
    with ExitStack() as cleanup, closing(stack.connect()) as holder:
        lock_tokens(holder)
        strangers = [send(VALIDATE, body, new_id()) for _ in range(14)]
        wait_until(lambda: bytes_read() - before >= 48 * MIB)
        strangers.pop().close()
        large = send(VALIDATE, body, stack.token)
        small = send("/v1/search", '{"Context":"jobs"}'.ljust(64 << 10), stack.token)
        wait_until(lambda: stack.sql("SELECT count(*) FROM pg_locks WHERE NOT granted")[0][0] > 1)
        assert bytes_read() - before < 50 * MIB
        holder.rollback()
        assert (large.getresponse().status, small.getresponse().status) == (200, 200)
        assert {each.getresponse().status for each in strangers} == {403}


def test_an_agent_refuses_a_body_before_it_comes(stack, agent):
    address = node_address(stack)
    for header in "Content-Length: 1000000000", "Transfer-Encoding: chunked":
        with closing(socket.create_connection(("127.0.0.1", address.split(":")[-1]), 30)) as link:
            link.sendall(f"PUT {SIGNAL} HTTP/1.1\r\nHost: a\r\n{header}\r\n\r\n".encode())
            assert link.recv(12) == b"HTTP/1.1 413"
