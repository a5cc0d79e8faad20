"""More waiters, requests or replies than a worker has room for."""
import os
import resource
import select
import socket
from contextlib import ExitStack, closing

from acl_records import READ_DEFAULT, client
from alloc_records import RUNNING, allocation, load, load_samples
from blocking_queries import Waiter, park
from metrics import metrics
from polling import wait_until
from private_schema.allocs import lock_allocs
from replies import ok

ALLOC = f"/v1/allocation/{RUNNING}"


def test_waiters_are_limited_by_token_and_not_by_address(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_MAX_WAITERS": "2"})
    load_samples(stack)
    greedy, modest = (client(stack, READ_DEFAULT).secret for _ in range(2))
    waiters = [park(stack, ALLOC, token=token) for token in (greedy, greedy, modest)]

    refused = Waiter(stack, ALLOC, token=greedy).answer()
    assert (refused.status, refused.headers["Retry-After"]) == (429, "1")
    ok(stack.get(ALLOC, token=greedy))

    index = stack.put(f"{ALLOC}/stop").index
    assert [waiter.answer().index for waiter in waiters] == [index] * 3
    park(stack, ALLOC, token=greedy).close()


def test_a_full_queue_gives_503_and_empties_when_the_load_drops(new_stack):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    stack = new_stack(workers=1).start(env={"ALLOCD_DATABASE_TIMEOUT": "1m"})
    load_samples(stack)
    with closing(stack.connect()) as holder, ExitStack() as cleanup:
        lock_allocs(holder)
        links, watch = {}, select.poll()
        for number in range(2200):
            link = cleanup.enter_context(socket.create_connection(("127.0.0.1", stack.port), 30))
            link.sendall(f"GET {ALLOC}?version={number} HTTP/1.0\r\n"
                         f"X-Nomad-Token: {stack.token}\r\n\r\n".encode())
            links[link.fileno()] = link
            watch.register(link, select.POLLIN)

        def refusal():
            for descriptor, _ in watch.poll(0):
                watch.unregister(descriptor)
                if (reply := os.read(descriptor, 4096)).endswith(b"too busy"):
                    return reply

        reply = wait_until(refusal)
        assert reply.startswith(b"HTTP/1.1 503") and b"Retry-After: 1\r\n" in reply
    wait_until(lambda: stack.get(ALLOC).status == 200)


def test_the_cache_stays_within_its_size(new_stack):
    stack = new_stack(workers=1).start(env={"ALLOCD_CACHE_SIZE": "1"})
    for each in load(stack, [allocation(ClientDescription="x" * 50_000) for _ in range(60)]):
        assert len(ok(stack.get(f"/v1/allocation/{each['ID']}")).body) > 50_000
    assert len(ok(stack.get("/v1/allocations")).json()) == 60
    assert wait_until(lambda: (held := metrics(stack)["allocd_cache_bytes"]) > 2 ** 19
                      and held) <= 2 ** 20
