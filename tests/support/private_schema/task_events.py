"""How task events are stored."""
from private_schema.queries import first

PARTITIONS = "SELECT inhrelid FROM pg_inherits WHERE inhparent = 'state.task_events'::regclass"


def rows_read_to_record(connection, alloc, task_states):
    """How many stored events are read in recording those of a write, given as JSON text."""
    read = f"""SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class
                WHERE oid IN ({PARTITIONS})
                   OR oid IN (SELECT indexrelid FROM pg_index WHERE indrelid IN ({PARTITIONS}))"""
    before = first(connection, read)
    connection.sql("UPDATE state.allocs SET document = document"
                   " || jsonb_build_object('TaskStates', %s::jsonb) WHERE id = %s",
                   task_states, alloc["ID"])
    return first(connection, read) - before
