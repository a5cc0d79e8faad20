"""Filters: beside Nomad on the same 10,000 allocations, and on ten times as many."""
import json
import statistics
import tempfile
from urllib.parse import quote

from bench import COUNT
from drive import Server

ROUNDS = 3
CONNECTIONS = 8
JOBS = 500
UNINDEXED = ['Job.Meta.team == "x"', 'Job.Meta.team == "web"', 'Name contains "job-00042"',
             "AllocatedResources.Tasks.app.Cpu.CpuShares == 21"]


def path(expression):
    return f"/v1/allocations?filter={quote(expression)}"


BY_JOB = [path(f'JobID == "job-{number:05d}"') for number in range(JOBS)]


def compare(one, other, paths):
    """Checks that both give the same rows. Returns their median rates, from alternating runs."""
    assert one.call(paths[0]) == other.call(paths[0])
    rounds = [[server.drive(paths, CONNECTIONS, 3, "never twice").rate for server in (one, other)]
              for _ in range(ROUNDS)]
    return [statistics.median(rates) for rates in zip(*rounds)]


def write_copies(source, target):
    """Nine more of each allocation, with other ids and in other jobs."""
    for copy in range(1, 10):
        for line in source.open():
            alloc_id = json.loads(line)["ID"]
            other_id = f"{(int(alloc_id[0], 16) + copy) % 16:x}{alloc_id[1:]}"
            target.write(line.replace(alloc_id, other_id).replace("job-", f"job{copy}-"))
    target.flush()


def run(bench):
    with bench.stack(bench.allocations()) as small:
        ours = Server.of(small)
        with bench.nomad() as access:
            nomad = Server(*access, bench.nomad_pid)
            for expression in UNINDEXED:
                allocd, theirs = compare(ours, nomad, [path(expression)])
                bench.row(f"{expression}, Nomad", theirs, "/s")
                bench.row("    allocd against Nomad", allocd / theirs, "x", least=1)
            allocd, theirs = compare(ours, nomad, BY_JOB)
            bench.row('JobID == "...", Nomad', theirs, "/s")
            bench.row("    allocd against Nomad", allocd / theirs, "x")

        with tempfile.NamedTemporaryFile("w") as copies:
            write_copies(bench.allocations(), copies)
            with bench.stack(bench.allocations(), copies.name) as large:
                assert large.sql("SELECT count(*) FROM allocd.allocations") == [(10 * COUNT,)]
                large.sql("VACUUM ANALYZE")
                large.sql("CHECKPOINT")
                at_large, at_small = compare(Server.of(large), ours, BY_JOB)
        bench.row('JobID == "...", at 10,000', at_small, "/s")
        bench.row("    at 100,000, against that", at_large / at_small, "x", least=0.8)
