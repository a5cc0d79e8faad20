"""A mirror beside real Nomad: the first copy, the load that it takes off Nomad, how soon a change
shows, and how many it can store."""
import contextlib
import json
import random
import select
import socket
import socketserver
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

from bench import COUNT, get, peak_mb
from drive import Server
from metrics import metrics
from mirror_process import UP_TO_DATE, Mirror
from polling import wait_until
from speed import FIRST_PAGE, gets
from streams import open_stream
from watching import OF_JOB, ROUNDS, park

RATE = 100
SECONDS = 10
WATCHERS = 1000
RECORDED_STOPS = 5000
TOPICS = "topic=Allocation&topic=Evaluation&topic=Job&topic=Deployment&topic=Service&topic=Node"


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


def delays(stack, address, token, ids):
    """Milliseconds from Nomad's answer to a stop until a reader of allocd has it."""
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


def count_forwarded(stack):
    return sum(value for series, value in metrics(stack).items()
               if series.startswith("allocd_forwarded_total"))


def under_load(server, nomad, paths):
    """Requests a second, and Nomad's CPU in microseconds for each, beside the watchers."""
    server.call(FIRST_PAGE)
    links = park(server, [f"{OF_JOB[number % len(OF_JOB)]}?index={server.index}"
                          for number in range(WATCHERS)])
    before = nomad.cpu_seconds()
    rate = server.drive(paths, seconds=3).rate
    used = nomad.cpu_seconds() - before
    for link in links:
        link.close()
    return rate, used * 1e6 / (3 * rate)


def compare_load(bench, stack, nomad, stubs):
    ours = Server(stack.address, nomad.token, stack.process.pid)
    ids = gets(stubs)
    mixed = ids + OF_JOB * 4 + [FIRST_PAGE] * 500
    ours.drive(mixed, seconds=6, order="in turn")
    for what, paths in ("gets and lists", mixed), ("gets alone", ids):
        before = count_forwarded(stack)
        rounds = [[under_load(server, nomad, paths) for server in (ours, nomad)]
                  for _ in range(ROUNDS)]
        (rate, cpu), (its_rate, its_cpu) = (
            map(statistics.median, zip(*runs)) for runs in zip(*rounds))
        bench.row(f"{what}: {rate:,.0f} /s, against {its_rate:,.0f}", rate / its_rate, "x",
                  least=1.5)
        bench.row(f"  Nomad's CPU for each: {cpu:,.1f} us, against {its_cpu:,.0f}", its_cpu / cpu,
                  "x", least=10)
        bench.row("  forwarded", count_forwarded(stack) - before, "")


def record_stops(nomad, ids):
    """The lines of Nomad's event stream for stopping those allocations."""
    nomad.call(FIRST_PAGE)
    lines = []
    path = f"/v1/event/stream?namespace=*&{TOPICS}&index={nomad.index}"
    with closing(open_stream(nomad, path, nomad.first_token)) as stream:
        for each in ids:
            nomad.call(f"/v1/allocation/{each}/stop", {})
            while each.encode() not in (line := stream.readline()):
                assert line, "Nomad ended the stream"
                lines.append(line)
            lines.append(line)
    return lines


class Replay(socketserver.BaseRequestHandler):
    """Passes a connection on to Nomad, unless it is for events: those come from a recording."""

    def handle(self):
        near = self.request
        with contextlib.suppress(OSError), socket.create_connection(self.server.nomad) as far:
            if b"/v1/event/stream" in near.recv(100, socket.MSG_PEEK):
                self.server.began = time.monotonic()
                near.sendall(b"HTTP/1.1 200 OK\r\n\r\n{}\n" + b"".join(self.server.lines))
                while near.recv(4096):
                    pass
                return
            for link in near, far:
                link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for source in select.select([near, far], [], [])[0]:
                    if not (data := source.recv(65536)):
                        return
                    (far if source is near else near).sendall(data)


def replay(bench, stack, nomad, ids):
    lines = record_stops(nomad, ids)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Replay) as server:
        server.daemon_threads, server.lines, server.nomad = True, lines, ("127.0.0.1", nomad.port)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with mirroring(stack, f"http://127.0.0.1:{server.server_address[1]}", nomad.first_token):
            seconds = time.monotonic() - server.began
        server.shutdown()
    assert stack.sql("SELECT count(*) FROM allocd.history_gaps") == [(0,)]
    changes = sum(len(json.loads(line).get("Events", [])) for line in lines)
    bench.row(f"replayed changes, of which {len(ids):,} of allocations", changes / seconds, "/s",
              least=2000)


@contextlib.contextmanager
def mirroring(stack, address, token):
    """Enters once the copy is whole."""
    mirror = Mirror(stack, address, token, stack.directory / "mirror.log")
    try:
        wait_until(lambda: UP_TO_DATE in mirror.log(), 300, "the copy to be whole")
        yield mirror
    finally:
        mirror.process.terminate()
        mirror.process.wait()


def run(bench):
    with bench.nomad() as (address, token), bench.stack() as stack:
        pause_scheduling(address, token)
        nomad = Server(address, token, bench.nomad_pid).become_client()
        stubs = nomad.call("/v1/allocations")
        ids = random.Random(1).sample([stub["ID"] for stub in stubs], COUNT)
        nomad.settle()
        began = time.monotonic()
        with mirroring(stack, address, token) as mirror:
            bench.row("first copy", time.monotonic() - began, "s", most=30)
            assert stack.sql("SELECT count(*) FROM allocd.allocations") == [(COUNT,)]
            bench.row("mirror's peak resident memory", peak_mb(mirror.process.pid), "MB", most=100)
            compare_load(bench, stack, nomad, stubs)
            times, rate = delays(stack, address, token, ids[:RATE * SECONDS])
            bench.row("changes made in Nomad", rate, "/s", least=RATE * 0.98)
            bench.row("change visible, median", statistics.median(times), "ms")
            bench.row("change visible, p99", statistics.quantiles(times, n=100)[-1], "ms", most=250)
        replay(bench, stack, nomad, ids[-RECORDED_STOPS:])
