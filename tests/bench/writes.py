"""Large writes on a simulated fleet, each beside another caller's small writes.

BENCH_SCALE, such as 0.1, shrinks the counts for a quick look. The targets are for the full size.
"""
import contextlib
import os
import statistics
import time

from bystander import Bystander
from drive import Server
from fleet import Fleet
from job_specs import sized
from polling import wait_until
from replies import ok

SCALE = float(os.environ.get("BENCH_SCALE", 1))
NODES = 100
PATIENCE = 600


def scaled(count):
    return max(1, round(count * SCALE))


class Cost:
    """Of a `with` block: the time, and the CPU of nginx, the workers and PostgreSQL until they are
    idle again. The CPU includes what heartbeats and the small writes take meanwhile."""

    def __init__(self, stack):
        self.server, self.bystander = Server.of(stack), Bystander(stack)

    def __enter__(self):
        self.cpu = -self.server.cpu_seconds()
        self.bystander.__enter__()
        self.seconds = -time.monotonic()
        return self

    def __exit__(self, failure, *_):
        self.seconds += time.monotonic()
        self.bystander.__exit__()
        if not failure:
            self.server.settle()
        self.cpu += self.server.cpu_seconds()


@contextlib.contextmanager
def cluster(bench, nodes=NODES, **size):
    with bench.stack() as stack, Fleet(stack, nodes, **size) as fleet:
        yield stack, fleet


def wait_for(condition, what):
    wait_until(condition, timeout=PATIENCE, what=what)


def register(stack, spec):
    return ok(stack.put("/v1/jobs", {"Job": spec})).json()["EvalID"]


def eval_status(stack, eval_id):
    return ok(stack.get(f"/v1/evaluation/{eval_id}")).json()["Status"]


def has_allocs(stack, condition="true"):
    return stack.sql(f"SELECT FROM allocd.allocations WHERE {condition} LIMIT 1") != []


def place(stack, fleet, count):
    before = fleet.count_heard("healthy")
    with Cost(stack) as cost:
        register(stack, sized(count, memory=64, cpu=20))
        wait_for(lambda: fleet.count_heard("healthy") >= before + count, "all to be healthy")
    assert stack.sql("SELECT count(*) FROM allocd.allocations"
                     " WHERE client_status = 'running'") == [(count,)]
    return cost


def report_ending(bench, what, cost):
    bench.row(what, cost.seconds, "s", most=60)
    bench.row("  CPU", cost.cpu, "s")
    cost.bystander.report(bench)


def run_placing(bench):
    """Places and stops a big job, and places a tenth of it."""
    count = scaled(50_000)
    with cluster(bench) as (stack, fleet):
        tenth = place(stack, fleet, count // 10)
    bench.row(f"place {count // 10:,} and hear them healthy, CPU", tenth.cpu, "s")
    with cluster(bench) as (stack, fleet):
        whole = place(stack, fleet, count)
        bench.row(f"place {count:,} and hear them healthy, CPU", whole.cpu, "s", most=90)
        bench.row("  against a tenth of them", whole.cpu / tenth.cpu, "x", most=12)
        bench.row("  time", whole.seconds, "s")
        whole.bystander.report(bench)

        with Cost(stack) as cost:
            stop = ok(stack.delete("/v1/job/web")).json()["EvalID"]
            wait_for(lambda: fleet.count_heard("complete") >= count, "all to have ended")
            wait_for(lambda: eval_status(stack, stop) == "complete", "the evaluation")
        report_ending(bench, f"stop {count:,} and hear them end", cost)


def run_purging(bench):
    count = scaled(50_000)
    with cluster(bench) as (stack, fleet):
        place(stack, fleet, count)
        with Cost(stack) as cost:
            ok(stack.delete("/v1/job/web?purge=true"))
            wait_for(lambda: fleet.count_heard("complete") >= count, "all to have ended")
            wait_for(lambda: not has_allocs(stack), "all to be forgotten")
        report_ending(bench, f"purge {count:,}: hear them end, and forget them", cost)


def run_silence(bench):
    count = scaled(40_000)
    with cluster(bench) as (stack, fleet):
        place(stack, fleet, count)
        survivor, *silent = fleet.nodes

        def down():
            return [each for each in ok(stack.get("/v1/nodes")).json() if each["Status"] == "down"]

        with Cost(stack) as cost:
            fleet.silence(silent)
            began = time.monotonic()
            wait_for(lambda: len(down()) >= len(silent), "the nodes to be down")
            until_down = time.monotonic() - began
            wait_for(lambda: not has_allocs(stack, f"node_id <> '{survivor.id}'"
                                                   " AND client_status <> 'lost'"), "the losses")
        assert {each["ID"] for each in down()} == {each.id for each in silent}
        newest = dict(stack.sql("SELECT node_id::text, max(create_index)"
                                "  FROM allocd.allocations GROUP BY 1"))
        late = sum(newest.get(each["ID"], 0) > each["ModifyIndex"] for each in down())
        bench.row(f"{len(silent)} silent nodes with {count:,}: all down, after the TTL",
                  until_down - fleet.ttl, "s", most=10)
        bench.row("  all their allocations lost, after the TTL", cost.seconds - fleet.ttl, "s")
        bench.row("  nodes that were given more once down", late, "", most=0)
        cost.bystander.report(bench)


def run_blocked(bench):
    """Each small job is submitted just after room is freed, which concerns every blocked job."""
    nodes, blocked = scaled(1000), scaled(200)
    with cluster(bench, nodes, cpu=4000, memory=8000) as (stack, fleet):
        for number in range(blocked):
            register(stack, sized(memory=9000, name=f"large-{number}"))
        wait_for(lambda: len(ok(stack.get("/v1/evaluations?status=blocked")).json()) == blocked,
                 "the large jobs to be blocked")
        waits = []
        with Bystander(stack) as bystander:
            for number in range(10):
                name, began = f"small-{number}", time.monotonic()
                register(stack, sized(name=name))
                wait_for(lambda: ok(stack.get(f"/v1/job/{name}/allocations")).json(), name)
                waits.append(time.monotonic() - began)
                ok(stack.delete(f"/v1/job/{name}"))
                wait_for(lambda: fleet.count_heard("complete") > number, f"{name} to end")
        bench.row(f"a small job beside {blocked} blocked on {nodes:,} nodes, slowest of 10",
                  max(waits), "s", most=0.5)
        bench.row("  median", statistics.median(waits), "s")
        bystander.report(bench)
