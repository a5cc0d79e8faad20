"""The stock `nomad` command, in the releases that allocd is tested with."""
import os
import subprocess

import pytest

from peer_releases import find_release
from stack import clean_environment

VERSIONS = ["1.6.3", "1.11.3"]

# For a test of the mirror that does not depend on Nomad's release.
newest_only = pytest.mark.parametrize("version", VERSIONS[-1:])


def environment():
    """Without CHECKPOINT_DISABLE the CLI asks HashiCorp's server for updates."""
    return {**clean_environment(), "CHECKPOINT_DISABLE": "1"}


def find(version):
    return find_release("nomad", version, f"nomad={version}", os.environ.get("NOMAD_PREFIX"))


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
