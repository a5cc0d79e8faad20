"""A worker's peak memory under the costliest bodies, and under slow readers of large lists."""
import contextlib
import http.client
import tempfile
import threading
import time
from pathlib import Path

import costly_bodies as costly
from alloc_records import allocation, load
from bench import memory_kb, peak_mb
from costly_bodies import MIB, TRANSITIONS, VALIDATE
from drive import Server
from filtering import write_copies
from streams import SlowReader

READERS = 25
SIP_BYTES = 200_000
MOST_FOR_A_BODY_MB = 64 * 10**6 // MIB
CACHE_AND_REPLY_MEMORY_MB = 1024

# A worker gives freed memory back this often, and until then the next body would reuse it.
TRIM_SECONDS = 6


def growth_mb(stack, action):
    """The most by which a worker's resident memory rises during the action."""
    workers = stack.pids("worker")
    for pid in workers:
        Path(f"/proc/{pid}/clear_refs").write_text("5")
    before = [memory_kb(pid, "Rss") / 1024 for pid in workers]
    action()
    return max(peak_mb(pid) - start for pid, start in zip(workers, before))


def measure_bodies(bench, stack):
    node, updates = costly.most_updates(stack)
    ids = [each["ID"] for each in load(stack, [allocation() for _ in range(10_000)])]

    def put(name, path, body, **options):
        time.sleep(TRIM_SECONDS)
        replies = []
        grown = growth_mb(stack, lambda: replies.append(stack.put(path, body, **options)))
        bench.row(f"{name}: {replies[0].status}", grown, "MB", most=MOST_FOR_A_BODY_MB)

    crowds = costly.crowds(8 * MIB)
    put("8 MiB with no token", "/v1/acl/bootstrap", crowds["empty objects"], token=None)
    for name, body in crowds.items():
        put(f"8 MiB of {name}", VALIDATE, body)
    put("the most objects that are parsed", VALIDATE, costly.repeated("{}", 200_000))
    put("the most keys that are parsed", VALIDATE, costly.crowds(2_070_000)["keys"])
    for name, body in {**costly.swelling_jobs(), **costly.largest_jobs()}.items():
        put(f"a job with {name}", VALIDATE, body)
    put("a policy of 1 MiB", "/v1/acl/policy/large", costly.largest_policy())
    put("500 updates", node.path("/updates"), updates, token=node.secret)
    put("10,000 transitions and evaluations", TRANSITIONS, costly.most_transitions(ids))


def sip(readers, done):
    """Fast enough that nginx does not drop them, and too slowly to finish."""
    while not done.wait(1):
        for reader in list(readers):
            with contextlib.suppress(http.client.IncompleteRead):
                reader.reply.read(SIP_BYTES)


def measure_readers(bench, stack, query):
    readers, done = [], threading.Event()
    sipper = threading.Thread(target=sip, args=(readers, done))

    def read():
        for number in range(READERS):
            readers.append(SlowReader(stack, f"/v1/allocations?{query(number)}&version={number}"))
        refused = sum(each.reply.status != 200 for each in readers)
        bench.row("readers that were refused", refused, "")
        whole = stack.get("/v1/allocations?pretty")
        bench.row("a whole pretty list beside them", len(whole.body) / MIB, "MB", least=100)

    sipper.start()
    try:
        growth_mb(stack, read)
    finally:
        done.set()
        sipper.join()
        for reader in readers:
            reader.close()
    peaks = [peak_mb(pid) for pid in stack.pids("worker")]
    bench.row("    a worker's peak", max(peaks), "MB", most=CACHE_AND_REPLY_MEMORY_MB + 64)
    bench.row("    both workers' peaks together", sum(peaks), "MB")


def in_every_form(number):
    """These do not all fit the cache, so the readers hold rows that it has let go of."""
    return f"pretty&resources={number % 2}&task_states={number // 2 % 2}"


def measure_whole_lists(bench, stack):
    size = len(stack.get("/v1/allocations").body) / MIB
    growth_mb(stack, lambda: Server.of(stack).drive(["/v1/allocations"], connections=16, seconds=6))
    bench.row("a whole list of 100,000", size, "MB")
    bench.row("    a worker's peak with 16 callers, in lists",
              max(map(peak_mb, stack.pids("worker"))) / size, "x", most=4)


def run(bench):
    with bench.stack() as stack:
        measure_bodies(bench, stack)
    with tempfile.NamedTemporaryFile("w") as copies:
        write_copies(bench.allocations(), copies)
        with bench.stack(bench.allocations(), copies.name) as stack:
            measure_whole_lists(bench, stack)
            print(f"{READERS} slow readers of pretty lists of 100,000 allocations", flush=True)
            measure_readers(bench, stack, lambda _: "pretty")
            print("The same, with and without resources and task states", flush=True)
            measure_readers(bench, stack, in_every_form)
