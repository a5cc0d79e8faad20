"""Finds or installs a given release of Nomad or Vault."""
import fcntl
import functools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path


def is_release(path, program, version):
    if not path or not os.access(path, os.X_OK):
        return False
    # Without CHECKPOINT_DISABLE, Nomad asks HashiCorp's server for updates.
    done = subprocess.run([path, "version"], env={"CHECKPOINT_DISABLE": "1"}, capture_output=True,
                          text=True)
    return done.stdout.replace(",", " ").split()[:2] == [program.title(), f"v{version}"]


@functools.cache
def find_release(program, version, package, prefix=None):
    """The path of that release, installed from conda-forge if need be; None if it cannot be."""
    if is_release(shutil.which(program), program, version):
        return shutil.which(program)

    prefix = Path(prefix or Path(tempfile.gettempdir(), f"reference-{program}-{version}"))
    path = prefix / "bin" / program
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # other pytest processes want it too
        if not path.exists() and shutil.which("micromamba"):
            subprocess.run(["micromamba", "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
                            package], timeout=600)
    return path if is_release(path, program, version) else None
