"""A client of `alloc exec`, over a WebSocket."""
import base64
import hashlib
import http.client
import json
import os
import socket
import struct
import time
from dataclasses import dataclass

from stack import MANAGEMENT
from streams import of_alloc, token_header

TEXT, CLOSE, PING, PONG = 1, 8, 9, 10
SALT = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def encode_frame(opcode, payload, key=None):
    key = key or os.urandom(4)
    size = len(payload)
    length = (bytes([128 | size]) if size < 126 else struct.pack("!BH", 254, size)
              if size < 1 << 16 else struct.pack("!BQ", 255, size))
    mask = int.from_bytes((key * (size // 4 + 1))[:size], "big")
    masked = (int.from_bytes(payload, "big") ^ mask).to_bytes(size, "big")
    return bytes([128 | opcode]) + length + key + masked


def input_frame(data):
    frame = {"stdin": {"data": base64.b64encode(data).decode()}}
    return encode_frame(TEXT, json.dumps(frame).encode())


@dataclass
class Transcript:
    stdout: bytearray
    stderr: bytearray
    last: dict | None = None  # the last text frame
    close: tuple | None = None  # code and reason

    @property
    def exit_code(self):
        return self.last["result"].get("exit_code", 0)


class Exec:
    """A session. A `command` that is text is a shell script. `status` is 101 if it was upgraded."""

    def __init__(self, stack, alloc, command, token=MANAGEMENT, headers=None, **query):
        words = ["/bin/sh", "-c", command] if isinstance(command, str) else command
        path = of_alloc(alloc, "exec", **{"task": "t", "command": json.dumps(words), **query})
        key = base64.b64encode(os.urandom(16))
        headers = {"Host": f"127.0.0.1:{stack.port}", "Upgrade": "websocket",
                   "Connection": "Upgrade", "Sec-WebSocket-Version": "13",
                   "Sec-WebSocket-Key": key.decode(), **token_header(stack, token),
                   **(headers or {})}
        self.socket = socket.create_connection(("127.0.0.1", stack.port), timeout=30)
        self.socket.sendall("".join([f"GET {path} HTTP/1.1\r\n", *(
            f"{name}: {value}\r\n" for name, value in headers.items()), "\r\n"]).encode())
        self.reader = self.socket.makefile("rb")
        self.status = int(self.reader.readline().split()[1])
        accept = http.client.parse_headers(self.reader)["Sec-WebSocket-Accept"]
        assert self.status != 101 or base64.b64decode(accept) == hashlib.sha1(key + SALT).digest()
        self.seen = Transcript(bytearray(), bytearray())
        self.deadline = time.monotonic() + 90  # pings keep the socket's own timeout from firing

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.reader.close()
        self.socket.close()

    def send(self, frame):
        self.socket.sendall(encode_frame(TEXT, json.dumps(frame).encode()))

    def write(self, data):
        self.socket.sendall(input_frame(data))

    def take(self, size):
        data = self.reader.read(size)
        if len(data) < size:
            raise EOFError("the connection ended without a close frame")
        return data

    def receive(self):
        """One frame's opcode and payload. The server splits no message."""
        assert time.monotonic() < self.deadline, self.seen.last
        first, size = self.take(2)
        if size >= 126:
            size = int.from_bytes(self.take(2 if size == 126 else 8), "big")
        return first & 15, self.take(size)

    def step(self):
        """Adds one frame to `seen`, and gives its opcode."""
        opcode, payload = self.receive()
        if opcode == CLOSE:
            self.seen.close = int.from_bytes(payload[:2], "big"), payload[2:].decode()
        elif opcode == TEXT:
            self.seen.last = frame = json.loads(payload)
            for name in frame.keys() & {"stdout", "stderr"}:
                getattr(self.seen, name).extend(base64.b64decode(frame[name].get("data", "")))
        return opcode

    def expect(self, text):
        while text not in self.seen.stdout:
            assert self.step() != CLOSE, self.seen
        return self.seen.stdout

    def finish(self):
        """Reads to the close frame, and hangs up."""
        with self:
            assert self.status == 101
            while not self.seen.close:
                self.step()
        return self.seen
