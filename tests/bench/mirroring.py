"""Mirroring real Nomad: the first copy of 10,000 allocations, and how soon a change shows."""
import json
import statistics
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from bench import COUNT, get, peak_mb
from polling import wait_until
from stack import BINARY, clean_environment
from streams import open_stream

RATE = 100
SECONDS = 10


def stop(address, token, alloc_id):
    """The time at which Nomad had made the change."""
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=30)) as link:
        link.request("PUT", f"/v1/allocation/{alloc_id}/stop", headers={"X-Nomad-Token": token})
        reply = link.getresponse()
        assert reply.status == 200, reply.read()
        return time.monotonic()


def pause_scheduling(address, token):
    """So that a stop is one change, and Nomad's schedulers leave the processors alone."""
    path = "/v1/operator/scheduler/configuration"
    settings = {**json.loads(get(address, token, path))["SchedulerConfig"], "PauseEvalBroker": True}
    with closing(HTTPConnection(urlsplit(address).netloc, timeout=30)) as link:
        link.request("PUT", path, json.dumps(settings), {"X-Nomad-Token": token})
        assert link.getresponse().status == 200


def delays(stack, address, token):
    """Milliseconds from Nomad's answer to a stop until a reader of allocd has it."""
    ids = [row[0] for row in stack.sql("SELECT id::text FROM allocd.allocations LIMIT %s",
                                       RATE * SECONDS)]
    seen_at = {}

    def change(number):
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        return stop(address, token, ids[number])

    def watch():
        while len(seen_at) < len(ids) and (line := stream.readline()):
            for event in json.loads(line).get("Events", []):
                seen_at.setdefault(event["Key"], time.monotonic())

    index = stack.get("/v1/allocations?per_page=1").index
    with closing(open_stream(stack, f"/v1/event/stream?topic=Allocation&index={index + 1}")) \
            as stream, ThreadPoolExecutor(8) as pool:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        began = time.monotonic()
        made_at = list(pool.map(change, range(len(ids))))
        watcher.join(30)
    return ([max(0, seen_at[each] - at) * 1000 for each, at in zip(ids, made_at)],
            len(ids) / (max(made_at) - began))


def run(bench):
    with bench.nomad() as (address, token), bench.stack() as stack:
        pause_scheduling(address, token)
        log = stack.directory / "mirror.log"
        began = time.monotonic()
        with log.open("w") as output:
            mirror = subprocess.Popen(
                [BINARY, "mirror", address], stderr=output,
                env={**clean_environment(), **stack.env, "ALLOCD_MIRROR_TOKEN": token})
        try:
            wait_until(lambda: "up to date" in log.read_text(), 300, "the first copy")
            bench.row("first copy", time.monotonic() - began, "s", most=30)
            assert stack.sql("SELECT count(*) FROM allocd.allocations") == [(COUNT,)]
            bench.row("mirror's peak resident memory", peak_mb(mirror.pid), "MB", most=100)
            times, rate = delays(stack, address, token)
        finally:
            mirror.terminate()
            mirror.wait()
    bench.row("changes made in Nomad", rate, "/s", least=RATE * 0.98)
    bench.row("change visible, median", statistics.median(times), "ms")
    bench.row("change visible, p99", statistics.quantiles(times, n=100)[-1], "ms", most=250)
