"""All that the tests and benchmarks know of the private schemas, `state` and `api`.

Prefer a route or an `allocd` view. These functions plant what no route can, hold locks, inject
faults and look at storage. `db` is anything with an `sql` method: a stack, a server, or a
connection, whose transaction stays open.
"""
import io
import json
from contextlib import closing, contextmanager
from pathlib import Path

from durations import HOUR, SECOND
from polling import wait_until

SQL = Path(__file__).resolve().parents[2] / "sql"
ALL_SCHEMAS = ["allocd", "state", "api"]
READ_OF_A_PRIVATE_TABLE = "TABLE state.job_copies"
CALL_OF_A_PRIVATE_FUNCTION = "SELECT api.history_prune(0)"


def first(db, query, *params):
    return db.sql(query, *params)[0][0]


# The shared stack, between tests

# Keeps the tables that number writes, so indexes only ever rise, and the rows that a new stack has.
# A DELETE from an empty table would still have its triggers compiled.
EMPTY_TABLES = """
    DO $$
    DECLARE
        kept CONSTANT name[] := '{schema_history, counter, table_indexes, changes, bootstrap,
                                  namespaces, tokens, key_check, heartbeat_watch,
                                  signing_keys, history_horizon, counters, gauges,
                                  index_gaps, setting_claims}';
        pending regclass[] := ARRAY(SELECT oid FROM pg_class
                                     WHERE relnamespace = 'state'::regnamespace AND relkind = 'r'
                                       AND relname <> ALL (kept) ORDER BY relname <> 'allocs', oid);
        attempts integer := cardinality(pending) ^ 2;
        has_rows boolean;
    BEGIN
        PERFORM state.write_index();
        WHILE pending <> '{}' LOOP
            BEGIN
                EXECUTE format('SELECT EXISTS (SELECT FROM %%s)', pending[1]) INTO has_rows;
                IF has_rows THEN
                    EXECUTE format('DELETE FROM %%s', pending[1]);
                END IF;
            EXCEPTION WHEN foreign_key_violation THEN
                attempts := attempts - 1;
                IF attempts < 0 THEN RAISE; END IF;
                pending := pending || pending[1];
            END;
            pending := pending[2:];
        END LOOP;
    END $$;
    DELETE FROM state.tokens WHERE secret_digest <> sha256(convert_to(%s, 'UTF8'));
    DELETE FROM state.namespaces WHERE name <> 'default';
"""


def empty_tables(db, kept_token):
    db.sql(EMPTY_TABLES, kept_token)


# Locks, which last until the connection's transaction ends

def lock_counter(connection):
    """Waits for every write that is running, and holds up each later one."""
    connection.sql("SELECT state.write_index()")


def lock_allocs(connection):
    connection.sql("LOCK state.allocs")


def lock_job_copies(connection):
    """A get of an allocation takes its snapshot, and then stalls on this."""
    connection.sql("LOCK state.job_copies")


def lock_services_for_vacuum(connection):
    """The lock that autovacuum takes: it stops another ANALYZE, and no read or write."""
    connection.sql("LOCK state.services IN SHARE UPDATE EXCLUSIVE MODE")


def lock_tokens(connection):
    connection.sql("LOCK state.tokens")


def lock_variables(connection):
    connection.sql("LOCK state.variables")


def lock_history_pruning(connection):
    connection.sql("SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0)")


def count_waiting_for_allocs(db):
    return first(db, "SELECT count(*) FROM pg_locks"
                     " WHERE relation = 'state.allocs'::regclass AND NOT granted")


def count_blocked_node_calls(db):
    return first(db, "SELECT count(*) FROM pg_stat_activity"
                     " WHERE wait_event_type = 'Lock' AND query ~ 'api.node_'")


# The counter and the log of changes

def last_index(db):
    return first(db, "SELECT last_index FROM state.counter")


def counter_row(db):
    return db.sql("TABLE state.counter")


def allocs_index(db):
    return first(db, "SELECT state.table_index('allocs')")


def time_since_last_write(db):
    return first(db, "SELECT now() - taken_at FROM state.counter")


def lift_counter_past(db, index):
    db.sql("SELECT state.write_index(%s)", index)


def take_indexes(db, count):
    db.sql("SELECT state.take_indexes(%s)", count)


def make_index_gap(db):
    db.sql("SELECT api.changes_begin(last_index + 1) FROM state.counter")


def forget_all_changes_but_the_last(db):
    db.sql("DELETE FROM state.changes WHERE index < (SELECT last_index FROM state.counter)")


def overfill_and_prune_changes(db):
    db.sql("DO $$ BEGIN FOR n IN 1..10100 LOOP PERFORM state.log_change('allocs', '{}');"
           " END LOOP; END $$; SELECT api.changes_prune()")


def oldest_change_and_count(db):
    return db.sql("SELECT min(index), count(*) FROM state.changes")[0]


def lose_namespace_without_trace(db, name, index):
    """Takes the database back to `index`, after which only that namespace was written."""
    db.sql("""SET session_replication_role = replica;
              DELETE FROM state.namespaces WHERE name = %s;
              DELETE FROM state.changes WHERE index > %s;
              UPDATE state.table_indexes SET last_index = least(last_index, %s);
              UPDATE state.counter SET last_index = %s""", name, index, index, index)


# Allocations, evaluations and jobs

def insert_allocs(db, records):
    """Unlike an import, gives them this write's index, and stores no job."""
    db.sql("""INSERT INTO state.allocs (document, job_type, job_version, imported)
              SELECT value - 'Job', 'service', 0, true FROM jsonb_array_elements(%s)""",
           json.dumps(records))


def amend_alloc(db, alloc_id, **members):
    db.sql("UPDATE state.allocs SET document = document || %s WHERE id = %s", json.dumps(members),
           alloc_id)


def amend_allocs(db, **members):
    db.sql("UPDATE state.allocs SET document = document || %s", json.dumps(members))


def adopt_allocs(db):
    """Makes imported allocations allocd's own."""
    db.sql("UPDATE state.allocs SET imported = false")


def delete_alloc(db, alloc_id):
    db.sql("DELETE FROM state.allocs WHERE id = %s", alloc_id)


def delete_allocs_below(db, alloc_id):
    db.sql("DELETE FROM state.allocs WHERE id < %s", alloc_id)


def truncate_allocs(db):
    db.sql("TRUNCATE state.allocs CASCADE")


def insert_evals(db, *members):
    """A complete evaluation for each dict of members."""
    db.sql("INSERT INTO state.evals (document) SELECT jsonb_array_elements(%s)", json.dumps(
        [{"Namespace": "default", "JobID": "web", "Status": "complete", **each}
         for each in members]))


def eval_due_times(db):
    return [moment for moment, in db.sql("SELECT wait_until FROM state.evals")]


def age_job(db, name, hours):
    db.sql("UPDATE state.jobs SET document = jsonb_set(document, '{SubmitTime}',"
           " to_jsonb(state.now_ns() - %s)) WHERE id = %s", hours * HOUR, name)


def collect_finished(db):
    """The workers' periodic collection, with no least age."""
    db.sql("SELECT api.collect(0, false)")


def count_job_copies(db):
    return first(db, "SELECT count(*) FROM state.job_copies")


def count_stored_services(db):
    """Also those that are no longer served."""
    return first(db, "SELECT count(*) FROM state.services")


def import_footprint(db):
    """Changes with any write of an import, even one that stores the same values."""
    return db.sql("""
        SELECT (SELECT last_index FROM state.counter),
               ARRAY(SELECT xmin::text FROM state.allocs ORDER BY id),
               ARRAY(SELECT xmin::text FROM state.services ORDER BY id),
               ARRAY(SELECT id FROM state.job_copies ORDER BY id),
               ARRAY(SELECT name FROM state.namespaces ORDER BY name),
               (SELECT count(*) FROM state.staged_allocs),
               (SELECT count(*) FROM state.staged_jobs)""")


# Nodes

def node_address(db):
    """Of the only node. No route tells it."""
    [(address,)] = db.sql("SELECT address FROM state.nodes")
    return address


def expire_heartbeat(db, node_id, after="0 s"):
    db.sql("UPDATE state.heartbeats SET expires_at = now() + %s::interval WHERE node_id = %s",
           after, node_id)


def never_expire_heartbeat(db, node_id):
    db.sql("UPDATE state.heartbeats SET expires_at = 'infinity' WHERE node_id = %s", node_id)


def make_nodes_steady(db):
    """Ends the time for which a node that has just returned may start no replacement."""
    db.sql("UPDATE state.heartbeats SET unsteady_until = now()")


def mark_nodes_down(db):
    db.sql("""UPDATE state.nodes SET document = document || '{"Status": "down"}'""")


def send_heartbeat(db, node_id):
    db.sql("SELECT api.node_heartbeat(%s, %s)", node_id, 1000 * SECOND)


def ask_to_start(db, node_id, alloc_id):
    db.sql("SELECT api.node_start(%s, %s, 0)", node_id, alloc_id)


def forget_jobs_and_allocs(db):
    """Leaves the database as a backup from before them would."""
    db.sql("DELETE FROM state.jobs; DELETE FROM state.allocs; DELETE FROM state.removals")


def forget_nodes(db):
    """Leaves the database as a backup from before them would."""
    db.sql("DELETE FROM state.nodes; DELETE FROM state.removals")


def outlast_nodes_and_collected_allocs(db):
    """Deletes them as their retention would."""
    db.sql("DELETE FROM state.nodes; DELETE FROM state.collected_allocs")


def count_removals(db):
    """The orders to delete an allocation's files that no agent has confirmed."""
    return first(db, "SELECT count(*) FROM state.removals")


# Tokens, policies, namespaces and signing keys

def insert_tokens(db, count):
    db.sql("""INSERT INTO state.tokens (accessor_id, secret_digest, name, management, create_time)
              SELECT lpad(to_hex(n), 32, '0')::uuid, int4send(n), n, true, 1
                FROM generate_series(1, %s) AS n""", count)


def delete_token(db, accessor):
    db.sql("DELETE FROM state.tokens WHERE accessor_id = %s", accessor)


def expire_token(db, accessor, after=-SECOND):
    db.sql("UPDATE state.tokens SET expiration_time = state.now_ns() + %s WHERE accessor_id = %s",
           after, accessor)


def prune_tokens(db):
    db.sql("SELECT api.tokens_prune()")


def store_rules_unchecked(db, policy, rules):
    db.sql("UPDATE state.policies SET rules = %s WHERE name = %s", rules, policy)


def insert_namespace(db, name):
    db.sql("INSERT INTO state.namespaces (name) VALUES (%s)", name)


def rename_namespace(db, name, new_name):
    db.sql("UPDATE state.namespaces SET name = %s WHERE name = %s", new_name, name)


def delete_namespace_row(db, name):
    db.sql("DELETE FROM state.namespaces WHERE name = %s", name)


def truncate_namespaces(db):
    db.sql("TRUNCATE state.namespaces")


def delete_namespace(db, name):
    """As the route does."""
    db.sql("SELECT api.namespace_delete(%s, 'global')", name)


def retire_signing_keys(db, seconds_from_now):
    """Retires the keys that would be retired then."""
    db.sql("SELECT api.signing_key_uses_prune()")
    db.sql("SELECT api.signing_keys_retire(%s)", -seconds_from_now * SECOND)


def replace_signing_key(db, key, successor):
    db.sql("UPDATE state.signing_keys SET signs_from = state.now_ns() WHERE id = %s;"
           "SELECT api.signing_key_remove(%s, true)", successor, key)


# History, the audit log and shared settings

def age_history(db, days):
    """Makes all that has been recorded so much older."""
    db.sql("""UPDATE state.alloc_history SET recorded_at = recorded_at - %s::interval;
              UPDATE state.task_events SET recorded_at = recorded_at - %s::interval;
              UPDATE state.collected_allocs SET collected_at = collected_at - %s::interval;
              UPDATE state.audit SET at = at - %s::interval""", *[f"{days} days"] * 4)


def prune_history(db, retention=90 * 24 * HOUR):
    """One batch, as a worker does it. Tells whether there is more."""
    return first(db, """SELECT pg_advisory_xact_lock('state.alloc_history'::regclass::integer, 0);
                        SELECT more FROM api.history_prune(%s)""", retention)


def count_snapshots(db):
    return first(db, "SELECT count(*) FROM state.alloc_snapshots")


def plant_long_history(db):
    """250,000 allocations over 80 days, with four states and four events each, and no snapshots."""
    db.sql("""
        CREATE TEMPORARY TABLE past AS
        SELECT md5(n::text)::uuid AS id, step, born, born + step * interval '10 minutes' AS at,
               'team' || n % 10 AS namespace, 'job' || n % 500 AS job,
               md5((n % 200)::text)::uuid AS node
          FROM generate_series(1, 250000) AS n, generate_series(0, 3) AS step,
               LATERAL (SELECT now() - (250000 - n) * interval '27 seconds' AS born) AS b;
        INSERT INTO state.alloc_history (
            alloc_id, index, modify_index, recorded_at, changed_at, ended_at, event_type, gone,
            namespace, job_id, job_version, task_group, name, node_id, client_status, cpu,
            memory_mb, created_at)
        SELECT id, 1, step, at, at, at + interval '10 minutes', 'AllocationUpdated', step = 3,
               namespace, job, 0, 'g', job, node,
               ('{pending,running,failed,failed}'::allocd.client_status[])[step + 1], 100, 128, born
          FROM past;
        INSERT INTO state.task_events (alloc_id, task, time, type, at, namespace, job_id,
                                       fails_task)
        SELECT id, 't', step, 'Restarting', at, namespace, job, step = 3 FROM past;
        ANALYZE state.alloc_history, state.task_events""")


def plant_audit(db, allowed=True, count=1, **members):
    db.sql("SELECT count(api.audit(%s, %s, %s)) FROM generate_series(1, %s)",
           json.dumps({"Source": "test", "Action": "exec", **members}), allowed,
           "ok" if allowed else "no", count)


def rewind_audit_ring(db):
    """The next anonymous refusal displaces the only row."""
    db.sql("SELECT setval('state.audit_ring', ring_slot, false) FROM state.audit")


def count_audit_transactions(db, job_pattern):
    return first(db, "SELECT count(DISTINCT xmin::text) FROM state.audit WHERE job_id LIKE %s",
                 job_pattern)


def age_setting_claims(db, interval, longer_than=0):
    db.sql("UPDATE state.setting_claims SET renewed_at = renewed_at - %s::interval"
           " WHERE value > %s", interval, longer_than)


# What a mirror writes

def claim_mirror(db, address):
    db.sql("SELECT api.mirror_claim(%s)", address)


def insert_mirror(db, address, silent_for="0 s"):
    db.sql("INSERT INTO state.mirror (address, contact_at) VALUES (%s, now() - %s::interval)",
           address, silent_for)


def delete_mirror(db):
    db.sql("DELETE FROM state.mirror")


def mirror_namespaces(db, namespaces):
    db.sql("SELECT api.mirror_namespaces(%s)", json.dumps(namespaces))


def drop(db, *allocs):
    """As a mirror does when Nomad has collected them."""
    db.sql("SELECT api.mirror_drop_allocs(%s::uuid[])", [each["ID"] for each in allocs])


# Faults

@contextmanager
def holding_evals(db):
    """Keeps new evaluations pending."""
    db.sql("""CREATE FUNCTION public.hold() RETURNS trigger LANGUAGE plpgsql
              AS $$ BEGIN NEW.wait_until := now() + interval '1 hour'; RETURN NEW; END $$;
              CREATE TRIGGER tests_hold BEFORE INSERT ON state.evals
              FOR EACH ROW EXECUTE FUNCTION public.hold()""")
    try:
        yield
    finally:
        db.sql("DROP FUNCTION public.hold CASCADE")


@contextmanager
def checking(db, table, condition, *params):
    db.sql(f"ALTER TABLE {table} ADD CONSTRAINT planted CHECK ({condition}) NOT VALID", *params)
    try:
        yield
    finally:
        db.sql(f"ALTER TABLE {table} DROP CONSTRAINT planted")


def failing_eval_writes(db):
    return checking(db, "state.evals", "false")


def slow_eval_writes(db, seconds):
    return checking(db, "state.evals", "pg_sleep(%s) IS NOT NULL", seconds)


def failing_alloc_writes(db, alloc_id):
    return checking(db, "state.allocs", "id <> %s", alloc_id)


def disconnecting_alloc_writes(db, alloc_id):
    return checking(db, "state.allocs",
                    "CASE WHEN id = %s THEN pg_terminate_backend(pg_backend_pid()) END", alloc_id)


def stall_after_alloc_inserts(db, lock):
    """From now on each transaction that has inserted allocations takes that advisory lock."""
    db.sql("""CREATE FUNCTION public.hold() RETURNS trigger LANGUAGE plpgsql
              AS $$ BEGIN PERFORM pg_advisory_xact_lock(%s); RETURN NULL; END $$;
              CREATE TRIGGER hold AFTER INSERT ON state.allocs EXECUTE FUNCTION public.hold()""",
           lock)


def stall_gets_without_a_job(db, lock):
    """From now on each get of an allocation that has no stored job takes that advisory lock."""
    db.sql("""CREATE OR REPLACE FUNCTION state.job_outline(a state.allocs) RETURNS jsonb
              LANGUAGE plpgsql STABLE SET lock_timeout = 0
              AS $$ BEGIN PERFORM pg_advisory_xact_lock(%s); RETURN '{}'; END $$""", lock)


@contextmanager
def failing(db, function, condition, status=500):
    """Makes an SQL function fail when the condition holds of its arguments. Gives a function that
    waits for a number of failures."""
    text = first(db, "SELECT pg_get_functiondef(%s::regproc)", function)
    db.sql(text.replace("\nBEGIN\n", f"""\nBEGIN
        PERFORM state.fail({status}, 'planted ' || nextval('public.failures'))
          WHERE {condition};\n""", 1) + "; CREATE SEQUENCE public.failures")
    try:
        yield lambda count: wait_until(
            lambda: first(db, "SELECT last_value FROM public.failures") >= count)
    finally:
        db.sql(text + "; DROP SEQUENCE public.failures")


def failing_node_watches(db):
    return failing(db, "api.node_watch", "true")


def failing_node_fetches(db, job):
    return failing(db, "api.node_batch",
                   f"ids && ARRAY(SELECT id FROM state.allocs WHERE job_id = '{job}')")


def failing_node_reports(db, job):
    return failing(db, "state.with_report", f"document->>'JobID' = '{job}'")


def refusing_reported_services(db):
    return failing(db, "state.with_report", "report @? '$.Services[*].ID'", status=400)


# Query plans

def analyze_allocs(db):
    db.sql("ANALYZE state.allocs")


def estimated_allocs(db):
    return first(db, "SELECT reltuples FROM pg_class WHERE oid = 'state.allocs'::regclass")


def allocs_read_by(db, call, *params):
    return first(db, f"""SELECT count(*) FROM {call};
                         SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables
                          WHERE relname = 'allocs'""", *params)


def create_index_range(low=0, high=2 ** 63 - 1, backwards=False):
    return (False, backwards, low, "00000000-0000-0000-0000-000000000000",
            high, "ffffffff-ffff-ffff-ffff-ffffffffffff", False)


def allocs_read_for_page(db, namespaces, start, size, backwards):
    """The rows that PostgreSQL reads for a page that starts at that CreateIndex."""
    keys = (create_index_range(high=start, backwards=True) if backwards
            else create_index_range(low=start))
    return allocs_read_by(db, "api.alloc_list(%s, %s, NULL, %s)", keys, namespaces, size)


def allocs_read_for_term(db, member, value):
    """The rows that PostgreSQL reads for the filter `member == value`."""
    return allocs_read_by(db, "api.alloc_list(%s, '{default}', %s, NULL)", create_index_range(),
                          json.dumps({"member": member, "is": "=", "value": str(value)}))


def allocs_read_to_follow_order(db, seen):
    """The rows that PostgreSQL reads for a worker whose order of allocations is of that index."""
    return allocs_read_by(db, "api.alloc_order_since(%s, 10000)", seen)


def grow_busy_tables(db, rows):
    """Adds that many copies of the only allocation, and as many evaluations and changes."""
    db.sql("""
        INSERT INTO state.allocs (document, job_type, job_version, imported)
        SELECT document || jsonb_build_object('ID', gen_random_uuid(), 'JobID', 'other',
                                              'NodeID', ''), 'service', 0, true
          FROM state.allocs, generate_series(1, %s);
        INSERT INTO state.evals (document)
        SELECT jsonb_build_object('ID', gen_random_uuid(), 'Namespace', 'default', 'JobID', 'other',
                                  'Status', 'complete')
          FROM generate_series(1, %s);
        INSERT INTO state.changes SELECT 1, '{}' FROM generate_series(1, %s)""", rows, rows, rows)


def frequent_calls(node, alloc):
    """What workers call most often, each ready to follow FROM."""
    stops = json.dumps([{"AllocID": alloc, "Action": "stop", "Source": "test"}])
    reports = json.dumps([{alloc: {"ClientStatus": "running"}}])
    return [f"api.access_facts(NULL, 'alloc', '{alloc}', true)",
            f"api.allocs_get(ARRAY['{alloc}'::uuid])",
            "api.job_copies_get(ARRAY[1])",
            f"api.allocs_namespaces(ARRAY['{alloc}'::uuid])",
            f"api.alloc_stubs(ARRAY['{alloc}'::uuid], true, false, false)",
            f"api.allocs_stop('{stops}')",
            "api.changes_since((SELECT last_index - 1 FROM state.counter))",
            "api.eval_next()",
            "api.eval_claim()",
            f"api.node_watch('{node}')",
            f"api.node_batch('{node}', ARRAY['{alloc}'::uuid])",
            f"api.nodes_report(ARRAY['{node}'::uuid], '{reports}')"]


# Dumps and upgrades

MIGRATIONS = sorted((SQL / "migrations").glob("*.sql"))

# Empty between transactions.
SCRATCH_TABLES = {"staged_allocs", "staged_jobs", "staged_services", "staged_task_states",
                  "allocs_to_repair"}

# Columns that start from a default. A migration must work out any other column that it adds.
DEFAULTED = {"allocs": {"cpu", "memory_mb", "ports", "finish_time"},
             "evals": {"wait_until", "modify_time"}, "nodes": {"address"},
             "counter": {"server_started_at", "file_path", "skipped"}, "changes": {"id"},
             "heartbeats": {"unsteady_until"}, "task_events": {"id"}}

EVENTS_IN_ORDER = ("SELECT alloc_id, task, array_agg(digest ORDER BY about, id)"
                   "  FROM state.task_events GROUP BY 1, 2 ORDER BY 1, 2")


def outdate_functions(db):
    """The next `allocd migrate` loads them all again."""
    db.sql("UPDATE state.schema_history SET functions_checksum = 'earlier'")


def write_as_worker(db):
    """Calls that write, and use a sequence, as the role `worker`."""
    db.sql("SET ROLE worker; SELECT api.changes_begin(1000); SELECT api.token_bootstrap('00')")


def columns_of(db):
    return dict(db.sql("""SELECT table_name, array_agg(column_name::text)
                            FROM information_schema.columns
                           WHERE table_schema = 'state' AND table_name <> 'schema_history'
                             AND is_generated = 'NEVER' GROUP BY 1"""))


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


@contextmanager
def expecting_upgrade_to_keep_rows(original, copy, tables):
    """Around the upgrade of what copy_at_version made, which gave `tables`."""
    indexes = stored_rows(copy, "table_indexes")
    yield
    assert stored_rows(copy, "table_indexes") >= indexes
    assert last_index(copy) >= last_index(original)

    # Repairing imported records is a write, before which the counter skips.
    written = set() if "allocs_to_repair" in tables else {"counter", "changes", "index_gaps"}
    lost, added = {}, {}
    with closing(original.connect()) as old, closing(copy.connect()) as new:
        for table in set(tables) - {"table_indexes"} - (written & {"counter"}):
            without = DEFAULTED.get(table, set()) - set(tables[table])
            expected, found = stored_rows(old, table, without), stored_rows(new, table, without)
            lost[table], added[table] = expected - found, table not in written and found - expected
    assert not any(lost.values()) and not any(added.values()), (lost, added)
    if "task_events" in tables:
        assert copy.sql(EVENTS_IN_ORDER) == original.sql(EVENTS_IN_ORDER)
