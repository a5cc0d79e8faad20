"""Ways to kill and freeze a stack's processes, and to fill a database's disk."""
import os
import signal
import subprocess
from contextlib import contextmanager, suppress

import processes
from polling import wait_until


def replace(stack, kind, pid, number):
    count = len(stack.pids(kind))
    os.kill(pid, number)
    wait_until(lambda: len(set(stack.pids(kind)) - {pid}) == count, what=f"another {kind}")


@contextmanager
def frozen(postmaster):
    os.kill(postmaster, signal.SIGSTOP)
    pids = [child.pid for child in processes.children(postmaster)]
    try:
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
        yield
    finally:
        for pid in [*pids, postmaster]:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


IN_NAMESPACES = ["unshare", "--map-root-user", "--mount"]

# In namespaces of its own, where it needs no privilege: puts a small tmpfs in place of a directory,
# and waits. Servers then join it there.
ON_SMALL_DISK = """
    set -e
    mv "$1" "$1.old"; mkdir "$1"
    mount -t tmpfs -o size=64m,mode=700 tmpfs "$1"; cp -R "$1.old"/* "$1"
    echo mounted; read -r _
"""


def has_namespaces(site):
    return not subprocess.run([*IN_NAMESPACES, "mount", "-t", "tmpfs", "tmpfs", site.home],
                              **site.options).returncode


class SmallDisk:
    """Restarts the server with one of its directories, `base` or `pg_wal`, on a small disk."""

    def __init__(self, server, name):
        self.server = server
        self.directory = server.directory / name
        server.stop(signal.SIGINT)
        holder = server.site.enter_context(subprocess.Popen(
            [*IN_NAMESPACES, "sh", "-c", ON_SMALL_DISK, "sh", self.directory],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, **server.site.options))
        assert holder.stdout.readline() == b"mounted\n"
        self.inside = ["nsenter", f"--target={holder.pid}", "--user", "--mount",
                       "--preserve-credentials"]
        self.start_server()

    def start_server(self):
        self.server.start(*self.inside, "unshare", "--map-user=1", "--map-group=1")

    def fill(self):
        self.server.site.run(*self.inside, "sh", "-c", '! head -c 64m /dev/zero >"$0"',
                             self.directory / "filler")

    def free(self):
        self.server.site.run(*self.inside, "rm", self.directory / "filler")
