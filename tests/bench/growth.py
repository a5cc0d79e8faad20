"""allocd alone: the same requests at 10,000 allocations and at a million, each with ten states of
history. BENCH_SCALE scales the larger count."""
import random

from bench import COUNT, memory_kb, peak_mb
from drive import Server
from filtering import BY_JOB
from private_schema.growth import give_ten_states, multiply_allocations, sample_stubs
from speed import FIRST_PAGE, ROUNDS, deep_pages, gets, median_run
from writes import scaled

CACHE_MB = 256
SAMPLE = 100_000


def reads(stubs):
    jobs = sorted({stub["JobID"] for stub in stubs})
    return {"get": gets(stubs), "first page": [FIRST_PAGE], "deep pages": deep_pages(stubs),
            "JobID filter": [BY_JOB[0].replace("job-00000", job) for job in jobs],
            "a job's list": [f"/v1/job/{job}/allocations" for job in jobs]}


def rate(server, paths, **options):
    return median_run(server.drive(paths, **options) for _ in range(ROUNDS)).rate


def rates(stack):
    """Of a working set of 10,000 allocations, once cached; and of all, with no cached reply."""
    stack.sql("VACUUM ANALYZE")
    stack.sql("CHECKPOINT")
    server = Server.of(stack).become_client()
    server.settle()
    everywhere = sample_stubs(stack, SAMPLE)
    working_set = sample_stubs(stack, COUNT, newest=True)
    found = {}
    for what, paths in reads(working_set).items():
        server.drive(paths, seconds=6 if len(paths) > 1 else 1, order="in turn")
        found[what] = rate(server, paths)
    for what, paths in reads(everywhere).items():
        if len(paths) > 1:
            found[f"{what}, anywhere"] = rate(server, paths, order="never twice")
    stops = [f"{path}/stop" for path in random.Random(1).sample(gets(everywhere), COUNT)]
    found["stops"] = rate(server, stops, method="PUT", connections=16)
    return found


def run(bench):
    times = max(2, scaled(100))
    with bench.stack(bench.allocations()) as stack:
        give_ten_states(stack)
        small = rates(stack)
    with bench.stack(bench.allocations()) as stack:
        give_ten_states(stack)
        multiply_allocations(stack, times)
        (states, size), = stack.sql("SELECT count(*), pg_database_size(current_database())"
                                    "  FROM allocd.allocation_history")
        bench.row(f"{times * COUNT:,} allocations with {states:,} states", size / 1e9, "GB")
        for what, large in rates(stack).items():
            bench.row(f"{what}: {large:,.0f} /s, against {small[what]:,.0f}", large / small[what],
                      "x", least=0.5)
        workers = stack.pids("worker")
        bench.row(f"a worker afterwards, resident, with a cache of {CACHE_MB} MB",
                  max(memory_kb(pid, "Rss") for pid in workers) / 1024, "MB", most=CACHE_MB + 32)
        bench.row("  at its peak", max(map(peak_mb, workers)), "MB")
