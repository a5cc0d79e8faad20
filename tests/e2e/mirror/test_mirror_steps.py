"""The mirror writes in bounded steps, and its place in the stream follows what is stored."""
import json

import pytest

from alloc_records import allocation, services_of
from import_samples import listed
from mirror_process import Mirror
from nomad_stand_in import TOKEN, copy_once, nomad_stand_in
from polling import wait_until
from private_schema.counter import STEP_ROWS
from private_schema.ingest import (deletions_of_each_step, mirror_cursor,
                                   one_step_a_connection, rows_of_each_step)

BULK = "x" * 400_000


@pytest.fixture
def stand_in(module_stack):
    module_stack.empty()
    with nomad_stand_in() as server:
        yield server


def services(count):
    service = {**services_of(allocation()["ID"])[0], "Namespace": "default", "ServiceName": "web"}
    return [{**service, "ID": str(n)} for n in range(count)]


def test_a_copy_goes_in_steps(module_stack, stand_in):
    allocs = [allocation(Extra=BULK) for _ in range(4)]
    stand_in.replies |= {f"/v1/allocation/{each['ID']}": each for each in allocs} | {
        "/v1/allocations": [{"ID": each["ID"], "Namespace": "default"} for each in allocs],
        "/v1/namespaces": [{"Name": f"n{n}"} for n in range(STEP_ROWS + 2)],
        "/v1/services": [{"Namespace": "default", "Services": [{"ServiceName": "web"}]}],
        "/v1/service/web": services(STEP_ROWS + 1)}
    copy_once(module_stack, stand_in)
    assert rows_of_each_step(module_stack, "allocs") == [2, 2]
    assert rows_of_each_step(module_stack, "services") == [STEP_ROWS, 1]
    assert rows_of_each_step(module_stack, "namespaces") == [STEP_ROWS, 2, 1]


def having(allocs=(), services=(), namespaces=()):
    return {f"/v1/allocation/{each['ID']}": each for each in allocs} | {
        "/v1/allocations": [{"ID": each["ID"], "Namespace": "default"} for each in allocs],
        "/v1/namespaces": [{"Name": name} for name in ("default", *namespaces)],
        "/v1/services": [{"Namespace": "default", "Services": [{"ServiceName": "web"}]}],
        "/v1/service/web": list(services)}


@pytest.mark.parametrize("table, records, steps", [
    ("allocs", [allocation() for _ in range(STEP_ROWS + 1)], [STEP_ROWS, 1]),
    ("allocs", [allocation(Extra=BULK) for _ in range(4)], [3, 1]),
    ("services", services(STEP_ROWS + 1), [STEP_ROWS, 1]),
    ("namespaces", "ab", [1, 1]),
], ids=["allocations", "large allocations", "services", "namespaces"])
def test_what_nomad_lacks_is_dropped_in_steps(module_stack, stand_in, table, records, steps):
    stand_in.index = 1000
    stand_in.replies |= having(**{table: records})
    copy_once(module_stack, stand_in)
    stand_in.index += 1
    stand_in.replies |= having()
    with deletions_of_each_step(module_stack, table) as deleted:
        copy_once(module_stack, stand_in)
        assert deleted() == steps


def test_the_cursor_waits_for_the_last_step_of_a_batch(module_stack, stand_in, tmp_path):
    allocs = [allocation(50, Extra=BULK) for _ in range(3)]
    copy_once(module_stack, stand_in)
    stand_in.replies["/v1/event/stream"] = json.dumps({"Index": 50, "Events": [
        {"Topic": "Allocation", "Type": "AllocationUpdated", "Index": 50,
         "Payload": {"Allocation": each}} for each in allocs]}) + "\n"
    mirror = None
    try:
        with one_step_a_connection(module_stack):
            mirror = Mirror(module_stack, stand_in.address, TOKEN, tmp_path / "log")
            mirror.await_log("interrupted")
            assert (len(listed(module_stack)), mirror_cursor(module_stack)) == (2, 0)
        wait_until(lambda: mirror_cursor(module_stack) == 50, what="the cursor to pass the batch")
        # Nomad's list lacks them, so a comparison may have taken them for collected by now.
        assert len(module_stack.get("/v1/allocations?collected=true").json()) == 3
    finally:
        if mirror:
            mirror.close()
