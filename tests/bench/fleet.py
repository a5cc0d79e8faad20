"""Many simulated nodes. Each speaks the node protocol as an agent does, and runs nothing."""
import asyncio
import collections
import contextlib
import itertools
import json
import threading
import time
import uuid

from simulated_tasks import Allocation

FETCH, REPORT, BEATS_IN_TTL = 50, 200, 5  # as in src/agent/uplink/
ROUND_SECONDS, BURST_SECONDS, JOBS_KEPT, LISTED_FOR_A_REMOVAL = 0.25, 2, 8, 8  # likewise
RETRY_SECONDS = 0.5


class Refused(Exception):
    pass


class Link:
    """One connection to nginx, opened when it is needed and kept."""

    def __init__(self, fleet, token):
        self.fleet, self.token, self.streams = fleet, token, None

    async def call(self, method, path, body=None):
        """The reply's JSON and its index."""
        sent = b"" if body is None else json.dumps(body).encode()
        try:
            self.streams = self.streams or await asyncio.open_connection(
                "127.0.0.1", self.fleet.stack.port)
            reader, writer = self.streams
            writer.write(f"{method} {path} HTTP/1.1\r\nHost: fleet\r\nX-Nomad-Token: {self.token}"
                         f"\r\nContent-Length: {len(sent)}\r\n\r\n".encode() + sent)
            status, headers, text = await self.read_reply(reader)
        except BaseException:
            self.close()
            raise
        if headers.get("connection") == "close":
            self.close()
        if status != 200:
            self.fleet.refusals[status] += 1
            raise Refused(f"{path}: {status} {text[:200]}")
        return json.loads(text), int(headers.get("x-nomad-index", 0))

    @staticmethod
    async def read_reply(reader):
        first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().splitlines()
        headers = dict(line.split(": ", 1) for line in lines if line)
        if "content-length" in headers:
            text = await reader.readexactly(int(headers["content-length"]))
        else:
            chunks = []
            while not chunks or chunks[-1]:
                size = int(await reader.readuntil(b"\r\n"), 16)
                chunks.append((await reader.readexactly(size + 2))[:-2])
            text = b"".join(chunks)
        return int(first.split()[1]), headers, text

    def close(self):
        if self.streams:
            self.streams[1].close()
        self.streams = None


class Node:
    def __init__(self, fleet, number, cpu, memory):
        self.fleet, self.id, self.secret = fleet, str(uuid.uuid4()), str(uuid.uuid4())
        self.description = {
            "ID": self.id, "SecretID": self.secret, "Name": f"node-{number}", "Datacenter": "dc1",
            "NodePool": "default",
            "Drivers": {"raw_exec": {"Healthy": True, "Detected": True}},
            "Attributes": {"driver.raw_exec": "1", "kernel.name": "linux", "cpu.arch": "amd64",
                           "os.name": "debian", "unique.hostname": f"node-{number}",
                           "nomad.service_discovery": "true", "nomad.version": "1.11.3"},
            "NodeResources": {"Cpu": {"CpuShares": cpu}, "Memory": {"MemoryMB": memory},
                              "Disk": {"DiskMB": 1_000_000}, "Networks": [{"IP": "127.0.0.1"}],
                              "MinDynamicPort": 20000, "MaxDynamicPort": 32000}}
        self.allocs, self.listed, self.stale, self.jobs = {}, {}, set(), {}
        self.index, self.removals, self.paced_until = 0, 0, 0
        self.unreported, self.has_news = {}, asyncio.Event()
        self.loops = []

    def path(self, rest):
        return f"/v1/internal/node/{self.id}/{rest}"

    async def start(self, link):
        terms, _ = await link.call("PUT", "/v1/internal/register", {"Node": self.description})
        self.fleet.ttl = terms["HeartbeatTTL"] / 1e9
        self.resume()

    def resume(self):
        self.loops = [asyncio.create_task(self.repeat(each))
                      for each in (self.beat, self.watch, self.report)]

    async def fall_silent(self):
        for each in self.loops:
            each.cancel()
        await asyncio.gather(*self.loops, return_exceptions=True)
        self.loops = []

    async def repeat(self, action):
        with contextlib.closing(Link(self.fleet, self.secret)) as link:
            while True:
                try:
                    await action(link)
                except (Refused, OSError, asyncio.IncompleteReadError):
                    await asyncio.sleep(RETRY_SECONDS)
                except Exception as error:
                    self.fleet.fault = error
                    raise

    async def beat(self, link):
        await link.call("PUT", self.path("heartbeat"))
        await asyncio.sleep(self.fleet.ttl / BEATS_IN_TTL)

    async def watch(self, link):
        since, self.index = self.index, 0  # after a failure it asks for the whole list
        news, index = await link.call("GET", self.path(f"changes?index={since}&wait=30s"))
        self.stale.update(each for each, at in news["Allocs"].items()
                          if self.listed.get(each) != at)
        self.listed.update(news["Allocs"])
        self.forget(self.listed.keys() - news["Allocs"] if news["Whole"] else news["Removed"])
        stale = list(self.stale)
        for start in range(0, len(stale), FETCH):
            await self.fetch(link, stale[start:start + FETCH])
        if news["Whole"] or self.removals * LISTED_FOR_A_REMOVAL >= max(len(self.listed), 1):
            await self.take_inventory(link)
        self.index, now = index, time.monotonic()
        self.paced_until = max(self.paced_until, now) + ROUND_SECONDS
        await asyncio.sleep(self.paced_until - BURST_SECONDS - now)

    def forget(self, ids):
        for each in ids:
            self.removals += 1
            self.stale.discard(each)
            for table in (self.listed, self.allocs, self.unreported):
                table.pop(each, None)

    async def fetch(self, link, ids):
        self.jobs = dict(list(self.jobs.items())[-JOBS_KEPT:])
        answer, _ = await link.call(
            "GET", self.path(f"records?ids={','.join(ids)}&have={','.join(self.jobs)}"))
        self.jobs.update(answer["Jobs"])
        for record in answer["Allocs"]:
            await self.follow(link, {**record, "Job": self.jobs[record["JobKey"]]})
        self.stale.difference_update(ids)

    async def follow(self, link, record):
        if record["ID"] not in self.allocs:
            if record.get("PreviousAllocation") and record["DesiredStatus"] == "run":
                answer, _ = await link.call("PUT", self.path(f"start?alloc={record['ID']}"))
                if not answer["Granted"]:
                    raise Refused("it may not start yet")
            self.allocs[record["ID"]] = Allocation(record)
        alloc = self.allocs[record["ID"]]
        if record["DesiredStatus"] != "run":
            alloc.stop()
        if alloc.has_news():
            self.unreported[alloc.id] = alloc
            self.has_news.set()

    async def take_inventory(self, link):
        held, first = sorted(self.allocs), str(uuid.UUID(int=0))
        for start in range(0, max(len(held), 1), 500):
            ids = held[start:start + 500]
            last = ids[-1] if start + 500 < len(held) else str(uuid.UUID(int=2 ** 128 - 1))
            path = self.path(f"inventory?first={first}&last={last}&ids={','.join(ids)}")
            while (await link.call("PUT", path))[0]["More"]:
                pass
            first = last
        self.removals = 0

    async def report(self, link):
        await self.has_news.wait()
        allocs = list(itertools.islice(self.unreported.values(), REPORT))
        updates = [each.update() for each in allocs]
        if updates:
            await link.call("PUT", self.path("updates"), {"Allocs": updates})
        for alloc, update in zip(allocs, updates):
            self.fleet.heard[alloc.note_heard(update)] += 1
            if not alloc.has_news():
                self.unreported.pop(alloc.id, None)
        if not self.unreported:
            self.has_news.clear()


class Fleet:
    """A context manager. `heard` counts the reports that the server has taken, by what they told:
    running, healthy or complete. `refusals` counts the other replies, by status."""

    def __init__(self, stack, count, cpu=100_000, memory=256_000):
        self.stack, self.ttl, self.fault = stack, None, None
        self.heard, self.refusals = collections.Counter(), collections.Counter()
        self.nodes = [Node(self, number, cpu, memory) for number in range(count)]
        self.loop = asyncio.new_event_loop()
        self.thread = threading.Thread(target=self.loop.run_forever, daemon=True)

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def count_heard(self, what):
        if self.fault:
            raise self.fault
        return self.heard[what]

    def silence(self, nodes):
        async def silence_all():
            await asyncio.gather(*(each.fall_silent() for each in nodes))
        self.run(silence_all())

    def resume(self, nodes):
        for each in nodes:
            self.loop.call_soon_threadsafe(each.resume)

    def __enter__(self):
        async def start_all():
            with contextlib.closing(Link(self, self.stack.token)) as link:
                for each in self.nodes:
                    await each.start(link)
        self.thread.start()
        self.run(start_all())
        return self

    def __exit__(self, *_):
        self.silence(self.nodes)
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
