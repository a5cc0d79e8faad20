"""What an import or a mirror writes."""
import json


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
