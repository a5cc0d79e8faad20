"""A plan that was kept while the tables were small does not outlast their growth."""
import json
from contextlib import closing, suppress

from fake_node import add_node, place, settle
from job_specs import sized
from polling import wait_until

GROWTH = 1000
GROW = f"""
    INSERT INTO state.allocs (document, job_type, job_version, imported)
    SELECT document || jsonb_build_object('ID', gen_random_uuid(), 'JobID', 'other', 'NodeID', ''),
           'service', 0, true
      FROM state.allocs, generate_series(1, {GROWTH});
    INSERT INTO state.evals (document)
    SELECT jsonb_build_object('ID', gen_random_uuid(), 'Namespace', 'default', 'JobID', 'other',
                              'Status', 'complete')
      FROM generate_series(1, {GROWTH});
    INSERT INTO state.changes SELECT 1, '{{}}' FROM generate_series(1, {GROWTH})"""
CALLS = ["api.access_facts(NULL, 'alloc', %(alloc)s, true)",
         "api.allocs_get(ARRAY[%(alloc)s::uuid], true)",
         "api.allocs_namespaces(ARRAY[%(alloc)s::uuid])",
         "api.alloc_stubs(ARRAY[%(alloc)s::uuid], true, false, false)",
         "api.allocs_stop(%(stops)s)",
         "api.changes_since((SELECT last_index - 1 FROM state.counter))",
         "api.eval_next()",
         "api.eval_claim()",
         "api.node_watch(%(node)s)",
         "api.node_batch(%(node)s, ARRAY[%(alloc)s::uuid])",
         "api.nodes_report(ARRAY[%(node)s::uuid], %(reports)s)"]


def test_frequent_calls_read_few_rows_of_tables_that_have_just_grown(fresh_stack):
    stack, node = fresh_stack, add_node(fresh_stack)
    alloc = place(stack, sized())[0]["ID"]
    settle(stack)
    for statement in "ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()", "ANALYZE":
        stack.sql(statement)
    given = {"node": node.id, "alloc": alloc,
             "stops": json.dumps([{"AllocID": alloc, "Action": "stop", "Source": "test"}]),
             "reports": json.dumps([{alloc: {"ClientStatus": "running"}}])}

    with closing(stack.connect()) as connection:
        cursor = connection.cursor()

        def rows_read():
            cursor.execute("""SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0))
                                FROM pg_stat_xact_user_tables""")
            return cursor.fetchone()[0]

        def cost(call):
            before = rows_read()
            cursor.execute(f"SELECT FROM {call}", given)
            return rows_read() - before

        def costly():
            found = {call: rows for call in CALLS if (rows := cost(call)) > GROWTH / 4}
            connection.rollback()
            return found

        for _ in range(8):  # PostgreSQL keeps a plan from the sixth use
            costly()
        stack.sql(GROW)
        with suppress(TimeoutError):
            wait_until(lambda: not costly())
        assert costly() == {}
