"""GET /v1/allocations."""
import random

import pytest

from alloc_records import RUNNING, allocation, load, load_samples, sample
from private_schema.allocs import delete_alloc, insert_bare_allocs
from private_schema.counter import last_index
from private_schema.query_plans import (allocs_read_for_page, allocs_read_to_follow_order,
                                        analyze_allocs)
from replies import ids_of

NEXT = "X-Nomad-NextToken"


def in_order(records):
    return [each["ID"] for each in sorted(records, key=lambda a: (a["CreateIndex"], a["ID"]))]


def walk(stack, query, size):
    found, token = [], ""
    for _ in range(100):
        page = stack.get(f"/v1/allocations?{query}&per_page={size}&next_token={token}")
        found += ids_of(page)
        token = page.headers[NEXT]
        if token is None:
            return found
        assert len(page.json()) == size
    pytest.fail("the walk does not end")


def test_an_empty_store_gives_an_empty_list_and_an_index_to_wait_on(fresh_stack):
    reply = fresh_stack.get("/v1/allocations")
    assert (reply.status, reply.text) == (200, "[]")
    assert reply.index >= 1


def test_stubs_equal_nomads_own(stack):
    loaded = {each["ID"]: each["ModifyIndex"] for each in load_samples(stack)}
    nomads = [stub for stub in sample("allocation-stubs.json")
              if loaded.get(stub["ID"]) == stub["ModifyIndex"]]
    ours = {stub["ID"]: stub for stub in stack.get("/v1/allocations?namespace=*").json()}
    assert len(nomads) >= 10
    assert [ours[stub["ID"]] for stub in nomads] == nomads


@pytest.mark.parametrize("query, namespaces", [
    ("", {"default"}), ("namespace=", {"default"}), ("namespace=prod", {"prod"}),
    ("namespace=*", {"default", "dev", "prod"}), ("namespace=%2A", {"default", "dev", "prod"}),
    ("namespace=Prod", set()), ("namespace=nowhere", set()), ("namespace=pro%25", set()),
    ("namespace=prod&namespace=dev", {"prod"}), ("namespace=x'%20or%20'1'='1", set()),
])
def test_namespace_picks_the_rows(stack, query, namespaces):
    records = load_samples(stack)
    assert ids_of(stack.get(f"/v1/allocations?{query}")) == in_order(
        each for each in records if each["Namespace"] in namespaces)


def test_resources_and_task_states_are_optional(stack):
    full = load_samples(stack)[0]

    def stub(query):
        return stack.get(f"/v1/allocations?prefix={RUNNING}&{query}").json()[0]

    assert "AllocatedResources" not in stub("") and "AllocatedResources" not in stub("resources=0")
    assert stub("resources=T")["AllocatedResources"] == full["AllocatedResources"]
    assert stub("")["TaskStates"] == stub("task_states=True")["TaskStates"] == full["TaskStates"]
    assert stub("task_states=false")["TaskStates"] is stub("task_states=")["TaskStates"] is None


@pytest.mark.parametrize("prefix", ["5a", "5a8", "5A88A1F5", "5a88a1f5-30", "5-a-8", RUNNING])
def test_a_prefix_finds_its_allocation(stack, prefix):
    load_samples(stack)
    assert ids_of(stack.get(f"/v1/allocations?prefix={prefix}")) == [RUNNING]
    assert ids_of(stack.get(f"/v1/allocations?prefix={prefix}&namespace=prod")) == []


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("prefix", ["", "-"])
def test_every_page_size_gives_each_row_once(stack, prefix, reverse):
    records = load(stack, [allocation(index) for index in [9, 12, 12, 12, 12, 102, 1000001]])
    expected = sorted(in_order(records)) if prefix else in_order(records)
    for size in range(1, len(records) + 2):
        found = walk(stack, f"prefix={prefix}&reverse={str(reverse).lower()}", size)
        assert found == (expected[::-1] if reverse else expected)


def test_only_the_word_true_reverses(stack):
    expected = in_order(load(stack, [allocation(1), allocation(2)]))
    assert ids_of(stack.get("/v1/allocations?reverse=1")) == expected
    assert ids_of(stack.get("/v1/allocations?reverse=TRUE")) == expected


@pytest.mark.parametrize("reverse", ["false", "true"])
def test_a_walk_resumes_after_the_tokens_row_is_deleted(stack, reverse):
    load(stack, [allocation(5) for _ in range(6)])
    path = f"/v1/allocations?reverse={reverse}"
    everything = ids_of(stack.get(path))
    token = stack.get(f"{path}&per_page=2").headers[NEXT]
    assert token == f"5.{everything[2]}"
    delete_alloc(stack, everything[2])
    assert ids_of(stack.get(f"{path}&next_token={token}")) == everything[3:]


def rows_from(rows, token, by_id, reverse):
    """The contract's rule, row by row."""
    number, dot, text = token.partition(".")
    for position, (index, alloc_id) in enumerate(rows):
        if by_id:
            own, given = alloc_id, token
        elif dot and number.isdigit() and int(number) < 2 ** 64:
            own, given = (index, alloc_id), (int(number), text)
        else:
            own, given = f"{index}.{alloc_id}", token
        if own <= given if reverse else own >= given:
            return [row[1] for row in rows[position:]]
    return []


def test_any_text_is_a_token(stack):
    records = load(stack, [allocation(index) for index in [9, 12, 12, 12, 102, 102, 1000001]])
    chance = random.Random(1)
    tails = ["", "z", "A", "-", "8", "f" * 40, *(each["ID"][:cut] for each in records
                                                 for cut in (1, 9, 36))]
    heads = ["", "0.", "9.", "12.", "13.", "102.", "1", "-1.", f"{2 ** 63}.", f"{2 ** 64}."]
    for _ in range(300):
        token = chance.choice(heads) + chance.choice(tails) + chance.choice(["", "", "0"]) or "x"
        by_id, reverse = chance.random() < 0.3, chance.random() < 0.5
        rows = sorted(((each["CreateIndex"], each["ID"]) for each in records),
                      key=lambda row: row[1] if by_id else row, reverse=reverse)
        query = f"next_token={token}&reverse={str(reverse).lower()}&prefix={'-' * by_id}"
        assert ids_of(stack.get(f"/v1/allocations?{query}")) == rows_from(
            rows, token, by_id, reverse), query


@pytest.mark.parametrize("namespaces", [["default"], ["default", "prod"], None])
@pytest.mark.parametrize("backwards", [False, True])
def test_a_deep_page_reads_only_its_own_rows(stack, namespaces, backwards):
    load(stack, [allocation(index) for index in range(1, 2001)])
    analyze_allocs(stack)
    assert 10 <= allocs_read_for_page(stack, namespaces, 1000, 10, backwards) < 30


def test_a_worker_that_follows_the_order_reads_only_the_rows_that_were_written(stack):
    records = load(stack, [allocation(index) for index in range(1, 2001)])
    seen = last_index(stack)
    for each in records[:10]:
        stack.put(f"/v1/allocation/{each['ID']}/stop")
    assert 10 <= allocs_read_to_follow_order(stack, seen) < 30


def test_a_list_of_more_keys_than_one_query_gives_is_whole_and_in_order(stack):
    load(stack, [allocation(1)])
    insert_bare_allocs(stack, 16_390)
    ids = [str(id) for id, in
           stack.sql("SELECT id FROM allocd.allocations ORDER BY create_index, id")]
    assert ids_of(stack.get("/v1/allocations?namespace=*")) == ids
    page = stack.get("/v1/allocations?reverse=true&per_page=16386")
    assert ids_of(page) == ids[::-1][:16_386]
    assert page.headers[NEXT].endswith(ids[4])


def test_a_worker_reads_no_rows_to_learn_that_their_order_does_not_fit(stack):
    load(stack, [allocation(index) for index in range(1, 201)])
    analyze_allocs(stack)
    assert allocs_read_to_follow_order(stack, -1, most=100) == 0
    assert allocs_read_to_follow_order(stack, -1, most=201) >= 200


def test_pages_are_the_same_when_the_order_does_not_fit_in_the_worker(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_CACHE_SIZE": "1"})
    records = load(stack, [allocation(index // 3 + 1, Namespace=("a", "b", "c")[index % 3])
                           for index in range(900)])
    wanted = [each["ID"] for each in records if each["Namespace"] == "b"]
    found, token = [], ""
    while token is not None:
        page = stack.get(f"/v1/allocations?namespace=b&per_page=70&next_token={token}")
        found += ids_of(page)
        token = page.headers[NEXT]
    assert found == wanted
    prefix = wanted[0][:2]
    assert ids_of(stack.get(f"/v1/allocations?namespace=b&prefix={prefix}")) == sorted(
        id for id in wanted if id.startswith(prefix))
