"""An allocation's members are stored in several columns, and come back as they were given."""
import pytest

from alloc_records import RUNNING, allocation, load, sample
from private_schema.allocs import amend_alloc, delete_alloc
from replies import ok

LARGE = ("TaskStates", "AllocatedResources", "Metrics", "Resources", "SharedResources",
         "TaskResources")


def running():
    return next(each for each in sample("allocations.json") if each["ID"] == RUNNING)


def get(stack, record):
    return ok(stack.get(f"/v1/allocation/{record['ID']}?namespace=*")).json()


def large_members(record):
    return {name: record[name] for name in LARGE if name in record}


@pytest.mark.parametrize("name", LARGE)
def test_a_write_of_one_large_member_keeps_the_others(stack, name):
    record, = load(stack, [running()])
    before = large_members(get(stack, record))
    assert set(before) == set(LARGE)
    ok(stack.put(f"/v1/allocation/{record['ID']}/stop"))
    assert large_members(get(stack, record)) == before
    amend_alloc(stack, record["ID"], **{name: None})
    assert large_members(get(stack, record)) == {**before, name: None}


def test_a_member_that_was_not_given_stays_absent(stack):
    record = allocation(1)
    for name in "TaskStates", "SharedResources":
        record.pop(name, None)
    load(stack, [record])
    ok(stack.put(f"/v1/allocation/{record['ID']}/stop"))
    assert not {"TaskStates", "SharedResources"} & set(get(stack, record))
    assert ok(stack.get("/v1/allocations")).json()[0]["TaskStates"] is None


def test_a_collected_allocation_is_listed_as_it_was(stack):
    record, = load(stack, [running()])
    listing = "/v1/allocations?namespace=*&resources=true"
    before = ok(stack.get(listing)).json()
    delete_alloc(stack, record["ID"])
    # A worker has kept the stub only in the form in which it was asked for.
    assert ok(stack.get(f"{listing}&collected=true&task_states=false")).json() == [
        {**before[0], "TaskStates": None}]
