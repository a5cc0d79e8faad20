"""The stock `nomad` command, in the releases that allocd is tested with."""
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from stack import clean_environment

VERSIONS = ["1.6.3", "1.11.3"]


def environment():
    """Without CHECKPOINT_DISABLE the CLI asks HashiCorp's server for updates."""
    return {**clean_environment(), "CHECKPOINT_DISABLE": "1"}


def is_release(path, version):
    if not path or not os.access(path, os.X_OK):
        return False
    printed = subprocess.run([path, "version"], env=environment(), capture_output=True, text=True)
    return printed.stdout.split()[:2] == ["Nomad", f"v{version}"]


@functools.cache
def find(version):
    """The path of that release, installed from conda-forge if need be; None if it cannot be."""
    if is_release(shutil.which("nomad"), version):
        return shutil.which("nomad")

    prefix = Path(os.environ.get("NOMAD_PREFIX")
                  or Path(tempfile.gettempdir(), f"reference-nomad-{version}"))
    path = prefix / "bin/nomad"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other pytest processes want it too
        if not path.exists() and shutil.which("micromamba"):
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
                            f"nomad={version}"], timeout=600)
    return path if is_release(path, version) else None


class Nomad:
    """`nomad("alloc", "status", id)` runs against the stack, and returns the CompletedProcess."""

    def __init__(self, path, version, stack):
        self.path = path
        self.version = version
        self.stack = stack

    def __call__(self, *args, env=None, **options):
        return subprocess.run([self.path, *args], capture_output=True, text=True,
                              env={**environment(), **self.stack.env, **(env or {})},
                              **{"timeout": 60, **options})
