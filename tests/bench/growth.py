"""allocd alone: the same reads at 10,000 allocations and at 100,000."""
import tempfile

from bench import memory_kb, peak_mb
from drive import Server
from filtering import BY_JOB, write_copies
from speed import FIRST_PAGE, ROUNDS, deep_pages, gets, median_run

CACHE_MB = 256


def rates(server):
    stubs = server.call("/v1/allocations?task_states=false")
    filters = [BY_JOB[0].replace("job-00000", job) for job in {stub["JobID"] for stub in stubs}]
    found = {}
    for what, paths in {"get": gets(stubs), "first page": [FIRST_PAGE],
                        "deep pages": deep_pages(stubs), "JobID filter": filters}.items():
        server.drive(paths, seconds=6 if len(paths) > 1 else 1, order="in turn")
        found[what] = median_run(server.drive(paths) for _ in range(ROUNDS)).rate
    return found


def serve(stack):
    stack.sql("VACUUM ANALYZE")
    stack.sql("CHECKPOINT")
    return Server.of(stack).become_client()


def run(bench):
    with bench.stack(bench.allocations()) as stack:
        small = rates(serve(stack))
    with tempfile.NamedTemporaryFile("w") as copies:
        write_copies(bench.allocations(), copies)
        with bench.stack(bench.allocations(), copies.name) as stack:
            server, workers = serve(stack), stack.pids("worker")
            size = len(stack.get("/v1/allocations").body) / 2 ** 20
            server.drive(["/v1/allocations"], connections=16, seconds=6)
            bench.row("a whole list of 100,000", size, "MB")
            bench.row("    a worker's peak with 16 callers, in lists",
                      max(map(peak_mb, workers)) / size, "x", most=4)
            for what, rate in rates(server).items():
                bench.row(f"{what}: {rate:,.0f} /s, against {small[what]:,.0f}",
                          rate / small[what], "x", least=0.5)
            bench.row(f"a worker afterwards, resident, with a cache of {CACHE_MB} MB",
                      max(memory_kb(pid, "Rss") for pid in workers) / 1024, "MB",
                      most=CACHE_MB + 32)
