"""Signing identities, reading meanwhile, and using an identity as an API token."""
import os
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from acl_records import READ_DEFAULT, client
from fake_node import add_node
from identities import sign, wanted, workload
from replies import ok

BATCH = 250
BATCHES = 12
READS = 500
SIGNERS = 4


def worker_seconds(stack):
    """The CPU time that the workers have used."""
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
              for pid in stack.pids("worker")]
    return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")


def cost_of_use(stack, tokens):
    """Microseconds of the workers' CPU for a request."""
    before = worker_seconds(stack)
    for token in tokens:
        ok(stack.get("/v1/services", token=token))
    return (worker_seconds(stack) - before) / len(tokens) * 1e6


def read_times(stack, alloc):
    """The median and the 99th percentile, in milliseconds."""
    def timed():
        start = time.perf_counter()
        ok(stack.get(f"/v1/allocation/{alloc['ID']}"))
        return (time.perf_counter() - start) * 1000
    cuts = statistics.quantiles([timed() for _ in range(READS)], n=100)
    return cuts[49], cuts[98]


def read_times_while_signing(stack, node, alloc):
    done = threading.Event()

    def keep_signing(number):
        # Equal requests could share an answer.
        while not done.is_set():
            sign(node, *[wanted(alloc)] * (BATCH - number))
    with ThreadPoolExecutor(SIGNERS) as pool:
        signers = pool.map(keep_signing, range(SIGNERS))
        try:
            return read_times(stack, alloc)
        finally:
            done.set()
            list(signers)


def run(bench):
    with bench.stack() as stack:
        node = add_node(stack)
        alloc, _ = workload(node)
        before = worker_seconds(stack)
        tokens = [item["JWT"] for _ in range(BATCHES)
                  for item in sign(node, *[wanted(alloc)] * BATCH)]
        spent = worker_seconds(stack) - before
        bench.row("RS256 tokens signed, per core", len(set(tokens)) / spent, "/s", least=500)

        median, slowest = read_times(stack, alloc)
        bench.row("reading an allocation, median", median, "ms")
        bench.row("    99th percentile", slowest, "ms")
        median, slowest = read_times_while_signing(stack, node, alloc)
        bench.row(f"while {SIGNERS} callers sign without pause, median", median, "ms", most=10)
        bench.row("    99th percentile", slowest, "ms", most=50)

        # Each worker keeps its own verdicts, so a few tokens are used many times.
        first = cost_of_use(stack, tokens)
        later = cost_of_use(stack, tokens[:10] * (len(tokens) // 10))
        plain = cost_of_use(stack, [client(stack, READ_DEFAULT).secret] * len(tokens))
        bench.row("worker CPU for a request with an ACL token", plain, "us")
        bench.row("    with an identity's first use", first, "us")
        bench.row("    with a later use", later, "us")
        bench.row("    share of the first use's extra cost that is left",
                  (later - plain) / (first - plain), "x", most=0.2)
