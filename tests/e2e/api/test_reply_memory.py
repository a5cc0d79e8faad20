"""All that a worker holds for replies is within one bound, whoever reads them and how slowly."""
import gzip
import json
from contextlib import ExitStack, closing

from alloc_records import allocation, load, new_id
from metrics import metrics
from polling import wait_until
from private_schema.scheduling import insert_evals
from replies import ok
from streams import SlowReader

LIST = "/v1/allocations"
MIB = 1 << 20


def one_worker(new_stack, cache, beyond):
    """With a list of 10 MB, which is more than nginx and the sockets take of a reply."""
    stack = new_stack(workers=1).start(
        env={"ALLOCD_CACHE_SIZE": str(cache), "ALLOCD_REPLY_MEMORY": str(beyond)})
    load(stack, [allocation(index, ClientDescription='a"\\{,' * 14_000) for index in range(1, 101)])
    return stack


def test_slow_readers_of_pretty_lists_share_their_rows(new_stack):
    stack = one_worker(new_stack, cache=24, beyond=8)
    expected = (json.dumps(ok(stack.get(LIST)).json(), indent=4) + "\n").encode()
    with ExitStack() as cleanup:
        readers = [cleanup.enter_context(closing(SlowReader(stack, f"{LIST}?pretty&version={n}")))
                   for n in range(4)]
        packed = ok(stack.get(f"{LIST}?pretty", headers={"Accept-Encoding": "gzip"}))
        assert gzip.decompress(packed.body) == expected
        assert all(reader.rest() == expected for reader in readers)


def test_slow_readers_give_way_and_a_reply_that_cannot_fit_is_refused(new_stack):
    stack = one_worker(new_stack, cache=1, beyond=28)
    whole = ok(stack.get(LIST)).body
    with ExitStack() as cleanup:
        readers = [cleanup.enter_context(closing(SlowReader(stack, f"{LIST}?version={number}")))
                   for number in range(4)]
        assert [reader.reply.status for reader in readers] == [200] * 4
        assert wait_until(lambda: (held := metrics(stack).get("allocd_reply_bytes", 0)) > 15 * MIB
                          and held) <= 29 * MIB
        assert [reader.rest() for reader in readers] == [None, None, whole, whole]
    assert "dropped slow readers" in stack.log()

    # One list is made of shared rows, and the other is written out.
    load(stack, [allocation(index, ClientDescription="x" * MIB) for index in range(101, 121)])
    insert_evals(stack, *({"ID": new_id(), "StatusDescription": "x" * 100_000} for _ in range(300)))
    for path in LIST, "/v1/evaluations":
        refused = stack.get(path)
        assert refused.status == 503 and "reply-memory" in refused.text
        assert len(ok(stack.get(f"{path}?per_page=100")).json()) == 100
    wait_until(lambda: metrics(stack)["allocd_reply_bytes"] <= MIB)
