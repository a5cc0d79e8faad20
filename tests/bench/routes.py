"""Every GET that the database answers, beside Nomad; then reads while collection runs.

Imported allocations bring no jobs, nodes or evaluations. So here allocd is given the jobs that
Nomad was given, and places them on simulated nodes.
"""
import contextlib
import re
import runpy
import statistics
import threading
import urllib.error

from bench import COUNT, TOOLS
from drive import Server
from filtering import JOBS
from fleet import Fleet
from metrics import metrics
from polling import wait_until
from route_table import get_routes
from watching import OF_JOB

NODES, VARIABLES, MOST_SUBJECTS = 11, 100, 500
RULES = """namespace "default" { policy = "write" }\nnode { policy = "read" }"""
job = runpy.run_path(str(TOOLS / "fill-reference"))["job"]


def add_records(server):
    """Those that neither has yet. Returns the accessor of a client token, and its secret."""
    for number in range(VARIABLES):
        server.call(f"/v1/var/app/{number}", {"Items": {"password": "x" * 32}})
    server.call("/v1/jobs", {
        "Job": {**job(JOBS, "none"), "ID": "with-source"},
        "Submission": {"Format": "hcl2", "Source": "# a job file\n" * 100}})
    server.call("/v1/acl/policy/reader", {"Name": "reader", "Rules": RULES})
    made = server.call("/v1/acl/token", {"Type": "client", "Policies": ["reader"]})
    return made["AccessorID"], made["SecretID"]


def paths_by_route(server, accessor):
    def ids(path):
        return [each["ID"] for each in server.call(path)][:MOST_SUBJECTS]

    subjects = {"allocation": ids("/v1/allocations"), "job": ids("/v1/jobs"),
                "node": ids("/v1/nodes"), "evaluation": ids("/v1/evaluations"),
                "var": [f"app/{number}" for number in range(VARIABLES)],
                "service": [f"svc-{number}" for number in range(JOBS)],
                "namespace": ["default"], "acl/policy": ["reader"], "acl/token": [accessor]}

    def paths(pattern):
        if pattern.endswith("/submission"):
            return ["/v1/job/with-source/submission?version=0"]
        kind = re.match(r"/v1/(.*)/\{", pattern)
        return [re.sub(r"\{.*\}", each, pattern) for each in (subjects[kind[1]] if kind else [""])]

    return {pattern: paths(pattern) for pattern, is_shared in get_routes().items() if is_shared}


def choose_token(server, tokens, path):
    """Takes the first that may read the path. False if the server has no such thing."""
    for server.token in tokens:
        try:
            server.call(path)
            return True
        except urllib.error.HTTPError as refusal:
            if refusal.code != 403:
                return False
    raise AssertionError(f"no token may read {path}")


def ratio(contenders, **options):
    """One run each, or the median of three if it is close."""
    def one():
        ours, nomad = (server.drive(paths, seconds=1, **options).rate
                       for server, paths in contenders)
        return ours / nomad
    first = one()
    return first if first > 1.5 else statistics.median([first, one(), one()])


def race_routes(bench, servers):
    tokens, paths = {}, {}
    for server in servers:
        accessor, secret = add_records(server)
        tokens[server], paths[server] = [secret, server.token], paths_by_route(server, accessor)
        server.settle()
    for pattern in paths[servers[0]]:
        contenders = [(server, paths[server][pattern]) for server in servers]
        answers = [choose_token(server, tokens[server], its[0]) for server, its in contenders]
        assert answers[0] or not answers[1], f"allocd does not answer {pattern}"
        if all(answers):
            connections = 2 if pattern in ("/v1/allocations", "/v1/node/{id}/allocations") else 32
            bench.row(pattern, ratio(contenders, connections=connections), "x", least=1)
            bench.row("    gzipped", ratio(contenders, connections=connections, gzip=True), "x",
                      least=1)
        elif answers[0]:
            bench.row(f"{pattern}, not in Nomad", servers[0].drive(contenders[0][1]).rate, "/s")
        else:
            print(f"{pattern} is off in both, as they are shipped", flush=True)
    for server in servers:
        server.token = tokens[server][1]


@contextlib.contextmanager
def collecting(server):
    collector = threading.Thread(target=server.call, args=["/v1/system/gc", {}])
    collector.start()
    yield
    collector.join()


def read_beside_collection(bench, stack, fleet):
    """Half of the jobs are stopped and collected, while the others' allocations are read."""
    server, kept = Server.of(stack), OF_JOB[JOBS // 2:]
    for number in range(JOBS // 2):
        assert stack.delete(f"/v1/job/job-{number:05d}").status == 200
    wait_until(lambda: fleet.count_heard("complete") >= COUNT // 2, timeout=300)
    server.settle()
    server.drive(kept)
    alone, before = server.drive(kept), metrics(stack)
    beside, after = server.drive(kept, beside=collecting(server)), metrics(stack)
    wait_until(lambda: stack.sql("SELECT count(*) FROM allocd.allocations") == [(COUNT // 2,)],
               timeout=300)
    hits, misses = (after[name] - before[name]
                    for name in ("allocd_cache_hits_total", "allocd_cache_misses_total"))
    bench.row("reads while 5,000 allocations are collected, against alone",
              beside.rate / alone.rate, "x")
    bench.row("    answered from the cache", 100 * hits / (hits + misses), "%", least=99)


def run(bench):
    with bench.stack() as stack, Fleet(stack, NODES) as fleet:
        ours = Server.of(stack)
        for number in range(JOBS):
            ours.call("/v1/jobs", {"Job": job(number, fleet.nodes[number % NODES].id)})
        wait_until(lambda: fleet.count_heard("healthy") >= COUNT, timeout=300)
        stack.sql("VACUUM ANALYZE")
        with bench.nomad() as nomad:
            race_routes(bench, [ours, Server(*nomad, bench.nomad_pid)])
        read_beside_collection(bench, stack, fleet)
