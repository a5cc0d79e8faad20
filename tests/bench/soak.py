"""Workers' memory and descriptors under a steady mixed load, for SOAK_SECONDS (600)."""
import os
import time
from concurrent.futures import ThreadPoolExecutor

from acl_records import new_token, put_policy
from alloc_records import RUNNING, load_samples, new_id
from bench import memory_kb
from blocking_queries import Waiter
from identities import put_variable
from job_runs import register
from job_specs import job
from replies import ok

CLIENTS = 4
STRETCHES = 10


def one_round(stack, name):
    """Its new tokens and URIs keep the cache turning over."""
    path = f"/v1/var/{name}"
    index = put_variable(stack, name, v="1")["ModifyIndex"]
    woken, abandoned = Waiter(stack, path, index), Waiter(stack, "/v1/nodes")
    put_variable(stack, name, v="2")
    ok(woken.answer())
    abandoned.close()
    for read in ["/v1/allocations?namespace=*", f"/v1/allocation/{RUNNING}?stale",
                 "/v1/allocations?filter=Name+matches+%22i.*%22", "/v1/job/web",
                 "/v1/nodes?index=1&wait=1ms", "/v1/metrics?format=prometheus"]:
        ok(stack.get(read))
    token = new_token(stack)
    ok(stack.put(f"/v1/allocation/{RUNNING}/stop"))
    for read in [f"/v1/allocation/{RUNNING}?", "/v1/allocations?per_page=5&"]:
        for encoding in "gzip", "identity":
            ok(stack.get(f"{read}version={new_id()}", token=token["SecretID"],
                         headers={"Accept-Encoding": encoding}))
    ok(stack.delete(f"/v1/acl/token/{token['AccessorID']}"))
    assert stack.get(path, token=None).status == 403
    assert stack.put("/v1/jobs", "{").status == 400
    assert stack.delete(path).status == 204


def load(stack, seconds):
    deadline = time.monotonic() + seconds

    def client(number):
        rounds = 0
        while time.monotonic() < deadline:
            one_round(stack, f"soak{number}")
            rounds += 1
        return rounds

    with ThreadPoolExecutor(CLIENTS) as pool:
        return sum(pool.map(client, range(CLIENTS)))


def run(bench):
    seconds = float(os.environ.get("SOAK_SECONDS", 600))
    with bench.stack(env={"ALLOCD_CACHE_SIZE": "4"}) as stack:
        put_policy(stack, "readers")
        load_samples(stack)
        register(stack, job())
        workers = stack.pids("worker")
        rounds, memory, descriptors = 0, [], []
        for _ in range(STRETCHES):
            rounds += load(stack, seconds / STRETCHES)
            memory.append(sum(memory_kb(pid, "Rss") for pid in workers) / 1024)
            descriptors.append(sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in workers))
        assert stack.pids("worker") == workers, stack.log()

    def growth(samples):
        """The first two stretches warm the workers up."""
        return max(samples[2:]) - samples[1]

    bench.row(f"Rounds of writes, reads and waits in {seconds:g} s", rounds, "rounds")
    bench.row("Workers' memory at the end", memory[-1], "MB")
    bench.row("Its growth after warming up", growth(memory), "MB", most=4)
    bench.row("Workers' descriptors at the end", descriptors[-1], "")
    bench.row("Their growth after warming up", growth(descriptors), "", most=4 * CLIENTS)
