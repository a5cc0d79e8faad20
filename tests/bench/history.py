"""Live reads and the cookbook, with a million rows of history."""
import time

from drive import Server
from filtering import compare
from sql_cookbook import as_reader, cookbook, with_variables

# 250,000 allocations over 80 days, with four states and four events each. No snapshots are made:
# nothing that is measured reads them.
FILL = """
    CREATE TEMPORARY TABLE past AS
    SELECT md5(n::text)::uuid AS id, step, born, born + step * interval '10 minutes' AS at,
           'team' || n % 10 AS namespace, 'job' || n % 500 AS job,
           md5((n % 200)::text)::uuid AS node
      FROM generate_series(1, 250000) AS n, generate_series(0, 3) AS step,
           LATERAL (SELECT now() - (250000 - n) * interval '27 seconds' AS born) AS b;
    INSERT INTO state.alloc_history (
        alloc_id, index, modify_index, recorded_at, changed_at, ended_at, event_type, gone,
        namespace,
        job_id, job_version, task_group, name, node_id, client_status, cpu, memory_mb, created_at)
    SELECT id, 1, step, at, at, at + interval '10 minutes', 'AllocationUpdated', step = 3,
           namespace,
           job, 0, 'g', job, node,
           ('{pending,running,failed,failed}'::allocd.client_status[])[step + 1], 100, 128, born
      FROM past;
    INSERT INTO state.task_events (alloc_id, task, time, type, at, namespace, job_id, fails_task)
    SELECT id, 't', step, 'Restarting', at, namespace, job, step = 3 FROM past;
    ANALYZE state.alloc_history, state.task_events"""


def run(bench):
    with bench.stack(bench.allocations()) as stack, bench.stack(bench.allocations()) as plain:
        paths = [f"/v1/allocation/{id}?namespace={namespace}" for id, namespace in
                 stack.sql("SELECT id, namespace FROM allocd.allocations LIMIT 1000")]
        stack.sql(FILL)
        stack.sql("CHECKPOINT")
        (node, moment), = stack.sql("SELECT md5('1')::uuid, now() - interval '40 days'")
        for question, query in cookbook().items():
            began = time.monotonic()
            as_reader(stack, with_variables(query, node=node, moment=moment))
            bench.row(question, time.monotonic() - began, "s", most=1)
        for each in stack, plain:
            each.sql("VACUUM ANALYZE")
            each.sql("CHECKPOINT")
        after, before = compare(Server.of(stack), Server.of(plain), paths)
        bench.row("Gets with that history, against gets without", after / before, "x", least=0.9)
