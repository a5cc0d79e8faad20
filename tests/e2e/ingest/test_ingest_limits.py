"""What one record of Nomad's may cost import, the mirror and a worker, and that it stops no other.
A real Nomad sends no such records, so a stand-in does."""
import json
import uuid

import pytest

from alloc_records import allocation, new_id, services_of
from mirror_process import Mirror, held
from nomad_stand_in import TOKEN, copy_once, nomad_stand_in
from polling import wait_until

MIB = 1 << 20
TOO_MANY = "too many values: they need more than the limit of 128 MiB"


def crowded(objects, **members):
    return allocation(Extra=[{}] * objects, **members)


def line_of(*allocs):
    return json.dumps({"Index": 50, "Events": [
        {"Topic": "Allocation", "Type": "AllocationUpdated", "Index": 50,
         "Payload": {"Allocation": each}} for each in allocs]}) + "\n"


@pytest.fixture
def stand_in(module_stack):
    module_stack.empty()
    with nomad_stand_in() as server:
        yield server


def test_a_record_may_have_values_up_to_the_limit(stack):
    assert stack.run("import", "-", input=json.dumps(crowded(160_000))).returncode == 0
    done = stack.run("import", "-", input=json.dumps([allocation(), crowded(170_000)]))
    assert done.returncode == 1 and "(record 2): " in done.stderr and TOO_MANY in done.stderr
    assert len(held(stack)) == 1


def test_the_limit_is_for_each_event_of_a_line(stack):
    done = stack.run("import", "-", input=line_of(*(crowded(60_000) for _ in range(3))))
    assert "3 added" in done.stdout, done.stderr
    done = stack.run("import", "-", input=line_of(allocation(), crowded(170_000)))
    assert done.returncode == 1 and TOO_MANY in done.stderr


def test_no_odd_record_stops_the_copy(module_stack, stand_in):
    good, last = allocation(), crowded(160_000)
    odd = [crowded(170_000), allocation(Name="x" * 64 * MIB), allocation(Name=1), "{", 500]
    replies = {each["ID"] if isinstance(each, dict) else new_id(): each
               for each in [good, *odd, last]}
    service = {**services_of(good["ID"])[0], "Namespace": "default"}
    stand_in.replies |= {f"/v1/allocation/{id}": reply for id, reply in replies.items()} | {
        "/v1/namespaces": [{"Name": "default"}, {}],
        "/v1/allocations": [{"ID": "nonsense"}, crowded(170_000), *({"ID": id} for id in replies)],
        "/v1/services": [{"Namespace": "default",
                          "Services": [{"ServiceName": "a/b"}, {"ServiceName": "web"}]}],
        "/v1/service/a%2Fb": 405, "/v1/service/web": [service]}
    done = copy_once(module_stack, stand_in)
    assert held(module_stack) == {good["ID"], last["ID"]}
    assert module_stack.sql("SELECT id FROM allocd.services") == [(service["ID"],)]
    for cause in TOO_MANY, "the limit is 65536 KiB", "Name: expected a string":
        assert cause in done.stderr


def test_no_odd_line_stops_the_stream(module_stack, stand_in, tmp_path):
    first, last = allocation(), allocation()
    stand_in.replies["/v1/event/stream"] = "".join([
        line_of(allocation(Name="x" * 64 * MIB)), line_of(crowded(170_000), first), "junk\n",
        line_of(last)])
    mirror = Mirror(module_stack, stand_in.address, TOKEN, tmp_path / "log")
    try:
        seen = "SELECT alloc_id::text FROM allocd.allocation_history"
        wait_until(lambda: set(module_stack.sql(seen)) == {(first["ID"],), (last["ID"],)},
                   what="both good events")
        assert "over the limit of 64 MiB" in mirror.log() and TOO_MANY in mirror.log()
        assert "not mirroring" not in mirror.log()
    finally:
        mirror.close()


def test_a_worker_limits_what_nomad_says_of_a_token(module_stack, stand_in):
    def ask(*policies, **members):
        stand_in.replies["/v1/acl/token/self"] = {"AccessorID": new_id(), "Type": "management",
                                                  "Policies": policies, **members}
        return module_stack.get("/v1/allocations?collected=true", token=str(uuid.uuid4()))

    copy_once(module_stack, stand_in)
    wait_until(lambda: ask(Extra=[{}] * 20_000).status == 200)
    assert ask(Extra="x" * (4 * MIB - 200)).status == 200
    stand_in.replies |= {f"/v1/acl/policy/{name}": {"Rules": "#" * 3 * MIB} for name in "ab"}
    for reply, cause in [(ask(Extra=[{}] * 21_000), "the limit of 16 MiB"),
                         (ask(Extra="x" * 4 * MIB), "Nomad's is over the limit of 4 MiB"),
                         (ask("a", "b"), "its policies are over the limit of 4 MiB")]:
        assert reply.status == 503 and cause in reply.text
