"""allocd beside Nomad, on the same 10,000 allocations and the same requests."""
import contextlib
import json
import random
import shutil
import statistics
import subprocess
import tempfile
from pathlib import Path

import chart
from drive import Run, Server
from filtering import BY_JOB
from polling import wait_until
from stack import ROOT, free_port
from watching import (OF_JOB, ROUNDS, cpu_ms_per_followed_stop, cpu_ms_per_write, last_answer_ms,
                      stopping)

FIRST_PAGE = "/v1/allocations?per_page=100"


def gets(stubs):
    return [f"/v1/allocation/{stub['ID']}" for stub in stubs]


def deep_pages(stubs):
    return [f"{FIRST_PAGE}&next_token={stub['CreateIndex']}.{stub['ID']}" for stub in stubs]


def median_run(runs):
    return Run(*map(statistics.median, zip(*runs)))


class Contest:
    def __init__(self, bench, ours, nomad):
        self.bench, self.ours, self.nomad = bench, ours, nomad
        self.servers = ours, nomad
        self.rows = []

    def report(self, what, ratio, least, detail):
        self.bench.row(what, ratio, "x", least=least)
        print(f"    {detail}", flush=True)
        self.rows.append((what, ratio, least))

    def race(self, what, least, paths, beside=contextlib.nullcontext, same=True, **options):
        for path in random.Random(1).sample(paths, min(len(paths), 5)) if same else []:
            assert self.ours.call(path) == self.nomad.call(path), path
        rounds = [[server.drive(paths, beside=beside(server), **options) for server in self.servers]
                  for _ in range(ROUNDS)]
        ours, nomad = map(median_run, zip(*rounds))
        self.report(what, statistics.median(a.rate / b.rate for a, b in rounds), least,
                    f"{ours.rate:,.0f} and {nomad.rate:,.0f} /s; p99 {ours.p99_ms:.1f} and "
                    f"{nomad.p99_ms:.1f} ms; CPU {ours.cpu_us:,.0f} and {nomad.cpu_us:,.0f} us")

    def cost(self, what, least, unit, measure):
        """For a figure that is better when smaller."""
        ours, nomad = map(measure, self.servers)
        self.report(what, nomad / ours, least, f"{ours:,.1f} and {nomad:,.1f} {unit}")


def file_rate(body):
    """nginx alone, with one allocation as a file: the most that anything behind it could reach."""
    with tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
        port = free_port()
        Path(home).chmod(0o755)
        Path(home, "file").write_text(body)
        Path(home, "conf").write_text(
            "daemon off; worker_processes 2; pid pid; events {} http { access_log off; "
            + "".join(f"{kind}_temp_path {home}; "
                      for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
            + f"server {{ listen 127.0.0.1:{port}; root {home}; }} }}")
        program = shutil.which("nginx") or "/usr/sbin/nginx"
        with subprocess.Popen([program, "-p", home, "-c", "conf", "-e", "stderr"]) as nginx:
            try:
                wait_until(Path(home, "pid").exists)
                return Server(f"http://127.0.0.1:{port}", "none", nginx.pid).drive(["/file"]).rate
            finally:
                nginx.terminate()


def reads(contest, stubs):
    ours, race, ids = contest.ours, contest.race, gets(stubs)
    contest.bench.row("nginx serving a file", file_rate(json.dumps(ours.call(ids[0]))), "/s")
    race("get, cold cache", 1, ids, order="never twice")
    ours.drive(ids, seconds=8, order="in turn")
    race("get, random ids", 3, ids)
    race("get with index=1", 3, [f"{path}?index=1" for path in ids])
    race("get, one connection", 1, ids, connections=1)
    ours.drive(ids, seconds=8, order="in turn", gzip=True)
    race("get with gzip", 10, ids, gzip=True)
    prefixes = [f"/v1/allocations?prefix={stub['ID'][:8]}" for stub in stubs]
    race("prefix, cold cache", 1, prefixes, order="never twice")
    ours.drive(prefixes, seconds=8, order="in turn")
    race("prefix", 1, prefixes)
    race("first page of 100", 3, [FIRST_PAGE])
    race("first page with index=1", 4, [f"{FIRST_PAGE}&index=1"])
    race("a job's allocations, random jobs", 2, OF_JOB)
    services = [f"{path}/services" for path in ids]
    ours.drive(services, seconds=4, order="in turn")
    race("an allocation's services", 1, services)
    race("pages from random deep tokens", 20, deep_pages(stubs))
    race("JobID filter, random jobs", 50, BY_JOB, seconds=4)
    race("whole list, 2 connections", 4, ["/v1/allocations"], connections=2)
    contest.cost("memory after these reads (PSS)", 2, "MB", Server.pss_mb)


def writes(contest, stubs):
    ours, race, ids = contest.ours, contest.race, gets(stubs)
    stops = [f"{path}/stop" for path in random.Random(2).sample(ids, len(ids))]
    contest.cost("1,000 filtered waiters, CPU a write", 20, "ms",
                 lambda server: cpu_ms_per_write(server, stubs, 100 if server is ours else 1))
    contest.cost("10,000 waiters, last answer", 3, "ms",
                 lambda server: last_answer_ms(server, ids[0], 10_000))
    contest.cost("3,000 with a token each, last answer", 2, "ms", lambda server: last_answer_ms(
        server, ids[1], 3000, [server.new_client_token() for _ in range(3000)]))
    contest.cost("2,000 job watchers, CPU a stop", 5, "ms",
                 lambda server: cpu_ms_per_followed_stop(server, stops))
    ours.drive(ids, seconds=8, order="in turn")
    beside = {"beside": lambda server: stopping(server, stops), "same": False}
    race("get beside 50 stops a second", 3, ids, **beside)
    race("filter beside 50 stops a second", 50, BY_JOB, seconds=4, **beside)
    race("stops, 16 clients", 2, stops, same=False, method="PUT", connections=16)


def run(bench):
    with bench.stack(bench.allocations()) as stack, bench.nomad() as nomad:
        stack.sql("VACUUM ANALYZE")
        stack.sql("CHECKPOINT")
        contest = Contest(bench, Server.of(stack), Server(*nomad, bench.nomad_pid))
        for server in contest.servers:
            server.become_client().settle()
        stubs = contest.nomad.call("/v1/allocations")
        reads(contest, stubs)
        writes(contest, stubs)
    (ROOT / "build/speed.svg").write_text(chart.draw(contest.rows))
