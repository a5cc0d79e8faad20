"""Dumps and upgrades."""
import io
from contextlib import closing, contextmanager
from pathlib import Path

from private_schema.counter import last_index

SQL = Path(__file__).resolve().parents[3] / "sql"

ALL_SCHEMAS = ["allocd", "state", "api"]

MIGRATIONS = sorted((SQL / "migrations").glob("*.sql"))

# Scratch space, and queues of work.
EMPTY_AT_REST = {"allocs_to_repair", "unsettled_nodes", "returned_jobs", "job_stops",
                 "purged_allocs", "system_rounds"}

# Columns whose values took a new form after the recording in tests/samples/tables.
REFORMED = {"allocs": {"document", "task_states"},
            "collected_allocs": {"document", "task_states", "collected_at"}}

# Where the rows of a table in that recording are now.
ADDED = {"table_indexes": [{"name": "deployments", "last_index": 1}]}

MOVED = {"alloc_history": "alloc_states"}

# Columns that start from a default. A migration must work out any other column that it adds.
DEFAULTED = {"allocs": {"cpu", "memory_mb", "ports", "finish_time"},
             "evals": {"wait_until", "modify_time"}, "nodes": {"address"},
             "counter": {"server_started_at", "file_path", "skipped"}, "changes": {"id"},
             "heartbeats": {"unsteady_until", "node_index"}, "removals": {"index"},
             "task_events": {"id"}}

# Columns that come from history, and so from the upgrade itself if there was none. Setting them is
# a write, which derives the last three again.
BEGIN_WITH_HISTORY = {"allocs": {"state_id", "state_index", "state_event", "recorded_at",
                                 "changed_at", "created_at", "written_index", "stub",
                                 "stub_digest"}}

EVENTS_IN_ORDER = ("SELECT alloc_id, task, array_agg(ARRAY[type, message] ORDER BY about, id)"
                   "  FROM state.task_events GROUP BY 1, 2 ORDER BY 1, 2")


def outdate_functions(db):
    """The next `allocd migrate` loads them all again."""
    db.sql("UPDATE state.schema_history SET functions_checksum = 'earlier'")


def write_as_worker(db):
    """Calls that write, and use a sequence, as the role `worker`."""
    db.sql("SET ROLE worker; SELECT api.changes_begin(1000); SELECT api.token_bootstrap('00')")


def columns_of(db):
    return dict(db.sql("""SELECT relname, array_agg(attname::text)
                            FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
                           WHERE relnamespace = 'state'::regnamespace AND relkind IN ('r', 'p')
                             AND NOT relispartition AND relname <> 'schema_history'
                             AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
                           GROUP BY 1"""))


def stored_rows(db, table, without=()):
    return {row for row, in db.sql(
        f"SELECT (to_jsonb(t) - %s::text[])::text FROM state.{table} AS t", list(without))}


def all_stored_rows(db):
    return {table: stored_rows(db, table) for table in columns_of(db)}


def copy_at_version(original, copy, version):
    """Lays that version's tables, and fills them with as much of the original as they can hold.
    Gives their columns."""
    with closing(original.connect()) as old, closing(copy.connect()) as new:
        for path in [*MIGRATIONS[:version], SQL / "core/schema.sql"]:
            new.sql(path.read_text())
        new.sql("SELECT state.record_schema(%s, 'earlier')", version)
        new.commit()
        new.sql("SET session_replication_role = replica")  # the tables come in any order
        reader, writer, tables = old.cursor(), new.cursor(), columns_of(new)
        for table, names in tables.items():
            columns = ",".join(f'"{each}"' for each in names)
            only = reader.mogrify("WHERE name IN %s", [tuple(tables)]).decode()
            rows = io.BytesIO()
            reader.copy_expert(f"COPY (SELECT {columns} FROM state.{table}"
                               f" {only if table == 'table_indexes' else ''}) TO STDOUT", rows)
            rows.seek(0)
            # A deleted namespace's records kept its name.
            if "deleted_namespaces" not in tables and table != "changes":
                rows = io.BytesIO(rows.read().replace(b"deleted~1", b"deleted"))
            writer.execute(f"DELETE FROM state.{table}")
            writer.copy_expert(f"COPY state.{table} ({columns}) FROM STDIN", rows)
        writer.executemany("SELECT setval(to_regclass(%s), %s)", old.sql(
            "SELECT 'state.' || sequencename, last_value FROM pg_sequences"
            " WHERE last_value IS NOT NULL AND sequencename NOT LIKE 'schema%'"))
        new.commit()
    return tables


def expect_same_values(before, after):
    """Of one database before and after an upgrade, in the tables and columns that both have."""
    old, new = columns_of(before), columns_of(after)
    for table in set(old) & set(new):
        kept = set(old[table]) & set(new[table]) - REFORMED.get(table, set())
        columns = ",".join(f'"{each}"' for each in kept)
        query = f"SELECT to_jsonb(t) FROM (SELECT {columns} FROM state.%s) AS t ORDER BY 1"
        rows = [row for row in after.sql(query % MOVED.get(table, table))
                if row[0] not in ADDED.get(table, [])]
        assert rows == before.sql(query % table), table
    assert after.sql("""SELECT id, event::text, state.whole_state(alloc_id, id)::jsonb
                          FROM state.alloc_states ORDER BY id""") == before.sql(
        """SELECT id, event_type, document FROM state.alloc_history
             JOIN state.alloc_snapshots ON history_id = id ORDER BY id""")


@contextmanager
def expecting_upgrade_to_keep_rows(original, copy, tables):
    """Around the upgrade of what copy_at_version made, which gave `tables`. It must end with the
    rows of `original`, the upgrade of the whole recording."""
    before = dict(copy.sql("TABLE state.table_indexes"))
    yield
    after = dict(copy.sql("TABLE state.table_indexes"))
    assert all(after[table] >= index for table, index in before.items())
    assert last_index(copy) >= last_index(original)

    # Repairing imported records is a write, before which the counter skips.
    written = set() if "allocs_to_repair" in tables else {"counter", "changes", "index_gaps"}
    lost, added = {}, {}
    with closing(original.connect()) as old, closing(copy.connect()) as new:
        lasting = set(tables) & set(columns_of(new))
        for table in lasting - {"table_indexes"} - (written & {"counter"}):
            without = DEFAULTED.get(table, set()) - set(tables[table])
            if "alloc_history" not in tables:
                without |= BEGIN_WITH_HISTORY.get(table, set())
            expected, found = stored_rows(old, table, without), stored_rows(new, table, without)
            lost[table], added[table] = expected - found, table not in written and found - expected
    assert not any(lost.values()) and not any(added.values()), (lost, added)
    if "task_events" in tables:
        assert copy.sql(EVENTS_IN_ORDER) == original.sql(EVENTS_IN_ORDER)
