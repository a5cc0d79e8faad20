"""A plan that was kept while the tables were small does not outlast their growth."""
from contextlib import closing, suppress

from fake_node import add_node, place, settle
from job_specs import sized
from polling import wait_until
from private_schema.query_plans import frequent_calls, grow_busy_tables

GROWTH = 1000


def test_frequent_calls_read_few_rows_of_tables_that_have_just_grown(fresh_stack):
    stack, node = fresh_stack, add_node(fresh_stack)
    alloc = place(stack, sized())[0]["ID"]
    settle(stack)
    for statement in "ALTER SYSTEM SET autovacuum = off", "SELECT pg_reload_conf()", "ANALYZE":
        stack.sql(statement)
    calls = frequent_calls(node.id, alloc)

    with closing(stack.connect()) as connection:
        cursor = connection.cursor()

        def rows_read():
            cursor.execute("""SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0))
                                FROM pg_stat_xact_user_tables""")
            return cursor.fetchone()[0]

        def cost(call):
            before = rows_read()
            cursor.execute(f"SELECT FROM {call}")
            return rows_read() - before

        def costly():
            found = {call: rows for call in calls if (rows := cost(call)) > GROWTH / 4}
            connection.rollback()
            return found

        for _ in range(8):  # PostgreSQL keeps a plan from the sixth use
            costly()
        grow_busy_tables(stack, GROWTH)
        with suppress(TimeoutError):
            wait_until(lambda: not costly())
        assert costly() == {}
