"""A real `allocd dev`, and the ways in which users reach it."""
import http.client
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import processes
from polling import wait_until
from private_schema.shared_stack import empty_tables
from sql_client import Database

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT / "tests/samples"
BINARY = Path(os.environ.get("TEST_ALLOCD", ROOT / "build/allocd")).resolve()

# The default for `token=`. None sends no token.
MANAGEMENT = object()


def clean_environment():
    """Ours, without what would aim a command at the developer's own servers."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith(("ALLOCD_", "NOMAD_", "PG"))
            and not name.lower().endswith("_proxy")}


def run_allocd(*args, env=None, **options):
    """Runs the binary to its end. Output is captured, as text unless `input` is bytes."""
    options = {"text": not isinstance(options.get("input"), bytes), "timeout": 120, **options}
    return subprocess.run([BINARY, *map(str, args)], env={**clean_environment(), **(env or {})},
                          capture_output=True, **options)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def text(self):
        return self.body.decode()

    @property
    def index(self):
        return int(self.headers["X-Nomad-Index"])

    def json(self):
        return json.loads(self.body)


class Stack:
    def __init__(self, directory, log, workers=2, binary=BINARY, agent=False):
        self.directory = Path(directory)
        self.log_path = Path(log)
        self.workers = workers
        self.binary = binary
        self.agent = agent
        self.port = free_port()
        self.process = None
        self.env = {}
        self._emptier = None

    def launch(self, *args, env=None, **options):
        """Starts `allocd dev` without waiting for it. `options` are Popen's."""
        self._log_start = len(self.log()) if self.log_path.exists() else 0
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [self.binary, "dev", "--dir", self.directory, "--port", str(self.port),
                 "--workers", str(self.workers), *([] if self.agent else ["--no-agent"]), *args],
                env={**clean_environment(), **(env or {})}, stdout=log, stderr=log, **options)

    def start(self, *args, **options):
        self.launch(*args, **options)
        wait_until(self._is_ready, timeout=120, what="allocd dev to be ready")
        words = shlex.split((self.directory / "env").read_text())
        self.env = dict(word.split("=", 1) for word in words if word != "export")
        self.address = self.env["NOMAD_ADDR"]
        self.token = self.env["NOMAD_TOKEN"]
        self.database = self.env["ALLOCD_DATABASE"]
        return self

    def _is_ready(self):
        assert self.process.poll() is None, f"allocd dev ended:\n{self.log()}"
        return "allocd is ready" in self.log()[self._log_start:]

    def stop(self, number=signal.SIGTERM):
        """Returns the exit status."""
        self._emptier = None
        self.process.send_signal(number)
        try:
            return self.process.wait(timeout=60)
        finally:
            self.process.kill()

    def close(self):
        if self.process and self.process.poll() is None:
            assert self.stop() == 0, self.log()

    def log(self):
        """What dev and its workers have printed."""
        return self.log_path.read_text(errors="replace")

    @property
    def runtime_directory(self):
        """Where its sockets are."""
        return Path((self.directory / "runtime").read_text())

    def pids(self, kind):
        """Of dev's children: "worker", "agent", or the first of "nginx" or "postgres"."""
        mark = {"worker": "serve", "agent": "--server", "mirror": "mirror",
                "nginx": "nginx: master",
                "postgres": "--listen_addresses"}[kind]
        return sorted(child.pid for child in processes.children(self.process.pid)
                      if any(word.startswith(mark) for word in processes.arguments(child.pid)))

    def request(self, method, path, body=None, token=MANAGEMENT, headers=None, timeout=60):
        """One request on a new connection. A body that is not text or bytes is sent as JSON."""
        token = self.token if token is MANAGEMENT else token
        headers = {**({} if token is None else {"X-Nomad-Token": token}), **(headers or {})}
        if body is not None and not isinstance(body, (str, bytes)):
            body = json.dumps(body)
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as link:
            link.request(method, path, body.encode() if isinstance(body, str) else body, headers)
            reply = link.getresponse()
            return Response(reply.status, reply.headers, reply.read())

    def get(self, path, **options):
        return self.request("GET", path, **options)

    def put(self, path, body=None, **options):
        return self.request("PUT", path, body, **options)

    def post(self, path, body=None, **options):
        return self.request("POST", path, body, **options)

    def delete(self, path, **options):
        return self.request("DELETE", path, **options)

    def connect(self):
        """As the administrator, for a transaction. The caller closes it."""
        return Database(self.database).connect()

    def sql(self, query, *params):
        """Runs and commits it as the administrator. Returns the rows, as tuples."""
        return Database(self.database).sql(query, *params)

    def run(self, *args, env=None, **options):
        """`allocd ARGS`, as after `. DIR/env`. Returns the CompletedProcess."""
        return run_allocd(*args, env={**self.env, **(env or {})}, **options)

    def discard(self):
        """Stops it, and frees the disk that its database takes."""
        try:
            self.close()
        finally:
            shutil.rmtree(self.directory / "postgres", ignore_errors=True)

    def empty(self):
        """Keeps its connection, since a new one spends longer compiling triggers than deleting."""
        self._emptier = self._emptier or self.connect()
        with self._emptier:
            empty_tables(self._emptier, self.token)


@contextmanager
def running_stack(home, workers=2, env=None):
    """For a fixture that several tests share."""
    stack = Stack(home / "data", home / "dev.log", workers=workers)
    try:
        yield stack.start(env=env)
    finally:
        stack.discard()
