"""Queries of history with half a million states, then the cookbook and gets with a million."""
import time

from drive import Server
from filtering import compare
from private_schema.history import plant_long_history
from sql_cookbook import as_reader, buffers_touched, cookbook, with_variables

QUERIES = {
    "A job's states": "SELECT * FROM allocd.allocation_history WHERE job_id = 'job7'",
    "A node's states": "SELECT * FROM allocd.allocation_history WHERE node_id = md5('7')::uuid",
    "The states at a moment": "SELECT * FROM allocd.allocations_at(now() - interval '9 days')"}


def seconds(stack, query):
    began = time.monotonic()
    as_reader(stack, query)
    return time.monotonic() - began


def measure_queries(bench, stack):
    chart = cookbook()["CPU and memory reserved by namespace over time"]
    chart = chart.replace("(0, 24)", "(0, 720)")
    bench.row("A 30-day hourly chart, with JIT on", seconds(stack, chart) * 1000, "ms")
    stack.sql("ALTER DATABASE allocd SET jit = off")
    for what, query, most in [("A 30-day hourly chart", chart, 50),
                              *((what, query, 5) for what, query in QUERIES.items())]:
        bench.row(f"{what}, of 500,000", seconds(stack, query) * 1000, "ms", most=1000)
        bench.row("  thousands of buffers touched", buffers_touched(stack, query) / 1000, "",
                  most=most)
    stack.sql("ALTER DATABASE allocd RESET jit")


def run(bench):
    with bench.stack(bench.allocations()) as stack, bench.stack(bench.allocations()) as plain:
        paths = [f"/v1/allocation/{id}?namespace={namespace}" for id, namespace in
                 stack.sql("SELECT id, namespace FROM allocd.allocations LIMIT 1000")]
        plant_long_history(stack, 125_000, from_day=30)
        measure_queries(bench, stack)

        plant_long_history(stack, 125_000, from_day=80, to_day=30)
        stack.sql("CHECKPOINT")
        (node, moment), = stack.sql("SELECT md5('1')::uuid, now() - interval '40 days'")
        for question, query in cookbook().items():
            bench.row(question, seconds(stack, with_variables(query, node=node, moment=moment)),
                      "s", most=1)
        for each in stack, plain:
            each.sql("VACUUM ANALYZE")
            each.sql("CHECKPOINT")
        after, before = compare(Server.of(stack), Server.of(plain), paths)
        bench.row("Gets with that history, against gets without", after / before, "x", least=0.9)
