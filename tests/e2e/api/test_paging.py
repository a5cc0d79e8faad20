"""Paging across the batches in which the list engine reads its sources."""
from urllib.parse import quote

import pytest

from acl_records import put_namespace, put_policy
from alloc_records import allocation, load
from private_schema.ingest import drop
from replies import ids_of, ok


def pages(stack, path):
    token = ""
    while token is not None:
        reply = stack.get(f"{path}&next_token={token}")
        yield ids_of(reply)
        token = reply.headers["X-Nomad-Nexttoken"]


@pytest.mark.parametrize("order", ["reverse=false", "reverse=true", "prefix=-"])
def test_a_scan_pages_through_live_and_collected_allocations(stack, order):
    records = load(stack, [allocation(n // 2 + 1, NodeName=f"n{n % 3}") for n in range(150)])
    drop(stack, *(each for each in records if each["CreateIndex"] % 2 == 0))
    records.sort(key=lambda each: (order != "prefix=-" and each["CreateIndex"], each["ID"]),
                 reverse=order == "reverse=true")
    wanted = [each["ID"] for each in records if each["NodeName"] == "n1"]

    path = f"/v1/allocations?collected=true&{order}&filter={quote('NodeName == n1')}"
    for size in 7, 45:
        assert list(pages(stack, f"{path}&per_page={size}")) == [
            wanted[start:start + size] for start in range(0, len(wanted), size)]


def test_an_unpaged_list_takes_only_a_prefix(stack):
    for name in "ab", "ac", "b":
        put_namespace(stack, name)
        put_policy(stack, name)
    for path in "/v1/namespaces", "/v1/acl/policies":
        reply = ok(stack.get(f"{path}?prefix=a&per_page=1&reverse=true&next_token=ac&filter=("))
        assert [each["Name"] for each in reply.json()] == ["ab", "ac"]
        assert "X-Nomad-Nexttoken" not in reply.headers
