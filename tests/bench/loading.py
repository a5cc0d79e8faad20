"""Importing 10,000 allocations, beside PostgreSQL loading the same file as plain jsonb."""
import os
import statistics
import subprocess
import time
from contextlib import closing

from bench import COUNT
from stack import BINARY, clean_environment

ROUNDS = 3


def timed_import(stack, file):
    """Seconds, and the peak resident megabytes."""
    began = time.monotonic()
    child = subprocess.Popen([BINARY, "import", file], stdout=subprocess.DEVNULL,
                             env={**clean_environment(), **stack.env})
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.monotonic() - began
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0
    assert stack.sql("SELECT count(*) FROM allocd.allocations") == [(COUNT,)]
    return seconds, usage.ru_maxrss / 1024


def timed_copy(stack, file):
    with closing(stack.connect()) as connection, open(file) as lines:
        cursor = connection.cursor()
        cursor.execute("CREATE TABLE plain (document jsonb COMPRESSION lz4)")
        began = time.monotonic()
        cursor.copy_expert(r"COPY plain FROM STDIN (FORMAT csv, QUOTE e'\1', DELIMITER e'\2')",
                           lines, size=1 << 20)
        connection.commit()
        return time.monotonic() - began


def run(bench):
    file = bench.allocations()
    rounds = []
    for _ in range(ROUNDS):
        with bench.stack() as stack:
            rounds.append((*timed_import(stack, file), timed_copy(stack, file)))
    seconds, megabytes, copy = map(statistics.median, zip(*rounds))
    bench.row("size of the file", file.stat().st_size / 1e6, "MB")
    bench.row("import", seconds, "s", most=10)
    bench.row("import, against COPY into a bare jsonb table", seconds / copy, "x")
    bench.row("import's peak resident memory", megabytes, "MB", most=100)
