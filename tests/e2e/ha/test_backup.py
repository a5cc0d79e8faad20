"""Dumps, and databases that an earlier schema wrote."""
import io
import subprocess
from contextlib import closing

import psycopg2
import pytest

from acl_records import READ_DEFAULT, client, put_namespace
from alloc_records import RUNNING, SHOP, load_samples
from blocking_queries import park
from fake_node import add_node, place, settle
from identities import JWKS, identity, put_variable, sign, wanted
from job_specs import group, job, task
from metrics import metrics
from postgres_servers import Site, address, program
from replies import ok
from stack import ROOT, run_allocd

MIGRATIONS = sorted((ROOT / "sql/migrations").glob("*.sql"))

# What to read, and the first schema version that holds it.
PATHS = {"/v1/allocations?namespace=*": 1, f"/v1/allocation/{RUNNING}": 1, "/v1/namespaces": 1,
         "/v1/evaluations": 1, "/v1/services": 1, "/v1/acl/tokens": 2, "/v1/acl/policies": 2,
         "/v1/job/web": 3, "/v1/nodes": 3, "/v1/var/a": 5, JWKS: 5,
         f"/v1/allocation/{SHOP}/history": 6}

# Empty between transactions.
SCRATCH = {"staged_allocs", "staged_jobs", "staged_services", "staged_task_states",
           "allocs_to_repair"}

# Columns that start from a default. A migration must work out any other column that it adds.
DEFAULTED = {"allocs": {"cpu", "memory_mb", "ports", "finish_time"},
             "evals": {"wait_until", "modify_time"}, "nodes": {"address"},
             "counter": {"server_started_at", "file_path", "skipped"}, "changes": {"id"},
             "heartbeats": {"unsteady_until"}, "task_events": {"id"}}

EVENTS_IN_ORDER = ("SELECT alloc_id, task, array_agg(digest ORDER BY about, id)"
                   "  FROM state.task_events GROUP BY 1, 2 ORDER BY 1, 2")


def columns_of(server, database="allocd"):
    return dict(server.sql("SELECT table_name, array_agg(column_name::text)"
                           "  FROM information_schema.columns"
                           " WHERE table_schema = 'state' AND table_name <> 'schema_history'"
                           "   AND is_generated = 'NEVER' GROUP BY 1", database=database))


def rows_of(server, table, database="allocd", without=()):
    return {row for row, in server.sql(
        f"SELECT (to_jsonb(t) - %s::text[])::text FROM state.{table} AS t", list(without),
        database=database)}


def fill(host):
    load_samples(host)
    put_namespace(host, "empty")
    client(host, READ_DEFAULT)
    put_variable(host, "a", password="sealed-marker")
    node = add_node(host)
    alloc, = place(host, job(group(task(Identities=[identity("example")]))))
    node.serve(alloc, "web")
    sign(node, wanted(alloc, "example"), wanted(alloc))
    place(host, job(name="purged"))
    ok(host.delete("/v1/job/purged?purge=true"))
    silent = add_node(host, Datacenter="far")
    place(host, job(name="lost", Datacenters=["far"]))
    silent.fall_silent()
    moving, = place(host, job(group(task(), EphemeralDisk={"Sticky": True}), name="moving"))
    node.report("running", moving)
    ok(host.put(f"/v1/allocation/{moving['ID']}/stop"))
    node.report("complete", moving)
    source = {"Format": "hcl2", "Source": 'job "sourced" {}'}
    ok(host.put("/v1/jobs", {"Job": job(name="sourced"), "Submission": source}))
    put_namespace(host, "deleted")
    ok(host.put("/v1/jobs", {"Job": job(name="old", Namespace="deleted", Datacenters=["none"])}))
    ok(host.delete("/v1/job/old?namespace=deleted"))
    settle(host)
    ok(host.delete("/v1/namespace/deleted"))
    ok(host.put(f"/v1/allocation/{SHOP}/stop"))
    host.sql("DELETE FROM state.allocs WHERE id = %s", SHOP)
    settle(host)
    metrics(host)


@pytest.fixture(scope="module")
def original():
    """A server with rows in every table, which nothing writes to, and its answers."""
    with Site() as site:
        server = site.primary()
        with site.serving(address(server)) as host:
            host.database = host.env["ALLOCD_DATABASE"] = server.owner
            fill(host)
            answers = {path: ok(host.get(path)).json() for path in PATHS}
        server.sql("SELECT api.changes_begin(last_index + 1) FROM state.counter")
        # Each test deletes it from its copy before a worker can take that for a mirror.
        server.sql("INSERT INTO state.mirror (address, contact_at) VALUES ('unused', now())")
        empty = {table for table in columns_of(server) if not rows_of(server, table)}
        assert empty == SCRATCH, "fill() must leave rows in each table"
        yield site, server, answers


def test_a_dump_restored_on_another_server_serves_the_same_with_the_shared_key(original, tmp_path):
    site, server, answers = original
    dump = site.home / "allocd.dump"
    site.run(program("pg_dump"), "--format=custom", "--file", dump, server.owner)
    assert b"sealed-marker" not in subprocess.check_output([program("pg_restore"), "-f-", dump])

    other = site.empty_server()
    other.sql("CREATE ROLE allocd_worker; CREATE ROLE allocd_reader;"
              "CREATE ROLE worker LOGIN IN ROLE allocd_worker")
    site.run(program("pg_restore"), "--single-transaction", "--dbname", other.owner, dump)
    for table in columns_of(server):
        assert rows_of(other, table) == rows_of(server, table), table
    other.sql("DELETE FROM state.mirror")

    wrong = tmp_path / "wrong.key"
    wrong.touch(0o600)
    wrong.write_text(run_allocd("keygen").stdout)
    refused = run_allocd("serve", "--database", address(other), "--key-file", wrong,
                         "--socket", site.home / "refused.sock", timeout=30)
    assert refused.returncode == 1 and "wrong shared key" in refused.stderr

    with site.serving(address(other)) as host:
        assert {path: ok(host.get(path)).json() for path in PATHS} == answers
        waiter = park(host, f"/v1/allocation/{RUNNING}")
        written = ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
        assert ok(waiter.answer()).index == written.index > waiter.index


def write_at_version(server, name, version):
    """Lays that version's tables, and fills them with as much of the original as they can hold."""
    with closing(psycopg2.connect(server.owner)) as old, \
            closing(psycopg2.connect(f"{server.owner} dbname={name}")) as new:
        reader, writer = old.cursor(), new.cursor()
        for path in MIGRATIONS[:version]:
            writer.execute(path.read_text())
        writer.execute((ROOT / "sql/core/schema.sql").read_text())
        writer.execute("SELECT state.record_schema(%s, 'earlier')", [version])
        new.commit()
        writer.execute("SET session_replication_role = replica")  # the tables come in any order
        tables = columns_of(server, name)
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
        reader.execute("SELECT 'state.' || sequencename, last_value FROM pg_sequences"
                       " WHERE last_value IS NOT NULL AND sequencename NOT LIKE 'schema%'")
        writer.executemany("SELECT setval(to_regclass(%s), %s)", reader.fetchall())
        new.commit()
    return tables


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_an_upgrade_from_each_earlier_schema_keeps_everything(original, version, monkeypatch):
    site, server, answers = original
    name = f"version{version}"
    server.sql(f"CREATE DATABASE {name}")
    owner = f"{server.owner} dbname={name}"
    tables = write_at_version(server, name, version)
    indexes = rows_of(server, "table_indexes", name)

    refused = run_allocd("serve", "--database", owner, "--socket", site.home / "refused.sock",
                         timeout=30)
    assert refused.returncode == 1 and "run `allocd migrate`" in refused.stderr
    done = run_allocd("migrate", "--database", owner)
    assert done.returncode == 0, done.stderr

    assert rows_of(server, "table_indexes", name) >= indexes
    # Repairing imported records is a write, before which the counter skips.
    written = set() if "allocs_to_repair" in tables else {"counter", "changes", "index_gaps"}
    last_index = "SELECT last_index FROM state.counter"
    assert server.sql(last_index, database=name) >= server.sql(last_index)
    lost, added = {}, {}
    for table in set(tables) - {"table_indexes"} - (written & {"counter"}):
        without = DEFAULTED.get(table, set()) - set(tables[table])
        expected = rows_of(server, table, without=without)
        found = rows_of(server, table, name, without)
        lost[table], added[table] = expected - found, table not in written and found - expected
    assert not any(lost.values()) and not any(added.values()), (lost, added)
    if "task_events" in tables:
        assert server.sql(EVENTS_IN_ORDER, database=name) == server.sql(EVENTS_IN_ORDER)
    assert server.sql("SELECT id FROM state.allocs EXCEPT SELECT alloc_id FROM state.alloc_history",
                      database=name) == []
    server.sql("DELETE FROM state.mirror", database=name)

    if version < PATHS["/v1/acl/tokens"]:
        monkeypatch.setattr(site, "token", None)
    with site.serving(f"{address(server)} dbname={name}") as host:
        for path in [path for path, since in PATHS.items() if since <= version]:
            assert ok(host.get(path)).json() == answers[path], path
        ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
