"""What the benchmarks share: their data, a stack to measure, and the report."""
import contextlib
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from polling import wait_until
from stack import ROOT, Stack

COUNT = 10_000
NOMAD_PORT = 14646
TOOLS = ROOT / "tests/tools"


def memory_kb(pid, kind):
    """`kind` is Rss or Pss."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{kind}:"))


def peak_mb(pid):
    """The most that it has had resident."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM:")) / 1024


def get(address, token, path):
    request = urllib.request.Request(address + path, headers={"X-Nomad-Token": token})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.read()


class Bench:
    def __init__(self):
        self.missed = False
        self.reference = Path(os.environ.get("BENCH_REFERENCE", ROOT / "build/bench-reference"))

    def allocations(self):
        """The path of 10,000 allocations that real Nomad made; kept between runs."""
        if not self.reference.exists():
            print("Having Nomad place 10,000 allocations, which takes a few minutes.", flush=True)
            partial = self.reference.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            subprocess.run([TOOLS / "fill-reference", partial, str(NOMAD_PORT), str(COUNT)],
                           check=True)
            partial.rename(self.reference)
        return self.reference / "allocations.ndjson"

    @contextlib.contextmanager
    def stack(self, *files, env=None):
        """`allocd dev` with its shipped settings and two workers, after importing the files."""
        with tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
            stack = Stack(Path(home, "data"), Path(home, "dev.log"))
            try:
                stack.start(env=env)
                for file in files:
                    done = stack.run("import", file, timeout=900)
                    assert done.returncode == 0, done.stderr
                yield stack
            finally:
                stack.close()

    @contextlib.contextmanager
    def nomad(self):
        """Real Nomad, serving a copy of the same allocations: its address and management token."""
        self.allocations()
        address = f"http://127.0.0.1:{NOMAD_PORT}"
        token = (self.reference / "token").read_text()

        def serves():
            with contextlib.suppress(OSError):
                return get(address, token, "/v1/allocations?per_page=1") != b"[]"

        with tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
            shutil.copytree(self.reference / "data", Path(home, "data"))
            agent = subprocess.Popen([TOOLS / "reference-nomad", home, str(NOMAD_PORT), "--acl",
                                      "--server-only"], stdout=subprocess.DEVNULL)
            self.nomad_pid = agent.pid
            try:
                wait_until(serves, timeout=120, what="Nomad")
                yield address, token
            finally:
                agent.terminate()
                agent.wait()

    def row(self, what, value, unit, most=None, least=None):
        verdict = ""
        if most is not None or least is not None:
            met = value <= most if least is None else value >= least
            target = f"at most {most}" if least is None else f"at least {least}"
            verdict = f"{target}: {'met' if met else 'MISSED'}"
            self.missed |= not met
        print(f"{what:<58} {value:>10,.2f} {unit:<6} {verdict}".rstrip(), flush=True)
