"""The benchmarks and the recording tools, which no other test runs, still load."""
import subprocess
import sys

import pytest

from stack import ROOT, clean_environment


@pytest.mark.parametrize("command, usage", [
    (["tests/bench", "no-such-benchmark"], "usage: scripts/bench"),
    (["tests/tools/record-release"], "TEST_ALLOCD=")])
def test_a_tool_loads_and_gives_its_usage(command, usage):
    done = subprocess.run([sys.executable, *command], cwd=ROOT, capture_output=True, text=True,
                          env={**clean_environment(), "PYTHONPATH": "tests/support"}, timeout=60)
    assert done.returncode == 1 and usage in done.stderr, done.stderr
