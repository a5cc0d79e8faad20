"""Requests to one chosen worker, in FastCGI. Through nginx, any of a stack's workers may answer."""
import http.client
import io
import os
import signal
import socket
import struct
import weakref

import processes
from polling import wait_until
from stack import MANAGEMENT, Response

BEGIN, END, PARAMS, STDIN, STDOUT = 1, 3, 4, 5, 6  # kinds of FastCGI record
HEADER = struct.Struct(">BBHHBx")  # version, kind, request, size, padding

links_of_stacks = weakref.WeakKeyDictionary()


def fastcgi_record(kind, content=b""):
    return HEADER.pack(1, kind, 1, len(content), 0) + content


def fastcgi_begin(keep_open=False):
    return fastcgi_record(BEGIN, struct.pack(">HB5x", 1, keep_open))


def fastcgi_get(path, token=None):
    """What follows fastcgi_begin. The path and the token must each be under 128 bytes."""
    variables = {"REQUEST_METHOD": "GET", "REQUEST_URI": path,
                 **({"HTTP_X_NOMAD_TOKEN": token} if token else {})}
    pairs = b"".join(bytes([len(name), len(value)]) + (name + value).encode("ascii")
                     for name, value in variables.items())
    return fastcgi_record(PARAMS, pairs) + fastcgi_record(PARAMS) + fastcgi_record(STDIN)


class WorkerLink:
    """A connection that stays open. The other workers are stopped while it is accepted."""

    def __init__(self, stack, other_workers):
        self.token = stack.token
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.reader = self.socket.makefile("rb")
        try:
            for pid in other_workers:
                os.kill(pid, signal.SIGSTOP)
            wait_until(lambda: all(processes.process(pid).state == "T" for pid in other_workers))
            self.socket.connect(str(stack.runtime_directory / "fastcgi.sock"))
            self.get("/v1/agent/health")
        finally:
            for pid in other_workers:
                os.kill(pid, signal.SIGCONT)

    def get(self, path, token=MANAGEMENT):
        self.ask(path, token)
        return self.answer()

    def ask(self, path, token=MANAGEMENT):
        self.socket.sendall(fastcgi_begin(keep_open=True)
                            + fastcgi_get(path, self.token if token is MANAGEMENT else token))

    def answer(self):
        output, kind = io.BytesIO(), None
        while kind != END:
            _, kind, _, size, padding = HEADER.unpack(self.reader.read(HEADER.size))
            content = self.reader.read(size + padding)[:size]
            if kind == STDOUT:
                output.write(content)
        output.seek(0)
        headers = http.client.parse_headers(output)
        return Response(int(headers.get("Status", "200").split()[0]), headers, output.read())

    def close(self):
        self.reader.close()
        self.socket.close()


def each_worker(stack):
    """For each worker, something whose `get` reaches that worker alone."""
    if stack.workers == 1:
        return [stack]
    links = links_of_stacks.get(stack, {})
    if len(links) < stack.workers or not all(map(processes.process, links)):
        pids = set(stack.pids("worker"))
        links = links_of_stacks[stack] = {pid: WorkerLink(stack, pids - {pid}) for pid in pids}
    return list(links.values())
