"""What a stop and a dispatched allocation leave on disk, and in which tables."""
import base64
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from agent_process import Agent
from fake_node import settle
from job_runs import register
from job_specs import batch, task
from polling import wait_until
from private_schema.storage import bytes_by_table, prune_changes
from replies import ok

STOPS = 5000
DISPATCHES = 400
AT_ONCE = 100

# It lasts long enough for the agent to report that it runs, and then that it has ended.
RENDER = task("cat local/input.json; sleep 2", name="render", Resources={"CPU": 5, "MemoryMB": 10},
              DispatchPayload={"File": "input.json"}, Identity={"Name": "default", "File": True})
REPORT = {**batch(RENDER, name="report", EphemeralDisk={"SizeMB": 150}),
          "ParameterizedJob": {"Payload": "required", "MetaRequired": ["customer"]}}


def report_growth(bench, what, before, after, count, most):
    growth = {table: [(now - then) / count for now, then in zip(sizes, before.get(table, [0] * 3))]
              for table, sizes in after.items()}
    bench.row(what, sum(map(sum, growth.values())) / 1000, "KB", most=most)
    for table, parts in sorted(growth.items(), key=lambda each: -sum(each[1])):
        if abs(sum(parts)) >= 5:
            heap, toast, indexes = map(round, parts)
            bench.row(f"    {table}: rows {heap}, TOAST {toast}, indexes {indexes}",
                      sum(parts), "B")


def measure_stops(bench):
    """The first half of the stops fills the log of changes, which then grows no more."""
    with bench.stack(bench.allocations()) as stack:
        paths = [f"/v1/allocation/{id}/stop?namespace={namespace}" for id, namespace in stack.sql(
            "SELECT id, namespace FROM allocd.allocations ORDER BY id LIMIT %s", 2 * STOPS)]
        sizes = []
        for half in paths[:STOPS], paths[STOPS:]:
            for path in half:
                ok(stack.put(path))
            settle(stack)
            prune_changes(stack)
            sizes.append(bytes_by_table(stack))
        report_growth(bench, "A stop, with its evaluation and audit row", *sizes, STOPS, most=2)
        bench.row("    The log of changes, at its limit", sum(sizes[1]["changes"]) / 1e6, "MB")


def dispatch(stack, number):
    payload = json.dumps({"invoice": number, "format": "pdf"}).encode()
    ok(stack.put("/v1/job/report/dispatch", {"Payload": base64.b64encode(payload).decode(),
                                             "Meta": {"customer": f"customer-{number}"}}))


def run_and_collect(stack, numbers):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: dispatch(stack, number), numbers))
    wait_until(lambda: stack.sql("SELECT count(*) FROM allocd.allocations"
                                 " WHERE client_status = 'complete'") == [(len(numbers),)],
               timeout=300, what="the dispatched jobs to complete")

    def is_collected():
        ok(stack.put("/v1/system/gc"))
        return not ok(stack.get("/v1/allocations")).json()
    wait_until(is_collected, what="collection")


def measure_dispatches(bench):
    """On a real agent, so that the reports are real too."""
    with bench.stack() as stack, tempfile.TemporaryDirectory(prefix="allocd-bench-") as home:
        agent = Agent(stack, Path(home, "node"))
        try:
            agent.start()
            register(stack, REPORT)
            run_and_collect(stack, range(AT_ONCE))  # so that no table is counted from empty
            before = bytes_by_table(stack)
            for first in range(AT_ONCE, AT_ONCE + DISPATCHES, AT_ONCE):
                run_and_collect(stack, range(first, first + AT_ONCE))
        finally:
            agent.close()
        report_growth(bench, "A dispatched batch allocation, once collected", before,
                      bytes_by_table(stack), DISPATCHES, most=12)
        (states, events), = stack.sql("SELECT (SELECT count(*) FROM allocd.allocation_history),"
                                      "       (SELECT count(*) FROM allocd.task_events)")
        bench.row("    Its states in history", states / (AT_ONCE + DISPATCHES), "")
        bench.row("    Its task events", events / (AT_ONCE + DISPATCHES), "")


def run(bench):
    measure_stops(bench)
    measure_dispatches(bench)
