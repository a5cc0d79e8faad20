"""Allocations, their job copies and their services."""
import json

from private_schema.faults import checking
from private_schema.queries import first

# What a woken read of the plain list, and of an allocation's services, calls first.
LIST_CALL, SERVICES_CALL = "api.alloc_order_since(", "api.alloc_services("


def lock_allocs(connection):
    connection.sql("LOCK state.allocs")


def lock_job_copies(connection):
    """A get of an allocation takes its snapshot, and then stalls on this."""
    connection.sql("LOCK state.job_copies")


def count_waiting_for_allocs(db):
    """Lists only: a worker's periodic work may meet the lock too."""
    return first(db, """SELECT count(*) FROM pg_locks JOIN pg_stat_activity USING (pid)
                         WHERE relation = 'state.allocs'::regclass AND NOT granted
                           AND query ~ 'api[.](alloc_|allocs_get|range_seek|job_get)'""")


def insert_allocs(db, records):
    """Unlike an import, gives them this write's index, and stores no job."""
    db.sql("""INSERT INTO state.allocs (document, job_type, job_version, imported)
              SELECT value - 'Job', 'service', 0, true FROM jsonb_array_elements(%s)""",
           json.dumps(records))


def insert_bare_allocs(db, count):
    """As many as one likes, quickly: they have hardly any members."""
    db.sql("""INSERT INTO state.allocs (document, job_type, job_version, imported)
              SELECT jsonb_build_object('ID', gen_random_uuid(), 'Namespace', 'default'),
                     '', 0, true
                FROM generate_series(1, %s)""", count)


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


def count_job_copies(db):
    return first(db, "SELECT count(*) FROM state.job_copies")


def count_stored_services(db):
    """Also those that are no longer served."""
    return first(db, "SELECT count(*) FROM state.services")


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
    db.sql("""CREATE OR REPLACE FUNCTION state.job_outline(alloc uuid) RETURNS jsonb
              LANGUAGE plpgsql STABLE SET lock_timeout = 0
              AS $$ BEGIN PERFORM pg_advisory_xact_lock(%s); RETURN '{}'; END $$""", lock)
