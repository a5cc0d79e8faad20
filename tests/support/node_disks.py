"""Small file systems of a test's own, for an agent's directory."""
import errno
import functools
import os
import subprocess
import tempfile
from contextlib import contextmanager

import pytest


@functools.cache
def can_mount():
    with tempfile.TemporaryDirectory() as place:
        return os.geteuid() == 0 and not subprocess.run(
            ["unshare", "--mount", "mount", "-t", "tmpfs", "tmpfs", place],
            capture_output=True).returncode


needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run tasks as other users")
needs_mounts = pytest.mark.skipif(not can_mount(), reason="it takes the right to mount")


@contextmanager
def own_disk(agent, kind, options):
    """Starts the agent on a new file system, and ends it and its tasks afterwards."""
    agent.directory.mkdir()
    subprocess.run(["mount", "-t", kind, "-o", f"mode=711,{options}", kind, agent.directory],
                   check=True)
    try:
        yield agent.start()
    finally:
        try:
            agent.close()
        finally:
            subprocess.run(["umount", "--lazy", agent.directory], check=True)


def fill(agent):
    with open(agent.directory / "filler", "ab", buffering=0) as filler:
        with pytest.raises(OSError) as raised:
            while True:
                filler.write(bytes(1 << 20))
    assert raised.value.errno == errno.ENOSPC


def make_room(agent):
    (agent.directory / "filler").unlink()
