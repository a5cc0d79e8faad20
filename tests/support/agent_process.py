"""`allocd agent`, run beside a stack."""
import json
import signal
import subprocess
from pathlib import Path

from polling import wait_until
from stack import BINARY, clean_environment, run_allocd


class Agent:
    """`allocd agent`. It may be stopped or killed, and started again on the same directory."""

    def __init__(self, stack, directory, *settings):
        self.stack = stack
        self.directory = Path(directory)
        self.log_path = self.directory.with_suffix(".log")
        self.settings = settings
        self.process = None

    def launch(self, token=None, env=None):
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [BINARY, "agent", "--dir", self.directory, "--server", self.stack.address,
                 "--name", self.directory.name, *map(str, self.settings)],
                env={**clean_environment(), "ALLOCD_TOKEN": token or self.stack.token,
                     **(env or {})}, stdout=log, stderr=log)
        return self

    def start(self, **options):
        """Returns once it has registered."""
        before = self.log().count("agent registered")
        self.launch(**options)

        def has_registered():
            assert self.process.poll() is None, self.log()
            return self.log().count("agent registered") > before
        wait_until(has_registered, what="the agent to register")
        return self

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(timeout=30)

    def close(self):
        """Ends its tasks too."""
        status = self.stop() if self.process and self.process.poll() is None else 0
        done = run_allocd("agent", "--dir", self.directory, "--end-tasks")
        assert (status, done.returncode) == (0, 0), self.log() + done.stderr

    def log(self):
        return self.log_path.read_text(errors="replace") if self.log_path.exists() else ""

    @property
    def identity(self):
        return json.loads((self.directory / "state/node.json").read_text())["Content"]

    @property
    def id(self):
        return self.identity["ID"]

    def path(self, alloc, *names):
        """Inside the allocation's directory."""
        return self.directory.joinpath("alloc", alloc["ID"], *names)

    def output(self, alloc, task="t", stream="stdout"):
        path = self.path(alloc, f"alloc/logs/{task}.{stream}.0")
        return path.read_text() if path.exists() else ""
