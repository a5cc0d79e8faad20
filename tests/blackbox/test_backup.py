"""Dumps, and databases that an earlier schema wrote."""
import io
import subprocess
from contextlib import closing

import psycopg2
import pytest

from cluster import job, register
from databases import Site, address, program
from identities import JWKS, put_variable
from records import RUNNING, load_samples
from rights import client, ok, put_namespace, READ_DEFAULT
from stack import ROOT, run_allocd
from waiters import park
from waiting import wait_until

MIGRATIONS = sorted((ROOT / "sql/migrations").glob("*.sql"))

# What to read, and the first schema version that holds it.
PATHS = {"/v1/allocations?namespace=*": 1, f"/v1/allocation/{RUNNING}": 1, "/v1/namespaces": 1,
         "/v1/evaluations": 1, "/v1/acl/tokens": 2, "/v1/acl/policies": 2, "/v1/job/web": 3,
         "/v1/var/a": 5, JWKS: 5}


@pytest.fixture(scope="module")
def original():
    """A server with something of each kind, which nothing writes to, and its answers."""
    with Site() as site:
        server = site.primary()
        with site.serving(address(server)) as host:
            host.env["ALLOCD_DATABASE"] = server.owner
            load_samples(host)
            put_namespace(host, "empty")
            client(host, READ_DEFAULT)
            put_variable(host, "a", password="sealed-marker")
            register(host, job())
            wait_until(lambda: all(each["Status"] != "pending"
                                   for each in ok(host.get("/v1/evaluations")).json()))
            answers = {path: ok(host.get(path)).json() for path in PATHS}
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

    wrong = tmp_path / "wrong.key"
    wrong.touch(0o600)
    wrong.write_text(run_allocd("keygen").stdout)
    refused = run_allocd("serve", "--database", address(other), "--key-file", wrong,
                         "--socket", site.home / "refused.sock", timeout=30)
    assert refused.returncode == 1 and "wrong shared key" in refused.stderr

    with site.serving(address(other)) as host:
        assert {path: ok(host.get(path)).json() for path in PATHS} == answers
        history = "SELECT * FROM state.alloc_history ORDER BY id"
        assert other.sql(history) == server.sql(history) != []
        waiter = park(host, f"/v1/allocation/{RUNNING}")
        written = ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
        assert ok(waiter.answer()).index == written.index > waiter.index


def write_at_version(source, target, version):
    """Lays that version's tables, and fills them with as much of the source as they can hold."""
    with closing(psycopg2.connect(source)) as old, closing(psycopg2.connect(target)) as new:
        reader, writer = old.cursor(), new.cursor()
        for path in MIGRATIONS[:version]:
            writer.execute(path.read_text())
        writer.execute((ROOT / "sql/api/schema.sql").read_text())
        writer.execute("SELECT state.record_schema(%s, 'earlier')", [version])
        writer.execute("SET session_replication_role = replica")  # the tables come in any order
        writer.execute("SELECT table_name, string_agg(quote_ident(column_name), ',')"
                       "  FROM information_schema.columns"
                       " WHERE table_schema = 'state' AND table_name <> 'schema_history'"
                       " GROUP BY 1")
        tables = dict(writer.fetchall())
        for table, columns in tables.items():
            only = reader.mogrify("WHERE name IN %s", [tuple(tables)]).decode()
            rows = io.BytesIO()
            reader.copy_expert(f"COPY (SELECT {columns} FROM state.{table}"
                               f" {only if table == 'table_indexes' else ''}) TO STDOUT", rows)
            rows.seek(0)
            writer.execute(f"DELETE FROM state.{table}")
            writer.copy_expert(f"COPY state.{table} ({columns}) FROM STDIN", rows)
        reader.execute("SELECT 'state.' || sequencename, last_value FROM pg_sequences"
                       " WHERE last_value IS NOT NULL AND sequencename NOT LIKE 'schema%'")
        writer.executemany("SELECT setval(to_regclass(%s), %s)", reader.fetchall())
        new.commit()


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_an_upgrade_from_each_earlier_schema_keeps_everything(original, version, monkeypatch):
    site, server, answers = original
    name = f"version{version}"
    server.sql(f"CREATE DATABASE {name}")
    owner = f"{server.owner} dbname={name}"
    write_at_version(server.owner, owner, version)

    refused = run_allocd("serve", "--database", owner, "--socket", site.home / "refused.sock",
                         timeout=30)
    assert refused.returncode == 1 and "run `allocd migrate`" in refused.stderr
    done = run_allocd("migrate", "--database", owner)
    assert done.returncode == 0, done.stderr

    if version < PATHS["/v1/acl/tokens"]:
        monkeypatch.setattr(site, "token", None)
    with site.serving(f"{address(server)} dbname={name}") as host:
        for path in [path for path, since in PATHS.items() if since <= version]:
            assert ok(host.get(path)).json() == answers[path], path
        assert server.sql("SELECT count(DISTINCT alloc_id) FROM state.alloc_history",
                          database=name) == [(len(answers["/v1/allocations?namespace=*"]),)]
        ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
