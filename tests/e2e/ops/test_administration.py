"""Databases as their administrators set them up: owners of any name, and publications."""
import signal
import subprocess

import pytest
from psycopg2.extensions import make_dsn

from fake_node import add_node, place
from job_specs import sized
from polling import wait_until
from postgres_servers import Site, address, program
from private_schema.counter import oldest_change_and_count, overfill_and_prune_changes
from private_schema.history import age_history, catch_all_partitions, prune_history
from private_schema.upgrades import ALL_SCHEMAS, outdate_functions, write_as_worker
from replies import ok
from stack import run_allocd


@pytest.fixture(scope="module")
def server():
    with Site() as site:
        yield site.primary()


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


def migrate(database):
    done = run_allocd("migrate", "--database", database)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["DbAdmin", "allocd@project.iam", "allocd", "state", "12345",
                                  "o'neil \"the\" \\ ünique"])
def test_an_owner_of_any_name_needs_no_superuser_and_stays_the_owner(server, name):
    title = f"{name} db"
    server.sql(f"CREATE ROLE {quoted(name)} LOGIN")
    server.sql(f"CREATE DATABASE {quoted(title)} OWNER {quoted(name)}")
    migrate(make_dsn(server.owner, user=name, dbname=title))
    database = server.database(make_dsn(dbname=title).removeprefix("dbname="))

    # An upgrade by a superuser, and then one by the owner.
    for user in "owner", name:
        outdate_functions(database)
        migrate(make_dsn(server.owner, user=user, dbname=title))
        assert database.sql("SELECT DISTINCT pg_get_userbyid(proowner) FROM pg_proc WHERE"
                            " pronamespace = ANY (%s::regnamespace[])", ALL_SCHEMAS) == [(name,)]
    assert database.sql("SELECT prosecdef FROM pg_proc"
                        " WHERE proname = 'stop_allocation'") == [(True,)]
    write_as_worker(database)


def test_a_role_that_may_not_serve_is_told_a_command_that_works(server):
    server.sql('CREATE ROLE "Worker@project.iam" LOGIN')
    database = address(server, user="Worker@project.iam")
    refused = run_allocd("serve", "--database", database, "--socket", server.site.home / "no.sock")
    server.sql(refused.stderr.split("run ")[1])
    with server.site.serving(database) as host:
        ok(host.get("/v1/allocations"))


def test_every_table_that_can_be_published_has_a_replica_identity(server):
    assert server.sql("""
        SELECT oid::regclass::text FROM pg_class
         WHERE relnamespace = ANY ('{state, api, allocd}'::regnamespace[])
           AND relkind = 'r' AND relpersistence = 'p' AND relreplident <> 'f'
           AND pg_get_replica_identity_index(oid) IS NULL""") == []


def test_a_publication_of_all_tables_breaks_nothing_and_its_subscriber_keeps_up(server):
    site = server.site
    server.sql("ALTER SYSTEM SET wal_level = logical")
    server.stop()
    server.start().sql("CREATE DATABASE copy")
    server.sql("CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)")
    server.sql("SELECT pg_create_logical_replication_slot('copy', 'pgoutput')")
    schema = subprocess.check_output([program("pg_dump"), "--schema-only", server.owner])
    subprocess.run([program("psql"), f"{server.owner} dbname=copy"], input=schema, check=True)
    catch_all_partitions(server.database("copy"))
    server.sql("CREATE SUBSCRIPTION copy CONNECTION %s PUBLICATION everything"
               " WITH (create_slot = false)", server.owner, database="copy")
    server.set("wal_retrieve_retry_interval", "10ms")
    wait_until(lambda: server.sql("SELECT bool_and(srsubstate IN ('s', 'r'))"
                                  " FROM pg_subscription_rel", database="copy") == [(True,)])

    with site.serving(address(server)) as host:
        host.database = server.owner
        add_node(host).report("running", *place(host, sized()))
        ok(host.delete("/v1/job/web?purge=true"))
        age_history(host, 91)
        prune_history(host)
        overfill_and_prune_changes(host)
        assert "level=error" not in host.log()

    def summary(database):
        return oldest_change_and_count(database), database.sql(
            "SELECT (SELECT count(*) FROM allocd.allocation_history), count(*) FROM allocd.nodes")
    assert oldest_change_and_count(server)[0] > 1
    wait_until(lambda: summary(server.database("copy")) == summary(server))
    server.stop(signal.SIGINT)
