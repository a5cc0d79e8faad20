"""Load on one server, allocd or Nomad, and what it cost the server."""
import contextlib
import json
import os
import re
import subprocess
import tempfile
import time
import urllib.request
from collections import namedtuple
from pathlib import Path

import processes
from bench import memory_kb
from polling import wait_until

Run = namedtuple("Run", "rate p99_ms cpu_us")
SCRIPT = """
local paths, count = {{}}, 0
for path in ([[{paths}]]):gmatch("%S+") do paths[#paths + 1] = path end
math.randomseed({seed})
function unique(path)
    return path .. (path:find("?") and "&" or "?") .. "version={seed}-" .. count
end
function request()
    count = count + 1
    return wrk.format("{method}", {choice})
end
function done(summary, latency)
    io.write(string.format("result %d %d %d\\n", summary.requests, summary.duration,
                           latency:percentile(99)))
end
"""
CHOICES = {"random": "paths[math.random(#paths)]", "in turn": "paths[count % #paths + 1]",
           "never twice": 'unique(paths[math.random(#paths)])'}


class Server:
    """`pid` is the first of its processes."""

    def __init__(self, address, token, pid):
        self.address, self.token, self.pid = address, token, pid
        self.port = int(address.rpartition(":")[2])
        self.first_token, self.runs = token, 0

    @classmethod
    def of(cls, stack):
        return cls(stack.address, stack.token, stack.process.pid)

    def call(self, path, body=None, token=None):
        request = urllib.request.Request(
            self.address + path, None if body is None else json.dumps(body).encode(),
            {"X-Nomad-Token": token or self.token})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            self.index = reply.headers["X-Nomad-Index"]
            return json.loads(reply.read() or "null")

    def become_client(self):
        rules = 'namespace "default" { policy = "write" }'
        self.call("/v1/acl/policy/bench", {"Name": "bench", "Rules": rules})
        self.token = self.new_client_token()
        return self

    def new_client_token(self):
        return self.call("/v1/acl/token", {"Type": "client", "Policies": ["bench"]},
                         self.first_token)["SecretID"]

    def pids(self):
        return [self.pid, *(each.pid for each in processes.descendants(self.pid))]

    def total(self, measure):
        """Over its processes. If one ends meanwhile, it starts again."""
        while Path(f"/proc/{self.pid}").exists():
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                return sum(map(measure, self.pids()))
        raise AssertionError("the server has ended")

    def cpu_seconds(self):
        """Counts the processes that have ended too."""
        def ticks(pid):
            stat = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2]
            return sum(map(int, stat.split()[11:15]))
        return self.total(ticks) / os.sysconf("SC_CLK_TCK")

    def pss_mb(self):
        return self.total(lambda pid: memory_kb(pid, "Pss")) / 1024

    def descriptors(self):
        return self.total(lambda pid: len(os.listdir(f"/proc/{pid}/fd")))

    def settle(self):
        """Returns once it uses under a tenth of a core."""
        def is_idle():
            before = self.cpu_seconds()
            time.sleep(0.3)
            return self.cpu_seconds() - before < 0.03
        wait_until(is_idle, timeout=600, what="the server to be idle")

    def drive(self, paths, connections=32, seconds=2, order="random", method="GET", gzip=False,
              beside=contextlib.nullcontext()):
        """By wrk, within the context `beside`. Any status but 200 is an error."""
        self.runs += 1
        with tempfile.NamedTemporaryFile("w", suffix=".lua") as script, beside:
            script.write(SCRIPT.format(paths=" ".join(paths), seed=self.runs, method=method,
                                       choice=CHOICES[order]))
            script.flush()
            before = self.cpu_seconds()
            report = subprocess.run(
                ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s",
                 script.name, "-H", f"X-Nomad-Token: {self.token}",
                 *(["-H", "Accept-Encoding: gzip"] if gzip else []), self.address],
                capture_output=True, text=True, check=True).stdout
        used = self.cpu_seconds() - before
        assert "Non-2xx" not in report and "Socket errors" not in report, report
        count, microseconds, p99 = map(int, re.search(r"result (.*)", report)[1].split())
        self.settle()
        return Run(max(count, 1) * 1e6 / microseconds, p99 / 1000, used * 1e6 / max(count, 1))
