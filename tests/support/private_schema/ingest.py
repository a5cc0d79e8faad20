"""What an import or a mirror writes."""
import json
from contextlib import closing, contextmanager

from private_schema.queries import first


def import_footprint(db):
    """Changes with any write of an import, even one that stores the same values."""
    return db.sql("""
        SELECT (SELECT last_index FROM state.counter),
               ARRAY(SELECT xmin::text FROM state.allocs ORDER BY id),
               ARRAY(SELECT xmin::text FROM state.services ORDER BY id),
               ARRAY(SELECT id FROM state.job_copies ORDER BY id),
               ARRAY(SELECT name FROM state.namespaces ORDER BY name)""")


def rows_of_each_step(db, table):
    """How many rows of the table each transaction wrote last, most first."""
    return [count for count, in db.sql(
        f"SELECT count(*) FROM state.{table} GROUP BY xmin::text ORDER BY 1 DESC")]


@contextmanager
def deletions_of_each_step(db, table):
    """Gives a function that tells how many rows each transaction has deleted since, most first."""
    db.sql(f"""
        CREATE TABLE public.deletions (step xid8 DEFAULT pg_current_xact_id());
        CREATE FUNCTION public.note_deletion() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO public.deletions DEFAULT VALUES;
            RETURN NULL;
        END $$;
        CREATE TRIGGER note_deletion AFTER DELETE ON state.{table} FOR EACH ROW
            EXECUTE FUNCTION public.note_deletion()""")
    try:
        yield lambda: [count for count, in db.sql(
            "SELECT count(*) FROM public.deletions GROUP BY step ORDER BY 1 DESC")]
    finally:
        db.sql("DROP FUNCTION public.note_deletion CASCADE; DROP TABLE public.deletions")


@contextmanager
def one_step_a_connection(db):
    """A connection's second transaction that writes allocations fails."""
    db.sql("""
        CREATE FUNCTION public.one_step() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            IF current_setting('test.step', true) <> pg_current_xact_id()::text THEN
                RAISE EXCEPTION 'interrupted';
            END IF;
            PERFORM set_config('test.step', pg_current_xact_id()::text, false);
            RETURN NULL;
        END $$;
        CREATE TRIGGER one_step AFTER INSERT OR UPDATE ON state.allocs
            EXECUTE FUNCTION public.one_step()""")
    try:
        yield
    finally:
        db.sql("DROP FUNCTION public.one_step CASCADE")


def mirror_cursor(db):
    return first(db, "SELECT cursor FROM state.mirror")


def claim_mirror(db, address):
    db.sql("SELECT api.mirror_claim(%s)", address)


def mirrored_versions(db, job_id):
    return db.sql("SELECT version, document FROM state.mirrored_job_versions WHERE job_id = %s"
                  " ORDER BY create_index, version", job_id)


def insert_mirror(db, address, silent_for="0 s"):
    db.sql("INSERT INTO state.mirror (address, contact_at) VALUES (%s, now() - %s::interval)",
           address, silent_for)


def fill_mirror_tables(db):
    """A row in each table that only a mirror writes."""
    job = {"ID": "j", "Namespace": "default", "CreateIndex": 1, "JobModifyIndex": 1, "Version": 0}
    db.sql("""INSERT INTO state.mirror_tables (name) VALUES ('events');
              SELECT api.mirror_adopt(ARRAY[gen_random_uuid()]), api.mirror_note_gap('', 1, 2),
                     api.mirror_store('jobs', %s, true), api.mirror_log_events(%s, '{}', true)""",
           json.dumps([{"namespace": "default", "id": "j", "job_id": "j", "create_index": 1,
                        "modify_index": 1, "summary_index": 1, "stub": {}, "document": job}]),
           json.dumps([{"index": 1, "topic": "Job", "namespace": "default", "keys": ["j"]}]))


def delete_mirror(db):
    db.sql("DELETE FROM state.mirror")


def mirror_namespaces(db, namespaces):
    gone = [name for name, in db.sql("SELECT name FROM state.namespaces")
            if name not in [each["Name"] for each in namespaces]]
    while first(db, "SELECT api.mirror_namespaces(%s, %s::text[])", json.dumps(namespaces), gone):
        pass


def drop(db, *allocs):
    """As a mirror does when Nomad has collected them."""
    ids = [each["ID"] for each in allocs]
    while ids:
        del ids[:first(db, "SELECT api.mirror_drop_allocs(%s::uuid[])", ids)]


def counter_scans_of_ingest(db, service):
    """How often a step that stores the service reads every version of the counter's row."""
    with closing(db.connect()) as connection:
        connection.sql("SELECT api.ingest_services(%s, 0)",
                       json.dumps([{"withdrawn": False, "document": service}]))
        return first(connection, "SELECT pg_stat_get_xact_numscans('state.counter'::regclass)")
