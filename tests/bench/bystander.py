"""Another caller, who makes a small write twenty times a second while something large goes on."""
import http.client
import json
import multiprocessing
import time

PERIOD = 0.05


def write_until_told(port, token, pipe):
    """A write is timed from when it was due, so one that stalls counts against those behind it."""
    link = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    results, due = [], time.monotonic()
    pipe.send("started")
    while not pipe.poll(max(0, due - time.monotonic())) or not results:
        link.request("PUT", "/v1/var/bystander", json.dumps({"Items": {"n": str(len(results))}}),
                     {"X-Nomad-Token": token})
        reply = link.getresponse()
        reply.read()
        results.append((time.monotonic() - due, reply.status))
        due += PERIOD
    pipe.send(results)


class Bystander:
    """A context manager. It has a process of its own, which nothing in the benchmark holds up."""

    def __init__(self, stack):
        self.stack = stack

    def __enter__(self):
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = multiprocessing.Process(
            target=write_until_told, args=(self.stack.port, self.stack.token, theirs), daemon=True)
        self.process.start()
        theirs.close()
        self.pipe.recv()
        return self

    def __exit__(self, *_):
        self.pipe.send("stop")
        results = self.pipe.recv()
        self.process.join()
        waits = sorted(wait for wait, _ in results)
        self.p99_ms = 1000 * waits[len(waits) * 99 // 100]
        self.refused = sum(status != 200 for _, status in results)

    def report(self, bench):
        bench.row("  another caller's small write, p99", self.p99_ms, "ms", most=250)
        bench.row("  of those, refused", self.refused, "", most=0)
