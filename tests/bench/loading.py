"""Importing 10,000 allocations, beside PostgreSQL loading the same file as plain jsonb; and
100,000, beside another caller's small writes. BENCH_SCALE scales the larger count."""
import itertools
import json
import os
import statistics
import subprocess
import tempfile
import time
import uuid
from contextlib import closing
from dataclasses import dataclass

from bench import COUNT
from stack import BINARY, clean_environment
from writes import Cost, scaled

ROUNDS = 3


@dataclass
class Usage:
    seconds: float
    cpu: float
    peak_mb: float


def timed_import(stack, file, count):
    """What the command itself took."""
    began = time.monotonic()
    child = subprocess.Popen([BINARY, "import", file], stdout=subprocess.DEVNULL,
                             env={**clean_environment(), **stack.env})
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0
    assert stack.sql("SELECT count(*) FROM allocd.allocations") == [(count,)]
    return Usage(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def timed_copy(stack, file):
    with closing(stack.connect()) as connection, open(file) as lines:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE plain (document jsonb COMPRESSION lz4)")
        began = time.monotonic()
        cursor.copy_expert(r"COPY plain FROM STDIN (FORMAT csv, QUOTE e'\1', DELIMITER e'\2')",
                           lines, size=1 << 20)
        connection.commit()
        return time.monotonic() - began


def write_many(source, target, count):
    """The source's allocations again and again, each time with other ids and in other jobs."""
    def copies():
        for copy in itertools.count():
            with source.open() as lines:
                for line in lines:
                    line = line.replace(json.loads(line)["ID"], str(uuid.uuid4()))
                    yield line.replace("job-", f"job{copy}-")
    target.writelines(itertools.islice(copies(), count))
    target.flush()


def run_small(bench):
    file = bench.allocations()
    rounds = []
    for _ in range(ROUNDS):
        with bench.stack() as stack:
            usage = timed_import(stack, file, COUNT)
            rounds.append((usage.seconds, usage.peak_mb, timed_copy(stack, file)))
    seconds, megabytes, copy = map(statistics.median, zip(*rounds))
    bench.row("size of the file", file.stat().st_size / 1e6, "MB")
    bench.row("import", seconds, "s", most=10)
    bench.row("import, against COPY into a bare jsonb table", seconds / copy, "x")
    bench.row("import's peak resident memory", megabytes, "MB", most=100)


def run_large(bench):
    count = scaled(10 * COUNT)
    with tempfile.NamedTemporaryFile("w") as file, bench.stack() as stack:
        write_many(bench.allocations(), file, count)
        for what in f"import {count:,}", "the same again":
            with Cost(stack) as servers:
                usage = timed_import(stack, file.name, count)
            bench.row(what, usage.seconds, "s")
            bench.row("  CPU in all", usage.cpu + servers.cpu, "s", most=30)
            bench.row("  of that, the command's", usage.cpu, "s")
            bench.row("  the command's peak resident memory", usage.peak_mb, "MB", most=100)
            servers.bystander.report(bench)


def run(bench):
    run_small(bench)
    run_large(bench)
