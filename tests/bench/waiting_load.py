"""A worker's memory when idle and with 10,000 waiters, and how soon they all have their answer."""
import os
import socket
import time

from bench import memory_kb
from blocking_queries import await_parked
from polling import wait_until

WAITERS = 10_000
BURST = 500


def descriptors(workers):
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in workers)


def park(stack, workers, path):
    request = f"GET {path} HTTP/1.0\r\nX-Nomad-Token: {stack.token}\r\n\r\n".encode()
    links = []
    while len(links) < WAITERS:
        for _ in range(BURST):
            links.append(socket.create_connection(("127.0.0.1", stack.port), timeout=60))
            links[-1].sendall(request)
        wait_until(lambda: descriptors(workers) >= len(links))
    await_parked(stack, others=WAITERS)
    return links


def run(bench):
    with bench.stack(bench.allocations()) as stack:
        workers = stack.pids("worker")
        path = "/v1/allocation/" + stack.get("/v1/allocations?per_page=1").json()[0]["ID"]
        index = [stack.get(path).index for _ in range(100)][-1]
        idle = [memory_kb(pid, "Rss") for pid in workers]
        bench.row("idle worker, resident", max(idle) / 1024, "MB", most=20)

        links = park(stack, workers, f"{path}?index={index}&wait=5m")
        grown = sum(memory_kb(pid, "Rss") for pid in workers) - sum(idle)
        bench.row("worker memory for each of 10,000 waiters", grown / WAITERS, "KB", most=4)
        sessions = stack.sql("SELECT pid FROM pg_stat_activity WHERE application_name ~ '^allocd'")
        bench.row("database connections meanwhile", len(sessions), "", most=10)

        began = time.monotonic()
        header = f"X-Nomad-Index: {stack.put(f'{path}/stop').index}\r\n".encode()
        for link in links:
            with link:
                head = link.recv(4096)
                assert head.startswith(b"HTTP/1.1 200") and header in head, head[:300]
        bench.row("from a stop to the last waiter's answer", time.monotonic() - began, "s")
