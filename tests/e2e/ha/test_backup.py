"""Dumps, and databases that an earlier schema wrote."""
import json
import subprocess
from types import SimpleNamespace

import pytest

from alloc_records import RUNNING
from blocking_queries import park
from full_database import PATHS, full_server
from postgres_servers import Site, address, program
from private_schema.ingest import delete_mirror
from private_schema.upgrades import (EMPTY_AT_REST, all_stored_rows, copy_at_version,
                                     expect_same_values, expecting_upgrade_to_keep_rows)
from release_recordings import PATIENT, answers_of, expect_as_recorded
from replies import ok
from stack import SAMPLES, run_allocd

RECORDING, = (SAMPLES / "tables").glob("schema-*.tar.xz")
RECORDED_VERSION = int(RECORDING.name.removeprefix("schema-").removesuffix(".tar.xz"))


@pytest.fixture
def site():
    with Site() as site:
        yield site


def test_a_dump_restored_on_another_server_serves_the_same_with_the_shared_key(site, tmp_path):
    server, answers = full_server(site, lambda host: answers_of(host, PATHS))
    empty = {table for table, rows in all_stored_rows(server).items() if not rows}
    assert empty == EMPTY_AT_REST, "fill() must leave rows in each table"

    dump = site.home / "allocd.dump"
    site.run(program("pg_dump"), "--format=custom", "--file", dump, server.owner)
    assert b"sealed-marker" not in subprocess.check_output([program("pg_restore"), "-f-", dump])

    other = site.empty_server()
    other.sql("CREATE ROLE allocd_worker; CREATE ROLE allocd_reader;"
              "CREATE ROLE worker LOGIN IN ROLE allocd_worker")
    site.run(program("pg_restore"), "--single-transaction", "--dbname", other.owner, dump)
    assert all_stored_rows(other) == all_stored_rows(server)
    delete_mirror(other)

    wrong = tmp_path / "wrong.key"
    wrong.touch(0o600)
    wrong.write_text(run_allocd("keygen").stdout)
    refused = run_allocd("serve", "--database", address(other), "--key-file", wrong,
                         "--socket", site.home / "refused.sock", timeout=30)
    assert refused.returncode == 1 and "wrong shared key" in refused.stderr

    with site.serving(address(other)) as host:
        assert answers_of(host, PATHS) == answers
        waiter = park(host, f"/v1/allocation/{RUNNING}")
        written = ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
        assert ok(waiter.answer()).index == written.index > waiter.index


def new_database(server, name):
    server.sql(f"CREATE DATABASE {name}")
    return server.database(name)


def migrate(database):
    done = run_allocd("migrate", "--database", database.address)
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """An earlier build's database with rows in every table: as it was, `original`, and `upgraded`.
    With what that build answered."""
    home = tmp_path_factory.mktemp("recorded")
    subprocess.run(["tar", "-xpf", RECORDING, "-C", home], check=True)
    with Site() as site:
        server = site.empty_server()
        subprocess.run([program("psql"), "-Xq", "-vON_ERROR_STOP=1", "-o/dev/null", "-f",
                        home / "database.sql", server.owner], check=True)
        upgraded = new_database(server, "upgraded")
        copy_at_version(server, upgraded, RECORDED_VERSION)
        migrate(upgraded)
        server.sql("CREATE ROLE worker LOGIN IN ROLE allocd_worker")
        site.key.write_text((home / "shared.key").read_text())
        yield SimpleNamespace(site=site, original=server, upgraded=upgraded,
                              **json.loads((home / "recorded.json").read_text()))


def test_an_upgrade_changes_no_value_that_stays_in_its_column(recorded):
    expect_same_values(recorded.original, recorded.upgraded)


@pytest.mark.parametrize("version", range(1, RECORDED_VERSION + 1))
def test_an_upgrade_from_each_earlier_schema_keeps_everything(recorded, version):
    site, server, name = recorded.site, recorded.original, f"version{version}"
    copy = new_database(server, name)
    tables = copy_at_version(server, copy, version)

    with expecting_upgrade_to_keep_rows(recorded.upgraded, copy, tables):
        refused = run_allocd("serve", "--database", copy.address, "--socket",
                             site.home / "refused.sock", timeout=30)
        assert refused.returncode == 1 and "run `allocd migrate`" in refused.stderr
        migrate(copy)
    assert copy.sql("SELECT id FROM allocd.allocations"
                    " EXCEPT SELECT alloc_id FROM allocd.allocation_history") == []
    delete_mirror(copy)

    site.token = recorded.token if version >= PATHS["/v1/acl/tokens"] else None
    with site.serving(f"{address(server)} dbname={name}", *PATIENT) as host:
        for path in [path for path, since in PATHS.items() if since <= version]:
            assert ok(host.get(path)).json() == recorded.answers[path], path
        if version == RECORDED_VERSION:
            host.database = copy.address
            expect_as_recorded(host, recorded)
        ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
