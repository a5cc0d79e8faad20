"""Blocking queries in their thousands, and the writes beside them, on allocd or Nomad."""
import asyncio
import contextlib
import os
import socket
import statistics
import threading
import time

from filtering import BY_JOB, JOBS
from fleet import Link
from polling import wait_until

ROUNDS = int(os.environ.get("BENCH_ROUNDS", 3))
OF_JOB = [f"/v1/job/job-{number:05d}/allocations" for number in range(JOBS)]


@contextlib.contextmanager
def stopping(server, paths, rate=50):
    """Sends `rate` stops a second, without waiting for the last one's answer."""
    over, links = threading.Event(), []

    def send():
        began = time.monotonic()
        while not over.wait(began + len(links) / rate - time.monotonic()):
            links.append(ask(server, "PUT", paths[(server.runs * 150 + len(links)) % len(paths)]))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield links
    finally:
        over.set()
        sender.join()
    collect(links)


def ask(server, method, path, token=None):
    link = socket.create_connection(("127.0.0.1", server.port), timeout=120)
    link.sendall(f"{method} {path} HTTP/1.0\r\nX-Nomad-Token: {token or server.token}\r\n"
                 "Content-Length: 0\r\n\r\n".encode())
    return link


def collect(links):
    for link in links:
        with link:
            assert (head := link.recv(4096))[8:12] == b" 200", head[:300]


def park(server, paths, tokens=(None,)):
    before, links = server.descriptors(), []
    for path in paths:
        links.append(ask(server, "GET", f"{path}&wait=5m", tokens[len(links) % len(tokens)]))
        if len(links) % 500 == 0:
            wait_until(lambda: server.descriptors() - before >= len(links) * 0.9, timeout=120)
    server.settle()
    return links


def last_answer_ms(server, path, count, tokens=(None,)):
    times = []
    for _ in range(ROUNDS):
        server.call(path)
        links = park(server, [f"{path}?index={server.index}"] * count, tokens)
        began = time.monotonic()
        server.call(f"{path}/stop", {})
        for link in links:
            assert link.recv(12).endswith(b" 200")
        times.append((time.monotonic() - began) * 1000)
        for link in links:
            link.close()
        server.settle()
    return statistics.median(times)


def cpu_ms_per_write(server, stubs, writes):
    """Two waiters on each job's list. A write wakes all of Nomad's, so it can take only one."""
    server.call("/v1/allocations?per_page=1")
    links = park(server, [f"{path}&index={server.index}" for path in BY_JOB * 2])
    before = server.cpu_seconds()
    for stub in list({stub["JobID"]: stub for stub in stubs}.values())[:writes]:
        server.call(f"/v1/allocation/{stub['ID']}/stop", {})
        woken = links[int(stub["JobID"][4:])]
        assert woken.recv(12).endswith(b" 200")
    server.settle()
    used = server.cpu_seconds() - before
    for link in links:
        link.close()
    return used * 1000 / writes


async def follow(server, path, has_answer):
    """Asks again with each answer's index, until it is cancelled."""
    reader, writer = await asyncio.open_connection("127.0.0.1", server.port)
    with contextlib.closing(writer):
        index = 1
        while True:
            writer.write(f"GET {path}?index={index}&wait=5m HTTP/1.1\r\nHost: bench\r\n"
                         f"X-Nomad-Token: {server.token}\r\n\r\n".encode())
            status, headers, _ = await Link.read_reply(reader)
            assert status == 200
            index = int(headers["x-nomad-index"])
            has_answer.set()


def cpu_ms_per_followed_stop(server, stops, watchers=2000, rate=100, seconds=5):
    """Each watcher follows one job's allocations."""
    def measure():
        server.settle()
        before = server.cpu_seconds()
        with stopping(server, stops, rate) as sent:
            time.sleep(seconds)
        server.settle()
        return (server.cpu_seconds() - before) * 1000 / len(sent)

    async def run():
        following = []
        for number in range(watchers):
            has_answer = asyncio.Event()
            following.append(asyncio.create_task(follow(server, OF_JOB[number % JOBS], has_answer)))
            await asyncio.wait_for(has_answer.wait(), 60)
        cost = await asyncio.to_thread(measure)
        assert not [each.result() for each in following if each.done()]
        return cost

    return asyncio.run(run())
