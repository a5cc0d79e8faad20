"""Dumps, and databases that an earlier schema wrote."""
import subprocess

import pytest

from acl_records import READ_DEFAULT, client, put_namespace
from alloc_records import RUNNING, SHOP, load_samples
from blocking_queries import park
from fake_node import add_node, place, settle
from identities import JWKS, identity, put_variable, sign, wanted
from job_specs import group, job, task
from metrics import metrics
from postgres_servers import Site, address, program
from private_schema.allocs import delete_alloc
from private_schema.counter import make_index_gap
from private_schema.ingest import delete_mirror, insert_mirror
from private_schema.upgrades import (MIGRATIONS, SCRATCH_TABLES, all_stored_rows, copy_at_version,
                                     expecting_upgrade_to_keep_rows)
from replies import ok
from stack import run_allocd

# What to read, and the first schema version that holds it.
PATHS = {"/v1/allocations?namespace=*": 1, f"/v1/allocation/{RUNNING}": 1, "/v1/namespaces": 1,
         "/v1/evaluations": 1, "/v1/services": 1, "/v1/acl/tokens": 2, "/v1/acl/policies": 2,
         "/v1/job/web": 3, "/v1/nodes": 3, "/v1/var/a": 5, JWKS: 5,
         f"/v1/allocation/{SHOP}/history": 6}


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
    delete_alloc(host, SHOP)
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
        make_index_gap(server)
        # Each test deletes it from its copy before a worker can take that for a mirror.
        insert_mirror(server, "unused")
        empty = {table for table, rows in all_stored_rows(server).items() if not rows}
        assert empty == SCRATCH_TABLES, "fill() must leave rows in each table"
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
    assert all_stored_rows(other) == all_stored_rows(server)
    delete_mirror(other)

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


@pytest.mark.parametrize("version", range(1, len(MIGRATIONS)))
def test_an_upgrade_from_each_earlier_schema_keeps_everything(original, version, monkeypatch):
    site, server, answers = original
    name = f"version{version}"
    server.sql(f"CREATE DATABASE {name}")
    copy = server.database(name)
    tables = copy_at_version(server, copy, version)

    with expecting_upgrade_to_keep_rows(server, copy, tables):
        refused = run_allocd("serve", "--database", copy.address, "--socket",
                             site.home / "refused.sock", timeout=30)
        assert refused.returncode == 1 and "run `allocd migrate`" in refused.stderr
        done = run_allocd("migrate", "--database", copy.address)
        assert done.returncode == 0, done.stderr
    assert copy.sql("SELECT id FROM allocd.allocations"
                    " EXCEPT SELECT alloc_id FROM allocd.allocation_history") == []
    delete_mirror(copy)

    if version < PATHS["/v1/acl/tokens"]:
        monkeypatch.setattr(site, "token", None)
    with site.serving(f"{address(server)} dbname={name}") as host:
        for path in [path for path, since in PATHS.items() if since <= version]:
            assert ok(host.get(path)).json() == answers[path], path
        ok(host.put(f"/v1/allocation/{RUNNING}/stop"))
